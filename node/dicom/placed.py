"""A mask on a stack's voxels, put together from pieces of slices."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dcenode.models.crop import Box, bounding_box
from dcenode.models.lesion import Mask
from dcenode.node.dicom import limits
from dcenode.node.dicom.geometry import Grid, Points

Piece = tuple[int, int, int, Mask]  # a slice, the row and column at which it starts, its pixels


@dataclass(frozen=True, eq=False)
class PlacedMask:
    """Only the box around the mask is held."""

    box: Box
    filled: Mask
    clipped: bool  # the outline goes on beyond the images

    @cached_property
    def voxels(self) -> int:
        return int(self.filled.sum())

    @cached_property
    def centre(self) -> Points:
        """As slice, row and column."""
        return np.asarray(np.argwhere(self.filled).mean(axis=0) + [a.start for a in self.box])

    def within(self, box: Box) -> Mask:
        """The mask as seen through another box."""
        seen = np.zeros([axis.stop - axis.start for axis in box], dtype=bool)
        pairs = list(zip(box, self.box, strict=True))
        shared = [(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs]
        if all(start < stop for start, stop in shared):
            seen[_relative(shared, box)] = self.filled[_relative(shared, self.box)]
        return seen


def assemble(pieces: Iterable[Piece], grid: Grid) -> PlacedMask:
    slices, rows, columns = grid.shape
    kept, clipped = [], False
    for index, row, column, filled in pieces:
        if not (piece := _trimmed((index, row, column), filled[None])):
            continue
        # An outline along the edge of the image may stray over it by a pixel.
        room = zip(piece.box, (0, -1, -1), (slices, rows + 1, columns + 1), strict=True)
        clipped |= any(axis.start < first or axis.stop > stop for axis, first, stop in room)
        seen = tuple(
            slice(min(max(axis.start, 0), size), min(max(axis.stop, 0), size))
            for axis, size in zip(piece.box, grid.shape, strict=True)
        )
        if inside := _trimmed([axis.start for axis in seen], piece.within(seen)):
            kept.append(inside)
    if not kept:
        return PlacedMask((slice(0, 0),) * 3, np.zeros((0, 0, 0), dtype=bool), clipped)
    box = tuple(
        slice(min(axis.start for axis in axes), max(axis.stop for axis in axes))
        for axes in zip(*(piece.box for piece in kept), strict=True)
    )
    shape = [axis.stop - axis.start for axis in box]
    limits.require_room(math.prod(shape))
    mask = np.zeros(shape, dtype=bool)
    for piece in kept:
        mask[_relative([(axis.start, axis.stop) for axis in piece.box], box)] |= piece.filled
    return PlacedMask(box, mask, clipped)


def _trimmed(corner: Sequence[int], filled: Mask) -> PlacedMask | None:
    if not filled.any():
        return None
    bounds = bounding_box(filled)
    pairs = zip(map(int, corner), bounds, strict=True)
    box = tuple(slice(first + axis.start, first + axis.stop) for first, axis in pairs)
    return PlacedMask(box, filled[bounds], clipped=False)


def _relative(ranges: list[tuple[int, int]], box: Box) -> Box:
    return tuple(
        slice(start - axis.start, stop - axis.start)
        for (start, stop), axis in zip(ranges, box, strict=True)
    )
