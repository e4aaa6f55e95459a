"""Fills polygons: a pixel is inside when its centre is, by the even-odd rule."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dcenode.models.lesion import Mask

_ROUNDING_PIXELS = 2e-3


def fill(polygons: Sequence[NDArray[np.float64]], shape: tuple[int, int]) -> Mask:
    """The polygons are in rows and columns. Nested ones and keyholes make holes."""
    starts = np.concatenate(polygons)
    on_centres = np.abs(starts - starts.round()) < _ROUNDING_PIXELS
    starts = np.where(on_centres, starts.round(), starts)
    pieces = np.split(starts, np.cumsum([len(polygon) for polygon in polygons[:-1]], dtype=int))
    ends = np.concatenate([np.roll(piece, -1, axis=0) for piece in pieces])

    # Each edge flips everything to its right, in each row whose centre line it crosses.
    first, last = np.ceil(np.sort([starts[:, 0], ends[:, 0]], axis=0)).clip(0, shape[0]).astype(int)
    edges = np.repeat(np.arange(len(starts)), last - first)
    rows = np.arange(len(edges)) - np.repeat(np.cumsum(last - first) - last, last - first)
    (row, column), (row_step, column_step) = starts[edges].T, (ends - starts)[edges].T
    crossings = np.ceil((column + (rows - row) * column_step / row_step).round(6))
    flips = np.zeros((shape[0], shape[1] + 1), dtype=np.uint8)
    np.add.at(flips, (rows, crossings.clip(0, shape[1]).astype(int)), 1)
    mask: Mask = np.cumsum(flips[:, :-1], axis=1, dtype=np.uint8) % 2 == 1
    if on_centres.all():
        _add_traced_pixels(mask, starts.astype(int), ends.astype(int))
    return mask


def _add_traced_pixels(mask: Mask, starts: NDArray[np.int_], ends: NDArray[np.int_]) -> None:
    """A tracer that joins the centres of a mask's border pixels means them all to be inside."""
    counts = np.maximum(np.gcd(*(ends - starts).T), 1)
    edges = np.repeat(np.arange(len(starts)), counts)
    along = np.arange(len(edges)) - (np.cumsum(counts) - counts)[edges]
    # Each edge's end is the start of the next.
    pixels = starts[edges] + along[:, None] * ((ends - starts) // counts[:, None])[edges]
    mask[*pixels[((pixels >= 0) & (pixels < mask.shape)).all(axis=1)].T] = True
