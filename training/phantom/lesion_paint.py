"""Turns a lesion's description into its mask and its signal."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from dcenode.models.crop import Box
from dcenode.models.errors import InputError
from dcenode.models.lesion import Mask
from dcenode.training.phantom.fields import Field, positions_mm, smooth_noise
from dcenode.training.phantom.lesion_spec import LesionSpec
from dcenode.training.phantom.protocol import Protocol

LESION_SIGNAL = 400  # before contrast


def paint_lesion(
    rng: np.random.Generator,
    signal: NDArray[np.uint16],
    protocol: Protocol,
    spec: LesionSpec,
    since_injection_s: NDArray[np.float64],
) -> Mask:
    """Paints the lesion into `signal` and returns its mask on the whole grid."""
    box = _box(protocol, spec)
    offsets = (
        np.moveaxis(positions_mm(protocol.affine, box), 0, -1) - spec.centre_mm
    ) / spec.radii_mm
    radius = np.linalg.norm(offsets, axis=-1)
    if spec.irregularity:
        radius /= _outline(rng, offsets / np.maximum(radius, 1e-6)[..., None], spec.irregularity)
    inside = (radius <= 1) & (radius >= (0.5 if spec.shape == "ring" else 0))
    if not inside.any():
        raise InputError(f"the lesion at {spec.centre_mm} mm holds no voxel of the images")

    weight = ndimage.gaussian_filter(
        inside.astype(float), spec.margin_mm / np.array(protocol.spacing_mm)
    )
    weight[inside] = np.minimum(1.3 * weight[inside], 1)
    curves = _curves(rng, protocol, spec, radius, since_injection_s)
    view = signal[:, *box]
    view[:] = np.rint(view * (1 - weight) + curves * weight)

    mask = np.zeros(protocol.shape, bool)
    mask[box] = inside
    return mask


def _box(protocol: Protocol, spec: LesionSpec) -> Box:
    centre = np.linalg.solve(protocol.affine, (*spec.centre_mm, 1))[:3]
    reach = (1.8 * max(spec.radii_mm) + 3 * spec.margin_mm) / np.array(protocol.spacing_mm)
    starts = np.clip(np.floor(centre - reach), 0, np.array(protocol.shape) - 1)
    stops = np.clip(np.ceil(centre + reach) + 1, 1, protocol.shape)
    return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))


def _outline(rng: np.random.Generator, directions: Field, irregularity: float) -> Field:
    """The surface's distance in each direction: broad lobes, then narrow spicules."""

    def bumps(count: int, sharpness: float) -> Field:
        axes = rng.normal(size=(3, count))
        cosines = directions @ (axes / np.linalg.norm(axes, axis=0))
        return np.asarray(np.exp(sharpness * (cosines - 1)).max(axis=-1))

    lobes = 0.7 * irregularity * (bumps(6, 5) - 0.55)
    spicules = irregularity**2 * (bumps(18, 45) - 0.2)
    return np.asarray(np.clip(1 + lobes + spicules, 0.5, 1.5))


def _curves(
    rng: np.random.Generator,
    protocol: Protocol,
    spec: LesionSpec,
    radius: Field,
    since_injection_s: NDArray[np.float64],
) -> NDArray[np.float64]:
    patches, drift = (smooth_noise(rng, radius.shape, protocol.spacing_mm, 4) for _ in range(2))
    rim = np.minimum(radius, 1) - 0.75
    uptake = np.maximum(1 + spec.heterogeneity * (0.3 * patches + 0.9 * rim), 0.1)
    lateness = np.minimum(since_injection_s / 480, 1)[:, None, None, None]
    uptake = uptake * np.exp(0.15 * spec.heterogeneity * drift * lateness)
    enhancement = spec.kinetics.gain(since_injection_s)[:, None, None, None] - 1
    return np.asarray(LESION_SIGNAL * np.maximum(1 + enhancement * uptake, 0))
