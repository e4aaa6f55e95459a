"""An outline as its file gives it, before it is placed on images."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from dcenode.models.lesion import Mask
from dcenode.node.dicom.geometry import Plane, Points
from dcenode.node.dicom.instance import Instance
from dcenode.node.dicom.reasons import Code, Refusal


@dataclass(frozen=True, eq=False)
class Patch:
    """The filled part of one frame of a segmentation."""

    plane: Plane
    corner: tuple[int, int]  # the row and column at which `filled` starts
    filled: Mask
    source_uids: Callable[[], tuple[str, ...]] = tuple  # seldom needed, and may be hundreds


@dataclass(frozen=True, eq=False)
class Raster:
    patches: tuple[Patch, ...]
    planes: tuple[Plane, ...]  # of all the object's frames, the empty ones too
    slice_mm: float | None


@dataclass(frozen=True, eq=False)
class Contours:
    polygons_mm: tuple[Points, ...]


Outline = Raster | Contours


@dataclass(frozen=True, eq=False)
class Roi:
    """One segment of a SEG, or one ROI of an RTSTRUCT."""

    instance: Instance
    number: int
    name: str
    description: str
    coded_as: tuple[str, ...]  # the meanings of its codes, or its interpreted type
    frame_uid: str
    instance_number: int
    replaces: tuple[str, ...]  # the objects that its own names as predecessors
    read_outline: Callable[[], Outline | Refusal]

    @cached_property
    def outline(self) -> Outline | Refusal:
        """Read on demand: most ROIs beside a lesion are large and never needed."""
        return self.read_outline()

    @property
    def recency(self) -> tuple[float, int, int, str]:
        """Sorts objects by what they say of themselves, never by when they arrived."""
        series_number = self.instance.series_number or 0
        return self.instance.drawn_s, series_number, self.instance_number, self.instance.uid


def unreadable(problem: str) -> Refusal:
    return Refusal(Code.UNREADABLE_ROI, f"The ROI object {problem}. Export it again.")
