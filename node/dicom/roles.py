"""Tells lesions from the tissue, body and organ masks that come with them."""

import re

from dcenode.node.config.selection import Selection, matches
from dcenode.node.dicom.roi import Roi


def _words(*patterns: str) -> re.Pattern[str]:
    letter = r"[^\W\d_]"
    return re.compile(rf"(?<!{letter})(?:{'|'.join(patterns)})(?!{letter})", re.IGNORECASE)


_LESION = _words(
    r"l(?:e|é|ä|ae)si[oó]n\w*|lesão|laesie|(?<!non.)(?<!peri.)tum(?:ou?r|eur|ore)(?:s|es)?",
    r"mass(?:es|e|a)?|cancer|\w*carcinom\w*|\w*karzinom\w*|neoplas\w*|nodul\w+|focus|foci|nme",
    r"malign\w*|benign\w*|\w*adenom\w*|papillom\w*|cyst|idc|ilc|dcis|gtv\w*|ftv|finding|o.?clock",
    r"опухоль|образование|\w*(?:腫瘍|腫瘤|病変|肿瘤|病灶)\w*",
)
_ANATOMY = _words(
    r"breasts?|mamm?a[e]?|mammella|sein|brust|tissue|gewebe|fgt|fibro.?gland\w*|gland\w*|bpe",
    r"parenchym\w*|fat|adipose|skin|nipple|areola|implants?|muscles?|pector\w*|chest\w*|thorax",
    r"body|external|outline|patient|torso|heart|lungs?|liver|aorta|vessels?|artery|vein|aif|blood",
    r"bones?|ribs?|sternum|spine|spinal|cord|o?esophagus|trachea|thyroid|organ|oar|anatomical",
    r"background|bkg|bg|noise|air|normal|healthy|contralateral|reference|peri.?tum\w+|non.?tum\w+",
    r"[pci]tv\w*|couch|table|support|bolus|avoidance|isocent(?:er|re)|marker|clip|fiducial",
)
# The codes that editors give every new segment say nothing about it.
_DEFAULT_CODES = {"tissue"}
_ANALYSIS_MASK = _words("volser", "analysis.mask")


def is_named_lesion(roi: Roi, selection: Selection) -> bool:
    return matches(selection.lesion_rois, roi.name) or bool(_LESION.search(_spaced(roi.name)))


def why_no_lesion(roi: Roi, selection: Selection) -> str | None:
    """Goes by name and code. Descriptions mislead: a tumour's may speak of the tissue mask."""
    if matches(selection.ignore_rois, roi.name):
        return "its name matches ignore_rois in the settings"
    if is_named_lesion(roi, selection):
        return None
    if _ANALYSIS_MASK.search(f"{roi.name} {roi.instance.series_description}"):
        return "it is an analysis mask, which packs several masks into one"
    if _ANATOMY.search(_spaced(roi.name)):
        return "its name is anatomy or background"
    codes = [code for code in roi.coded_as if code.lower() not in _DEFAULT_CODES]
    if not any(map(_LESION.search, codes)) and any(map(_ANATOMY.search, codes)):
        return "it is coded as anatomy or background"
    return None


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
