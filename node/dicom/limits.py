"""How much work an ROI may ask for. A small compressed file can describe an enormous one."""

from dataclasses import dataclass

from dcenode.node.dicom.reasons import Code, Refusal

# Of one object:
MAX_ROIS = 500
MAX_ITEMS = 200_000  # in all its sequences
MAX_RTSTRUCT_BYTES = 2**27  # once inflated
MAX_SEG_BYTES = 2**30
MAX_CONTOUR_POINTS = 2_000_000  # in the ROIs that are read

MAX_CONTOUR_PIXELS = 2_000_000  # along all the contours of one ROI
MAX_MASK_PIXELS = 2**28  # held for one SEG, worked through for one ROI, or held for one study
MAX_DECODED_PIXELS = 2**31  # of one SEG, or of the images for one lesion
MAX_CROP_VALUES = 500_000_000  # of a study's lesions, counting all phases
MAX_SCENE_BLOCKS = 100_000_000  # for one lesion


@dataclass
class Allowance:
    """A limit that several ROIs share."""

    left: int

    def take(self, amount: int) -> bool:
        """Whether there was enough. What is refused costs the others nothing."""
        if amount > self.left:
            return False
        self.left -= amount
        return True


def too_large(cause: str) -> Refusal:
    return Refusal(
        Code.ROI_TOO_LARGE,
        f"The ROI is too large: {cause}. Outline each lesion on its own, and remove stray marks.",
    )


class TooLargeError(Exception):
    """Raised before the work is done. Its text is a cause for `too_large`."""


def require_room(pixels: float) -> None:
    if pixels > MAX_MASK_PIXELS:
        raise TooLargeError(f"it spans over {MAX_MASK_PIXELS:,} pixels")
