"""Two breasts on a chest wall, as a T1-weighted scan with weak fat suppression shows them."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from dcenode.models.lesion import Side
from dcenode.training.phantom.fields import Field, positions_mm, smooth_noise
from dcenode.training.phantom.kinetics import NO_ENHANCEMENT, Kinetics
from dcenode.training.phantom.protocol import Point, Protocol


class Tissue(IntEnum):
    AIR = 0
    SKIN = 1
    FAT = 2
    GLAND = 3
    MUSCLE = 4
    LUNG = 5
    HEART = 6


Tissues = NDArray[np.uint8]

PRE_CONTRAST_SIGNAL = {
    Tissue.AIR: 0,
    Tissue.SKIN: 330,
    Tissue.FAT: 190,
    Tissue.GLAND: 380,
    Tissue.MUSCLE: 310,
    Tissue.LUNG: 30,
    Tissue.HEART: 280,
}

# Sizes are in half-widths of the body along x, y and z, so that the anatomy fits any protocol.
_BREAST_BASE = (0.5, 0.5, 0.0)
_BREAST_RADII = (0.42, 1.35, 0.85)
_HEART_CENTRE = (0.12, 1.0, -0.15)
_HEART_RADII = (0.25, 0.42, 0.55)


def breast_centre_mm(protocol: Protocol, side: Side) -> Point:
    """A place for a lesion, well inside the breast."""
    width_mm, depth_mm, _ = protocol.body_mm.tolist()
    return (width_mm / 4 if side == "left" else -width_mm / 4, -0.05 * depth_mm, 0.0)


def draw_tissues(rng: np.random.Generator, protocol: Protocol) -> Tissues:
    glandular = smooth_noise(rng, protocol.shape, protocol.spacing_mm, grain_mm=5)
    glandular += rng.uniform(-0.6, 0.6)  # from fatty to dense breasts
    half_body_mm = (protocol.body_mm / 2).astype(np.float32)[:, None, None]
    breast_size = float(rng.uniform(0.92, 1.05))
    affine, (slices, rows, columns) = protocol.affine, protocol.shape
    tissues = np.zeros(protocol.shape, np.uint8)
    for index in range(slices):
        plane = positions_mm(affine, np.s_[index : index + 1, 0:rows, 0:columns])[:, 0]
        _draw_slice(tissues[index], plane / half_body_mm, glandular[index], breast_size)
    return tissues


def tissue_signal(
    rng: np.random.Generator,
    protocol: Protocol,
    tissues: Tissues,
    since_injection_s: NDArray[np.float64],
) -> NDArray[np.uint16]:
    """The noiseless signal: phase, slice, row, column."""
    kinetics = {
        Tissue.SKIN: Kinetics(12, 10, wash_in_s=90),
        Tissue.FAT: Kinetics(2, 1),
        Tissue.GLAND: Kinetics(rng.uniform(8, 30), rng.uniform(8, 20), wash_in_s=120),
        Tissue.MUSCLE: Kinetics(10, 5, wash_in_s=90),
        Tissue.HEART: Kinetics(rng.uniform(250, 330), -30, wash_in_s=10),
    }
    curves = np.array(
        [
            PRE_CONTRAST_SIGNAL[kind] * kinetics.get(kind, NO_ENHANCEMENT).gain(since_injection_s)
            for kind in Tissue
        ],
        np.float32,
    )
    shading = smooth_noise(rng, protocol.shape, protocol.spacing_mm, grain_mm=90)
    signal = np.empty((protocol.phases, *protocol.shape), np.uint16)
    for index, plane in enumerate(tissues):
        signal[:, index] = curves.T.take(plane, axis=1) * (1 + 0.04 * shading[index])
    return signal


def _draw_slice(tissues: Tissues, place: Field, glandular: Field, breast_size: float) -> None:
    x, y, z = place
    breast = _distance((np.abs(x), y, z), _BREAST_BASE, _BREAST_RADII) / breast_size
    depth = y - (0.35 + 0.3 * x**2)  # below the skin of the chest, which curves away at the sides
    tissues[(breast < 1) | (depth > 0)] = Tissue.SKIN
    tissues[(breast < 0.96) | (depth > 0.03)] = Tissue.FAT
    tissues[(breast < 0.88) & (depth < 0) & (glandular > 4 * (breast - 0.6))] = Tissue.GLAND
    tissues[depth > 0.1] = Tissue.MUSCLE
    tissues[depth > 0.25] = Tissue.LUNG
    tissues[(depth > 0.25) & (_distance((x, y, z), _HEART_CENTRE, _HEART_RADII) < 1)] = Tissue.HEART


def _distance(place: tuple[Field, Field, Field], centre: Point, radii: Point) -> Field:
    """1 on the ellipsoid's surface."""
    squares = (((p - c) / r) ** 2 for p, c, r in zip(place, centre, radii, strict=True))
    return np.asarray(np.sqrt(sum(squares)))
