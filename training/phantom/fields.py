"""Positions and smooth random values over a voxel grid."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from dcenode.models.crop import Affine, Box
from dcenode.models.lesion import Spacing

Field = NDArray[np.float32]


def positions_mm(affine: Affine, box: Box) -> Field:
    """The x, y and z of each voxel in the box, along a new first axis."""
    indices = np.mgrid[box].astype(np.float32)
    matrix = affine[:3].astype(np.float32)
    return np.tensordot(matrix[:, :3], indices, 1) + matrix[:, 3, None, None, None]


def smooth_noise(
    rng: np.random.Generator, shape: tuple[int, ...], spacing_mm: Spacing, grain_mm: float
) -> Field:
    """Noise of mean 0 and deviation 1, in blobs about `grain_mm` across."""
    knots = np.ceil(np.multiply(shape, spacing_mm) / grain_mm).astype(int) + 2
    field = rng.standard_normal(knots, dtype=np.float32)
    for count, size in zip(knots, shape, strict=True):
        # One axis at a time, as a matrix product, which is far quicker than a 3-D zoom.
        weights = ndimage.zoom(np.eye(count, dtype=np.float32), (1, size / count), order=3)
        field = np.tensordot(field, weights, (0, 0))
    return np.asarray(field / field.std())
