"""Planes and voxel grids in patient coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dcenode.node.dicom.attributes import Attributes

# As in `models.crop`, which would bring SciPy into every process that reads a header.
Affine = NDArray[np.float64]
Points = NDArray[np.float64]  # x, y and z in the last axis

_SAME_PIXELS = 0.1


@dataclass(frozen=True, slots=True)
class Plane:
    """Where one frame lies."""

    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]  # along a row, then along a column
    pixel_mm: tuple[float, ...]  # between rows, then between columns
    rows: int
    columns: int

    @property
    def normal(self) -> Points:
        ax, ay, az, bx, by, bz = self.orientation
        normal = np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])
        return np.asarray(normal / np.sqrt(normal @ normal))

    def affine(self, slice_step_mm: Points) -> Affine:
        affine = np.eye(4)
        affine[:3, 0] = slice_step_mm
        affine[:3, 1] = np.array(self.orientation[3:]) * self.pixel_mm[0]
        affine[:3, 2] = np.array(self.orientation[:3]) * self.pixel_mm[1]
        affine[:3, 3] = self.position_mm
        return affine

    def has_pixels_of(self, other: "Plane") -> bool:
        """Whether the two are one matrix, apart from their positions and from rounding."""
        if (self.rows, self.columns) != (other.rows, other.columns):
            return False
        if (self.orientation, self.pixel_mm) == (other.orientation, other.pixel_mm):
            return True
        drift = (self.affine(np.zeros(3)) - other.affine(np.zeros(3)))[:3, 1:3]
        worst_mm = np.abs(drift * (self.rows, self.columns)).max()
        return bool(worst_mm < 2 * _SAME_PIXELS * min(self.pixel_mm))


def read_plane(frame: Attributes) -> Plane | None:
    position_mm = frame.numbers("ImagePositionPatient", count=3)
    orientation = frame.numbers("ImageOrientationPatient", count=6)
    pixel_mm = frame.numbers("PixelSpacing", count=2)
    rows, columns = frame.integer("Rows"), frame.integer("Columns")
    if not (position_mm and orientation and pixel_mm and rows and columns) or min(pixel_mm) <= 0:
        return None
    ax, ay, az, bx, by, bz = orientation
    skew = (
        abs(ax * ax + ay * ay + az * az - 1)
        + abs(bx * bx + by * by + bz * bz - 1)
        + abs(ax * bx + ay * by + az * bz)
    )
    return Plane(position_mm, orientation, pixel_mm, rows, columns) if skew < 0.05 else None


def transform(affine: Affine, points: Points) -> Points:
    return np.asarray(points @ affine[:3, :3].T + affine[:3, 3])


@dataclass(frozen=True, eq=False)
class Grid:
    """Evenly spaced copies of a plane, along its normal."""

    first: Plane
    slice_mm: float
    slices: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.slices, self.first.rows, self.first.columns

    @cached_property
    def affine(self) -> Affine:
        return self.first.affine(self.first.normal * self.slice_mm)

    @cached_property
    def inverse(self) -> Affine:
        return np.asarray(np.linalg.inv(self.affine), dtype=np.float64)

    @property
    def voxel_mm3(self) -> float:
        return self.slice_mm * self.first.pixel_mm[0] * self.first.pixel_mm[1]

    def indices(self, points_mm: Points) -> Points:
        return transform(self.inverse, points_mm)

    def slice_of(self, plane: Plane) -> int | None:
        """The index that a plane has, or would have if the grid went on; None if it has none."""
        if not self.first.has_pixels_of(plane):
            return None
        index, row, column = self.indices(np.array(plane.position_mm))
        aligned = max(abs(index - round(index)), abs(row) / 2, abs(column) / 2) < _SAME_PIXELS
        return round(index) if aligned else None

    def overlaps(self, other: "Grid") -> bool:
        """Whether the two share at least half of the slices of the smaller."""
        if other.slices > self.slices:
            return other.overlaps(self)
        start = self.slice_of(other.first)
        drift_mm = abs(self.slice_mm - other.slice_mm) * (other.slices - 1)
        if start is None or drift_mm > _SAME_PIXELS * self.slice_mm:
            return False
        return 2 * (min(self.slices, start + other.slices) - max(0, start)) >= other.slices
