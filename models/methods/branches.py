"""The hand-made branches of `fusion`. Each has a fixed length, whatever the protocol."""

import itertools
import math

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage.measure import marching_cubes, mesh_surface_area

from dcenode.models.crop import bounding_box
from dcenode.models.kinetics import Phases
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Rows
from dcenode.models.methods.lbp_top import lbp_codes
from dcenode.models.shape import axes_mm, main_body
from dcenode.models.slices import lesion_slices

SHAPE_FEATURES = 6

_CODES = np.arange(256, dtype=np.uint8)
_UNIFORM = np.bitwise_count(_CODES ^ (_CODES >> 1 | _CODES << 7)) <= 2
# A bin for each code with one bright arc, and one for all the others, which are rare.
_BIN_OF_CODE = np.cumsum(_UNIFORM) * _UNIFORM
_BINS = int(_BIN_OF_CODE.max()) + 1
TEXTURE_FEATURES = 3 * _BINS


def shape_features(lesion: Lesion) -> Rows:
    """Of the main body: volume, length, elongation, sphericity, solidity and roughness."""
    body = main_body(lesion)
    body = np.pad(body[bounding_box(body)], 1)
    spacing_mm = np.array(lesion.spacing_mm)
    volume_mm3 = body.sum() * spacing_mm.prod()
    long_mm, short_mm = axes_mm(lesion)
    vertices_mm, faces, _, _ = marching_cubes(body, 0.5, spacing=lesion.spacing_mm)
    sphere_mm2 = (36 * math.pi * volume_mm3**2) ** (1 / 3)
    rim = np.argwhere(body & ~ndimage.binary_erosion(body))
    corners = rim[:, None] + list(itertools.product((0, 1), repeat=3))
    # Radii in units of the body's own ellipsoid, so that elongation is not taken for roughness.
    inside_mm = np.argwhere(body) * spacing_mm
    spread = np.cov(inside_mm.T, bias=True) + np.diag(spacing_mm**2 / 12)
    offsets_mm = vertices_mm - inside_mm.mean(axis=0)
    radii = np.sqrt((offsets_mm @ np.linalg.inv(spread) * offsets_mm).sum(axis=1))
    return np.array(
        [
            math.log(volume_mm3),
            math.log(long_mm),
            short_mm / long_mm,
            sphere_mm2 / mesh_surface_area(vertices_mm, faces),
            body.sum() / ConvexHull(corners.reshape(-1, 3)).volume,
            radii.std() / radii.mean(),
        ]
    )


def texture_features(lesion: Lesion, phases: Phases) -> Rows:
    """LBP-TOP of the early phase, between the pre-contrast and the late one."""
    frames = lesion.signal[[0, phases.early, phases.late]]
    slices = zip(*lesion_slices(lesion), strict=True)
    codes = np.hstack([lbp_codes(frames[:, index], mask) for index, mask in slices])
    counts = [np.bincount(_BIN_OF_CODE[plane], minlength=_BINS) for plane in codes]
    # The root evens out the noise of full and nearly empty bins.
    return np.asarray(np.sqrt(np.concatenate(counts) / codes.shape[1]))
