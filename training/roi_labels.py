"""Reads a label out of an ROI's name or description."""

import re

_BENIGN = {"benign"}
_MALIGNANT = {"malignant", "malignancy", "cancer", "carcinoma"}
# The public collections call cancers "Tumor". In a longer text, a tumour may be benign.
_TUMOUR = ({"tumor"}, {"tumour"})
_DOUBT = {
    *("no", "not", "non", "negative", "without", "vs", "or", "rule", "exclude", "excluded"),
    *("probable", "probably", "possible", "possibly", "likely", "unlikely"),
    *("suspect", "suspected", "suspicious", "?"),
}


def label_from_roi(name: str, description: str) -> bool | None:
    """True for malignant, False for benign, and None if the texts are silent, unsure or at odds."""
    texts = [set(re.findall(r"[^\W\d_]+|\?", text.casefold())) for text in (name, description)]
    words = texts[0] | texts[1]
    benign, malignant = bool(words & _BENIGN), bool(words & _MALIGNANT)
    if words & _DOUBT or (benign and malignant):
        return None
    if benign or malignant:
        return malignant
    # "Tumor", described as "fibroadenoma", says nothing that is understood here.
    return True if (texts[1] or texts[0]) in _TUMOUR else None
