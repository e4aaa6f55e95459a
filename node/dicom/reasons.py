"""Why a lesion is not assessed. The codes are stable; the sentences may improve."""

from dataclasses import dataclass
from enum import StrEnum


class Code(StrEnum):
    NO_LESION_ROI = "no_lesion_roi"
    UNREADABLE_ROI = "unreadable_roi"
    EMPTY_ROI = "empty_roi"
    ROI_GEOMETRY = "roi_geometry"
    ROI_OUTSIDE_IMAGES = "roi_outside_images"
    ROI_TOO_LARGE = "roi_too_large"
    ROI_NOT_ENHANCING = "roi_not_enhancing"
    OTHER_PATIENT = "other_patient"
    OTHER_FRAME_OF_REFERENCE = "other_frame_of_reference"
    NO_IMAGES = "no_images"
    NO_DYNAMIC = "no_dynamic"
    NOT_DCE = "not_dce"
    NOT_BREAST = "not_breast"
    AMBIGUOUS_DYNAMIC = "ambiguous_dynamic"
    MISSING_SLICE = "missing_slice"
    MISSING_PHASE = "missing_phase"
    DISPLACED_PHASE = "displaced_phase"
    MISSING_PRE_CONTRAST = "missing_pre_contrast"
    UNKNOWN_PHASE_ORDER = "unknown_phase_order"
    IMPLAUSIBLE_PHASE_ORDER = "implausible_phase_order"
    NO_ENHANCEMENT = "no_enhancement"
    UNEQUAL_SCALE = "unequal_scale"
    UNREADABLE_PIXELS = "unreadable_pixels"


_MENDED_BY_MORE_OBJECTS = {
    Code.NO_LESION_ROI,
    Code.ROI_OUTSIDE_IMAGES,
    Code.OTHER_FRAME_OF_REFERENCE,
    Code.NO_IMAGES,
    Code.NO_DYNAMIC,
    Code.MISSING_SLICE,
    Code.MISSING_PHASE,
    Code.MISSING_PRE_CONTRAST,
}


@dataclass(frozen=True)
class Refusal:
    code: Code
    reason: str  # names no patient and no file: it goes into logs and reports

    @property
    def may_mend(self) -> bool:
        """Whether objects that have yet to arrive could lift it."""
        return self.code in _MENDED_BY_MORE_OBJECTS


@dataclass(frozen=True)
class NotAssessed:
    name: str
    code: Code
    reason: str


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
