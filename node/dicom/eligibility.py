"""Whether a stack is a breast DCE, as far as its headers tell."""

import re

from dcenode.node.config.selection import Selection, matches
from dcenode.node.dicom.contrast import Kind
from dcenode.node.dicom.reasons import Code, Refusal
from dcenode.node.dicom.stack import Stack

MEASURABLE_KINDS = (Kind.WATER, Kind.PLAIN, Kind.IN_PHASE)  # the best first

_BREAST = re.compile(
    r"breast|mamm|brust|borst|bröst|bryst|piersi|vibrant|乳|유방|молочн"
    r"|(?<![a-z])(seins?|sen[oi]|mamas?|mamari[ao]s?|meme)(?![a-z])",
    re.IGNORECASE,
)
_FAR_FROM_BREAST = re.compile(
    "PROSTATE|PELVIS|BLADDER|CERVIX|UTERUS|OVARY|RECTUM|ABDOMEN|LIVER|KIDNEY|PANCREAS|HEART|LUNG"
    "|BRAIN|HEAD|ORBIT|NECK|SPINE|SHOULDER|ARM|HAND|WRIST|HIP|THIGH|LEG|KNEE|ANKLE|FOOT|EXTREMITY"
)


def why_not_dce(stack: Stack) -> str | None:
    """Completes "series 3 ..." for a stack that is no T1-weighted MR scan."""
    if stack.first.instance.modality != "MR":
        return "is not MR"
    if stack.contrast.kind is Kind.DIFFUSION:
        return "is a diffusion series"
    return None if stack.contrast.t1_weighted else "is not T1-weighted"


def why_left_out(stack: Stack, selection: Selection) -> str | None:
    """Completes "series 3 ..." for a stack that no lesion is ever measured on."""
    if stack.is_described_by(selection.ignore_series):
        return "matches ignore_series in the settings"
    if cause := why_not_dce(stack):
        return cause
    if stack.contrast.kind not in MEASURABLE_KINDS:
        return f"holds {stack.contrast.kind} images"
    return "has only one phase" if len(stack.phases) < 2 else None


def not_breast(stack: Stack, selection: Selection) -> Refusal | None:
    text = "\n".join({instance.anatomy_text for instance in stack.instances})
    if matches(selection.breast_signs, text):
        return None
    if organ := _FAR_FROM_BREAST.search(stack.first.instance.body_part.upper()):
        cause = f"its body part is {organ[0]}"
    elif "prostat" in text.lower():
        cause = "its descriptions name the prostate"
    elif not _BREAST.search(text):
        cause = "no body part, procedure, description or coil names the breast"
    else:
        return None
    return Refusal(
        Code.NOT_BREAST,
        f"This is not known to be a breast study: {cause}. "
        "If it is one, have its protocol name added to breast_signs in the node's settings.",
    )
