"""Places an outline on the voxels of a stack."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dcenode.models.crop import Box
from dcenode.models.lesion import Mask
from dcenode.node.dicom.fill import fill
from dcenode.node.dicom.geometry import Grid, Plane, Points, transform
from dcenode.node.dicom.reasons import Code, Refusal
from dcenode.node.dicom.roi import Contours, Outline, Patch, Raster
from dcenode.node.dicom.stack import Stack

_HALF_VOXEL = 0.52  # with room for rounding in the headers
_NEAR_SLICE = 0.45
_TIE = 1e-3  # sends every tie the same way, whatever its rounding
_FINE_SAMPLES = 4  # across a voxel, where contours cut through the slices
_MAX_FINE_PIXELS = 4096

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

    @property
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


def place(outline: Outline, stack: Stack) -> PlacedMask | Refusal:
    grid = stack.grid
    if isinstance(outline, Contours):
        pieces = _contours_on_slices(outline, grid)
        if pieces is None:
            fine = _rasterise(outline, grid)
            if isinstance(fine, Refusal):
                return fine
            pieces = list(_resample(fine, grid))
    elif outline.patches and shares_pixels(outline, grid):
        slices = _slice_indices(outline, stack)
        if slices is None:
            return _geometry("Its frames lie midway between two slices")
        pieces = [(i, *p.corner, p.filled) for i, p in zip(slices, outline.patches, strict=True)]
    else:
        pieces = list(_resample(outline, grid))
    return _assemble(pieces, grid)


def shares_pixels(outline: Outline, grid: Grid) -> bool:
    """Whether the outline was drawn on this grid, give or take half a voxel."""
    if isinstance(outline, Contours):
        return _contour_slices(outline, grid) is not None
    offsets = grid.indices(np.array([plane.position_mm for plane in outline.planes]))
    return bool(
        all(map(grid.first.has_pixels_of, outline.planes))
        and np.abs(offsets[:, 1:]).max() < _HALF_VOXEL
        and _whole_slices_apart(offsets[:, 0], 0.1)
        and (outline.slice_mm or 0) < 1.9 * grid.slice_mm
    )


def _whole_slices_apart(depths: Points, tolerance: float) -> bool:
    apart = depths - depths[0]
    return bool(np.abs(apart - apart.round()).max() < tolerance)


def _slice_indices(raster: Raster, stack: Stack) -> list[int] | None:
    """Index to index. Half a slice off, the frames' sources or the ends of the stack decide."""
    grid = stack.grid
    depths = grid.indices(np.array([patch.plane.position_mm for patch in raster.patches]))[:, 0]
    if np.abs(depths - depths.round()).max() < 1 - _HALF_VOXEL:
        return [round(depth) for depth in depths]
    every_depth = grid.indices(np.array([plane.position_mm for plane in raster.planes]))[:, 0]
    sources = defaultdict(set)
    for index, source in (item for phase in stack.phases for item in phase.items()):
        sources[source.instance.uid].add(index)
    named = [set().union(*(sources[uid] for uid in p.source_uids)) for p in raster.patches]
    fitting = []
    for shift in (-0.5, 0.5):
        slices = [round(depth + shift) for depth in depths]
        inside = every_depth.min() + shift > -0.5 and every_depth.max() + shift < grid.slices - 0.5
        if inside and all(not some or i in some for i, some in zip(slices, named, strict=True)):
            fitting.append(slices)
    return fitting[0] if len(fitting) == 1 else None


def _contour_slices(contours: Contours, grid: Grid) -> list[int] | None:
    """Each contour's slice, if all are on or near one and they are as far apart as the slices."""
    depths = [grid.indices(polygon)[:, 0] for polygon in contours.polygons_mm]
    slices = [round(depth.mean()) for depth in depths]
    offsets = [depth - index for depth, index in zip(depths, slices, strict=True)]
    if any(np.abs(offset).max() > _NEAR_SLICE for offset in offsets):
        return None
    by_slice = defaultdict(list)
    for index, offset in zip(slices, offsets, strict=True):
        by_slice[index].append(offset.mean())
    gaps = set(np.diff(sorted(by_slice)))
    if len(by_slice) > 2 and gaps in ({2}, {3}):
        return None  # drawn on thicker slices: each contour stands for more than one of ours
    return slices if all(np.ptp(means) < 0.2 for means in by_slice.values()) else None


def _contours_on_slices(contours: Contours, grid: Grid) -> list[Piece] | None:
    slices = _contour_slices(contours, grid)
    if slices is None:
        return None
    by_slice = defaultdict(list)
    for index, polygon in zip(slices, contours.polygons_mm, strict=True):
        by_slice[index].append(grid.indices(polygon)[:, 1:])
    pieces = []
    for index, polygons in by_slice.items():
        # A rim outside the image is enough to show that the outline goes on.
        limits = (-3, np.array(grid.shape[1:]) + 3)
        points = np.concatenate(polygons)
        start = np.floor(points.min(axis=0)).clip(*limits).astype(int)
        rows, columns = np.ceil(points.max(axis=0)).clip(*limits).astype(int) - start + 1
        filled = fill([one - start for one in polygons], (rows, columns))
        pieces.append((index, int(start[0]), int(start[1]), filled))
    return pieces


def _rasterise(contours: Contours, grid: Grid) -> Raster | Refusal:
    """Fills contours that were drawn on other planes, finely and in those planes."""
    widest = max(contours.polygons_mm, key=lambda polygon: np.ptp(polygon, axis=0).sum())
    axes = np.linalg.svd(widest - widest.mean(axis=0), full_matrices=False)[2]
    local = [polygon @ axes.T for polygon in contours.polygons_mm]  # two in-plane axes, then depth
    if any(np.ptp(polygon[:, 2]) > 0.5 for polygon in local):
        return _geometry("Its contours are not flat and parallel")
    local.sort(key=lambda polygon: polygon[:, 2].mean())
    depths = np.array([polygon[:, 2].mean() for polygon in local])
    groups = np.split(np.arange(len(local)), np.flatnonzero(np.diff(depths) > 0.1) + 1)
    if len(groups) == 1:
        return _geometry("It is drawn in one plane, which is no slice of the dynamic")
    points = np.concatenate(local)[:, :2]
    pixel_mm = max(
        min(grid.first.pixel_mm) / _FINE_SAMPLES, np.ptp(points, axis=0).max() / _MAX_FINE_PIXELS
    )
    start = points.min(axis=0) - pixel_mm / math.pi  # keeps vertices off the pixel centres
    rows, columns = (int(size) + 2 for size in np.ptp(points, axis=0) / pixel_mm)
    patches = []
    for group in groups:
        position_mm = tuple(np.array([*start, depths[group].mean()]) @ axes)
        plane = Plane(position_mm, (*axes[1], *axes[0]), (pixel_mm, pixel_mm), rows, columns)
        polygons = [(local[i][:, :2] - start) / pixel_mm for i in group]
        patches.append(Patch(plane, (0, 0), fill(polygons, (rows, columns))))
    gaps_mm = np.diff([depths[group].mean() for group in groups])
    slice_mm = float(gaps_mm[gaps_mm < 1.5 * gaps_mm.min()].mean())
    return Raster(tuple(patches), tuple(patch.plane for patch in patches), slice_mm)


def _resample(raster: Raster, grid: Grid) -> Iterator[Piece]:
    """A voxel is inside when its centre falls in a filled pixel's share of space."""
    for patch in raster.patches:
        affine = patch.plane.affine(patch.plane.normal * (raster.slice_mm or grid.slice_mm))
        affine[:3, 3] = transform(affine, np.array([0, *patch.corner]))
        shape = (1, *patch.filled.shape)
        corners = np.array(list(itertools.product(*((-0.5, size - 0.5) for size in shape))))
        reach = transform(grid.inverse @ affine, corners)
        limits = (-3, np.array(grid.shape) + 3)
        start = np.floor(reach.min(axis=0)).clip(*limits).astype(int)
        stop = np.ceil(reach.max(axis=0)).clip(*limits).astype(int) + 1
        to_patch = np.asarray(np.linalg.inv(affine) @ grid.affine, dtype=np.float64)
        for index in range(start[0], stop[0]):
            centres = np.mgrid[index : index + 1, start[1] : stop[1], start[2] : stop[2]][:, 0]
            pixels = np.floor(transform(to_patch, np.moveaxis(centres, 0, -1)) + 0.5 + _TIE)
            inside = np.asarray(((pixels >= 0) & (pixels < shape)).all(axis=-1))
            inside[inside] = patch.filled[*pixels[inside][:, 1:].astype(int).T]
            yield index, int(start[1]), int(start[2]), inside


def _assemble(pieces: Iterable[Piece], grid: Grid) -> PlacedMask:
    kept, clipped = [], False
    for index, row, column, filled in pieces:
        voxels = np.argwhere(filled[None]) + np.array([index, row, column])
        # An outline along the edge of the image may stray over it by a pixel.
        clipped |= bool(((voxels < (0, -1, -1)) | (voxels >= np.add(grid.shape, (0, 1, 1)))).any())
        inside = voxels[((voxels >= 0) & (voxels < grid.shape)).all(axis=1)]
        if len(inside):
            kept.append(inside.astype(np.int32))
    if not kept:
        return PlacedMask((slice(0, 0),) * 3, np.zeros((0, 0, 0), dtype=bool), clipped)
    start = np.min([voxels.min(axis=0) for voxels in kept], axis=0)
    stop = np.max([voxels.max(axis=0) for voxels in kept], axis=0) + 1
    mask = np.zeros(stop - start, dtype=bool)
    for voxels in kept:
        mask[*(voxels - start).T] = True
    return PlacedMask(tuple(map(slice, start.tolist(), stop.tolist())), mask, clipped)


def _relative(ranges: list[tuple[int, int]], box: Box) -> Box:
    return tuple(
        slice(start - axis.start, stop - axis.start)
        for (start, stop), axis in zip(ranges, box, strict=True)
    )


def _geometry(cause: str) -> Refusal:
    return Refusal(
        Code.ROI_GEOMETRY,
        f"The ROI cannot be placed on the dynamic. {cause}. Draw it on the dynamic's own slices.",
    )
