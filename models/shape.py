"""The size of a lesion, without the stray voxels that real masks have."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from dcenode.models.crop import bounding_box, largest_piece
from dcenode.models.lesion import Lesion, Mask
from dcenode.models.per_lesion import once_per_lesion


@once_per_lesion
def main_body(lesion: Lesion) -> Mask:
    box = bounding_box(lesion.mask)
    body = np.zeros_like(lesion.mask)
    body[box] = largest_piece(lesion.mask[box], lesion.spacing_mm)
    body.flags.writeable = False  # every caller gets this one array
    return body


def biggest_slice(mask: Mask) -> int:
    return int(mask.sum(axis=(1, 2)).argmax())


@once_per_lesion
def axes_mm(lesion: Lesion) -> tuple[float, float]:
    """The main body's longest diameter in 3-D, and its longest at right angles to that one.

    Both run between voxel centres, and are at least one pixel.
    """
    body = main_body(lesion)
    points = np.argwhere(body & ~ndimage.binary_erosion(body)) * np.array(lesion.spacing_mm)
    if len(points) > 4:
        # Joggling lets Qhull take flat lesions too.
        points = points[ConvexHull(points, qhull_options="QJ").vertices]
    pixel_mm = min(lesion.spacing_mm[1:])
    long_axis = _longest_chord(points)
    long_mm = max(float(np.linalg.norm(long_axis)), pixel_mm)
    across = points - np.outer(points @ long_axis, long_axis) / long_mm**2
    return long_mm, max(float(np.linalg.norm(_longest_chord(across))), pixel_mm)


def _longest_chord(points: NDArray[np.float64]) -> NDArray[np.float64]:
    distances = cdist(points, points)
    start, end = np.unravel_index(distances.argmax(), distances.shape)
    return np.asarray(points[end] - points[start])
