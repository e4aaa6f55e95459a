"""Cuts a lesion out of its images, the same way for every file format."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from dcenode.models.errors import InputError
from dcenode.models.lesion import Lesion, Mask, Side, Signal
from dcenode.models.view import standard_view

Box = tuple[slice, ...]
Affine = NDArray[np.float64]  # (slice, row, column, 1) to patient (left, posterior, superior) mm

_GAP_MM = 2.0
_MIN_MARGIN_MM = 10.0
_SLICE_MARGIN_MM = 12.0  # room to correct a shift of three thick slices


def bounding_box(mask: Mask) -> Box:
    """The smallest box around a mask that is not empty."""
    axes = range(mask.ndim)
    filled = [np.flatnonzero(mask.any(tuple(a for a in axes if a != axis))) for axis in axes]
    return tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in filled)


def largest_piece(mask: Mask, spacing_mm: Iterable[float]) -> Mask:
    """Pieces about 2 mm apart count as one."""
    gap_voxels = [int(_GAP_MM / step + 0.01) for step in spacing_mm]
    bridged = ndimage.maximum_filter(mask, size=[gap + 1 for gap in gap_voxels])
    pieces, _ = ndimage.label(bridged, structure=np.ones((3, 3, 3)))
    return np.asarray(mask & (pieces == np.bincount(pieces[mask]).argmax()))


def crop_box(mask: Mask, bounds: Box, shape: tuple[int, ...], affine: Affine) -> Box:
    """Holds a mask, given within its bounds, and a tile of 1.5 diameters of its largest piece.

    It goes no further than the images, and stray voxels get no margin.
    """
    spacing_mm = np.linalg.norm(affine[:3, :3], axis=0)
    body = bounding_box(largest_piece(mask, spacing_mm))
    extent_mm = (spacing_mm * [axis.stop - axis.start for axis in body]).max()
    in_plane_mm = max(_MIN_MARGIN_MM, extent_mm / 2)
    # Rounding in the headers must not move the edge of the crop.
    margins = np.ceil(np.array([_SLICE_MARGIN_MM, in_plane_mm, in_plane_mm]) / spacing_mm - 0.01)
    return tuple(
        slice(
            max(0, whole.start + min(0, piece.start - margin)),
            min(size, max(whole.stop, whole.start + piece.stop + margin)),
        )
        for whole, piece, margin, size in zip(bounds, body, map(int, margins), shape, strict=True)
    )


def crop_lesion(
    signal: Signal,
    mask: Mask,
    affine: Affine,
    *,
    times_s: tuple[float, ...] | None = None,
    side: Side | None = None,
    age_years: float | None = None,
    phantom: bool = False,
) -> Lesion:
    """Crops, then turns the slices to the standard view of their plane."""
    if not mask.any():
        raise InputError("the mask is empty")
    bounds = bounding_box(mask)
    box = crop_box(mask[bounds], bounds, mask.shape, affine)
    view = standard_view(affine)
    return Lesion(
        signal=np.array(view.turn(signal[:, *box]), dtype=np.float32, order="C"),
        mask=np.array(view.turn(mask[box]), order="C"),
        spacing_mm=view.spacing_mm,
        times_s=times_s,
        side=side,
        age_years=age_years,
        phantom=phantom,
    )
