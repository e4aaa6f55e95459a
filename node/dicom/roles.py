"""Tells lesions from the tissue, body and organ masks that come with them."""

import re

from dcenode.node.config.selection import Selection, matches
from dcenode.node.dicom.roi import Roi


def _words(*patterns: str) -> re.Pattern[str]:
    letter = r"[^\W\d_]"
    return re.compile(rf"(?<!{letter})(?:{'|'.join(patterns)})(?!{letter})", re.IGNORECASE)


_LESION = _words(
    r"l(?:e|é|ä|ae)si[oó]n\w*|lesão|laesie|tum(?:ou?r|eur|ore)(?:s|es)?",
    r"mass(?:es|e|a)?|cancer|\w*carcinom\w*|\w*karzinom\w*|neoplas\w*|nodul\w+|focus|foci|nme",
    r"malign\w*|benign\w*|\w*adenom\w*|papillom\w*|cyst|idc|ilc|dcis|gtv\w*|ftv|finding|o.?clock",
    r"ca|bi.?rads|[ul][oi]q|target.?\d+|herd|suspicious",
    r"опухоль|образование|\w*(?:腫瘍|腫瘤|病変|肿瘤|病灶)\w*",
)
_ANATOMY = _words(
    r"\w*breast\w*|mamm?ae?|mammella|sein|brust|tissue|\w*gewebe|fgt|fibro.?gland\w*|gland\w*|bpe",
    r"parenchym\w*|fat|adipose|skin|nipple|areola|implants?|muscles?|pector\w*|chest\w*|thorax",
    r"body|external|outline|patient|torso|heart|lungs?|liver|aorta|vessels?|artery|vein|aif|blood",
    r"herz|haut|fett|muskel|lunge|leber|körper|pec",
    r"bones?|ribs?|sternum|spine|spinal|cord|o?esophagus|trachea|thyroid|organ|oar|anatomical",
    r"bkg|bg|noise|air|normal|healthy|contralateral|reference",
    r"[pci]tv\w*|couch|table|support|bolus|avoidance|isocent(?:er|re)|marker|clip|fiducial",
)
# What surrounds or excludes a lesion. Non-mass enhancement is a lesion.
_BESIDE_LESION = _words(
    r"(?:non|no|peri|minus|without|excl\w*)[-_ .]*(?:tumou?r|lesion|gtv|cancer)\w*", "background"
)
# The codes that editors give every new segment say nothing about it.
_DEFAULT_CODES = {"tissue"}
_ANALYSIS_MASK = _words("volser", "analysis.mask")


def is_named_lesion(roi: Roi, selection: Selection) -> bool:
    name = _spaced(roi.name)
    by_word = _LESION.search(name) and not _BESIDE_LESION.search(name)
    return bool(by_word) or matches(selection.lesion_rois, roi.name)


def why_no_lesion(roi: Roi, selection: Selection) -> str | None:
    """Goes by name and code. Descriptions mislead: a tumour's may speak of the tissue mask."""
    if matches(selection.ignore_rois, roi.name):
        return "its name matches ignore_rois in the settings"
    if is_named_lesion(roi, selection):
        return None
    if _ANALYSIS_MASK.search(f"{roi.name} {roi.instance.series_description}"):
        return "it is an analysis mask, which packs several masks into one"
    if any(words.search(_spaced(roi.name)) for words in (_ANATOMY, _BESIDE_LESION)):
        return "its name is anatomy or background"
    codes = [code for code in roi.coded_as if code.lower() not in _DEFAULT_CODES]
    if not any(map(_LESION.search, codes)) and any(
        _ANATOMY.search(code) or _BESIDE_LESION.search(code) for code in codes
    ):
        return "it is coded as anatomy or background"
    return None


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
