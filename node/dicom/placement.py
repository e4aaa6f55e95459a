"""Places an outline on the voxels of a stack."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from dcenode.node.dicom import limits
from dcenode.node.dicom.fill import fill
from dcenode.node.dicom.geometry import Grid, Plane, Points, transform
from dcenode.node.dicom.placed import Piece, PlacedMask, assemble
from dcenode.node.dicom.reasons import Code, Refusal
from dcenode.node.dicom.roi import Contours, Outline, Patch, Raster
from dcenode.node.dicom.stack import Stack

_HALF_VOXEL = 0.52  # with room for rounding in the headers
_NEAR_SLICE = 0.45
_TIE = 1e-3  # sends every tie the same way, whatever its rounding
_FINE_SAMPLES = 4  # across a voxel, where contours cut through the slices
_MAX_FINE_PIXELS = 4096


def place(outline: Outline, stack: Stack) -> PlacedMask | Refusal:
    try:
        pieces = _pieces(outline, stack)
        return pieces if isinstance(pieces, Refusal) else assemble(pieces, stack.grid)
    except limits.TooLargeError as error:
        return limits.too_large(str(error))


def _pieces(outline: Outline, stack: Stack) -> Iterable[Piece] | Refusal:
    grid = stack.grid
    if isinstance(outline, Contours):
        if (slices := _contour_slices(outline, grid)) is not None:
            return _contours_on_slices(outline, slices, grid)
        fine = _rasterise(outline, grid)
        return fine if isinstance(fine, Refusal) else _resample(fine, grid)
    if not (outline.patches and shares_pixels(outline, grid)):
        return _resample(outline, grid)
    if (slices := _slice_indices(outline, stack)) is None:
        return _geometry("Its frames lie midway between two slices")
    return [(i, *p.corner, p.filled) for i, p in zip(slices, outline.patches, strict=True)]


def _require_short(polygons: Iterable[Points], pixel: float = 1) -> None:
    """Filling takes memory for each row that each edge crosses."""
    length = sum(np.abs(np.diff(one, axis=0, append=one[:1])).max(axis=1).sum() for one in polygons)
    if length / pixel > limits.MAX_CONTOUR_PIXELS:
        raise limits.TooLargeError(
            f"its contours are over {limits.MAX_CONTOUR_PIXELS:,} pixels long"
        )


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
    named = [set().union(*(sources[uid] for uid in p.source_uids())) for p in raster.patches]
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


def _contours_on_slices(contours: Contours, slices: list[int], grid: Grid) -> Iterator[Piece]:
    by_slice = defaultdict(list)
    for index, polygon in zip(slices, contours.polygons_mm, strict=True):
        by_slice[index].append(grid.indices(polygon)[:, 1:])
    _require_short(polygon for polygons in by_slice.values() for polygon in polygons)
    boxes = {
        i: _reach(np.concatenate(polygons), grid.shape[1:]) for i, polygons in by_slice.items()
    }
    limits.require_room(sum(np.prod(stop - start) for start, stop in boxes.values()))
    for index, (start, stop) in boxes.items():
        rows, columns = stop - start
        filled = fill([one - start for one in by_slice[index]], (rows, columns))
        yield index, int(start[0]), int(start[1]), filled


def _reach(points: Points, shape: tuple[int, ...]) -> tuple[NDArray[np.int_], NDArray[np.int_]]:
    """The start and the stop of a box. A rim outside the image shows that an outline goes on."""
    rim = (-3, np.array(shape) + 3)
    start, last = np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))
    return start.clip(*rim).astype(int), last.clip(*rim).astype(int) + 1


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
    _require_short((polygon[:, :2] for polygon in local), pixel_mm)
    limits.require_room(len(groups) * rows * columns)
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
    placed = []
    for patch in raster.patches:
        affine = patch.plane.affine(patch.plane.normal * (raster.slice_mm or grid.slice_mm))
        affine[:3, 3] = transform(affine, np.array([0, *patch.corner]))
        edges = ((-0.5, size - 0.5) for size in (1, *patch.filled.shape))
        corners = transform(grid.inverse @ affine, np.array(list(itertools.product(*edges))))
        placed.append((patch, affine, *_reach(corners, grid.shape)))
    limits.require_room(sum(np.prod(stop - start) for *_, start, stop in placed))
    for patch, affine, start, stop in placed:
        to_patch = np.asarray(np.linalg.inv(affine) @ grid.affine, dtype=np.float64)
        for index in range(start[0], stop[0]):
            centres = np.mgrid[index : index + 1, start[1] : stop[1], start[2] : stop[2]][:, 0]
            pixels = np.floor(transform(to_patch, np.moveaxis(centres, 0, -1)) + 0.5 + _TIE)
            inside = np.asarray(((pixels >= 0) & (pixels < (1, *patch.filled.shape))).all(axis=-1))
            inside[inside] = patch.filled[*pixels[inside][:, 1:].astype(int).T]
            yield index, int(start[1]), int(start[2]), inside


def _geometry(cause: str) -> Refusal:
    return Refusal(
        Code.ROI_GEOMETRY,
        f"The ROI cannot be placed on the dynamic. {cause}. Draw it on the dynamic's own slices.",
    )
