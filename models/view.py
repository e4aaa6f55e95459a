"""Turns voxels to the view in which radiologists read their plane.

A network's answer changes when its input is mirrored, so the order in which a file stores its
voxels must not reach it.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from dcenode.models.lesion import Spacing

Voxel = TypeVar("Voxel", bound=np.generic)

_STANDARD_VIEWS = np.array(  # the directions of slices, rows and columns
    [
        [[1, 0, 0], [0, 0, -1], [0, 1, 0]],  # sagittal
        [[0, 1, 0], [0, 0, -1], [1, 0, 0]],  # coronal
        [[0, 0, 1], [0, 1, 0], [1, 0, 0]],  # axial
    ]
)


@dataclass(frozen=True, eq=False)
class View:
    """Acts on an array's last three axes: slice, row and column."""

    transposed: bool
    flips: tuple[int, ...]
    spacing_mm: Spacing  # once turned
    directions: NDArray[np.float64]  # of the turned axes, in patient coordinates

    def turn(self, stored: NDArray[Voxel]) -> NDArray[Voxel]:
        return np.flip(stored.swapaxes(-2, -1) if self.transposed else stored, self.flips)

    def turn_back(self, turned: NDArray[Voxel]) -> NDArray[Voxel]:
        unflipped = np.flip(turned, self.flips)
        return unflipped.swapaxes(-2, -1) if self.transposed else unflipped


def standard_view(affine: NDArray[np.float64]) -> View:
    spacing_mm = np.linalg.norm(affine[:3, :3], axis=0)
    directions = (affine[:3, :3] / spacing_mm).T
    standard = _STANDARD_VIEWS[np.abs(directions[0]).round(4).argmax()]
    agreement = np.abs(directions[1:] @ standard[1:].T).round(4)
    transposed = bool(np.trace(agreement) < np.trace(agreement[::-1]))
    if transposed:
        directions, spacing_mm = directions[[0, 2, 1]], spacing_mm[[0, 2, 1]]
    flipped = (directions * standard).sum(axis=1) < 0
    slice_mm, row_mm, column_mm = (round(float(step), 6) for step in spacing_mm)
    return View(
        transposed=transposed,
        flips=tuple(int(axis) - 3 for axis in np.flatnonzero(flipped)),
        spacing_mm=(slice_mm, row_mm, column_mm),
        directions=np.where(flipped[:, None], -directions, directions),
    )
