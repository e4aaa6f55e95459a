"""The paper's network input: a square tile around the lesion on each of its slices."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from dcenode.models.crop import bounding_box
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import UnscorableError
from dcenode.models.shape import axes_mm
from dcenode.models.slices import lesion_slices

PAPER_TILE_PX = 256
SECOND_POST_CONTRAST = 2


def square_tiles(lesion: Lesion, phase: int, scale: float, size_px: int) -> torch.Tensor:
    """Tiles that are square in millimetres, `scale` times the lesion's diameter, in signal units.

    Where the images end, their edge is repeated.
    """
    indices, body = lesion_slices(lesion)
    pixel_mm = np.array(lesion.spacing_mm[1:])
    centre = np.array([(axis.start + axis.stop - 1) / 2 for axis in bounding_box(body)[1:]])
    # The long axis runs between voxel centres, so it is one pixel short of the outline.
    side_mm = scale * (axes_mm(lesion)[0] + pixel_mm.max())
    offsets_mm = ((np.arange(PAPER_TILE_PX) + 0.5) / PAPER_TILE_PX - 0.5) * side_mm
    pixels = centre + offsets_mm[:, None] / pixel_mm
    # grid_sample spans the image from -1 to 1, and takes the column first.
    rows, columns = ((2 * pixels + 1) / body.shape[1:] - 1).T
    grid = torch.tensor(np.stack(np.meshgrid(columns, rows), axis=-1), dtype=torch.float32)
    images = torch.tensor(lesion.signal[phase, indices], dtype=torch.float32)
    tiles = functional.grid_sample(
        images[None], grid[None], padding_mode="border", align_corners=False
    )
    return functional.interpolate(tiles, (size_px, size_px), mode="bilinear", antialias=True)[0]


def paper_tiles(lesion: Lesion, scale: float, size_px: int) -> NDArray[np.float32]:
    """Tiles of the second post-contrast phase, on one scale from 0 to 1 for the whole lesion."""
    if lesion.phases <= SECOND_POST_CONTRAST:
        raise UnscorableError("the method reads the second post-contrast phase, and there is none")
    tiles = square_tiles(lesion, SECOND_POST_CONTRAST, scale, size_px).numpy()
    low, high = tiles.min(), tiles.max()
    if np.isclose(low, high, rtol=1e-4, atol=0):
        raise UnscorableError("the second post-contrast phase is blank around the lesion")
    return np.asarray((tiles - low) / (high - low), dtype=np.float32)
