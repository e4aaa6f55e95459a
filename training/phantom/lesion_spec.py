"""What a lesion is like, and how random ones are drawn for each class."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from dcenode.models.errors import InputError
from dcenode.models.prediction import Label
from dcenode.training.phantom.anatomy import Tissue, Tissues
from dcenode.training.phantom.kinetics import WASHOUT, Kinetics
from dcenode.training.phantom.protocol import Point, Protocol

Trait = Literal["size", "kinetics", "shape", "texture"]
TRAITS: tuple[Trait, ...] = get_args(Trait)

_PLACEMENT_TRIES = 3000
_CLEAR_OF_MIDLINE_MM = 25


@dataclass(frozen=True)
class LesionSpec:
    """With the defaults, an exact ellipsoid whose every voxel follows `kinetics`."""

    centre_mm: Point
    radii_mm: Point = (8, 8, 8)  # along the patient's x, y and z
    kinetics: Kinetics = WASHOUT
    label: Label = "malignant"
    shape: Literal["ellipsoid", "ring"] = "ellipsoid"  # a ring lacks the inner half of each radius
    name: str | None = None  # by default "Lesion 1", "Lesion 2", ...
    irregularity: float = 0  # 0 to 1: from smooth, through lobulated, to spiculated
    margin_mm: float = 0  # how far the enhancement fades into its surroundings
    heterogeneity: float = 0  # 0 to 1: patchy uptake, and less of it in the core


def random_lesions(
    rng: np.random.Generator,
    protocol: Protocol,
    tissues: Tissues,
    labels: Sequence[Label],
    differ_in: Collection[Trait],
) -> list[LesionSpec]:
    lesions: list[LesionSpec] = []
    for label in labels:
        # Each trait is its own noisy reading of the class, so no one of them separates the two.
        shift = 0.65 if label == "malignant" else -0.65
        size, kinetics, shape, texture = (
            float(rng.normal(shift if trait in differ_in else 0)) for trait in TRAITS
        )
        radii_mm = np.clip(
            7.5 * np.exp(0.2 * size + rng.normal(0, 0.15) + rng.normal(0, 0.12, 3)),
            1.1 * max(protocol.spacing_mm),
            max(0.18 * protocol.body_mm.min(), 1.1 * max(protocol.spacing_mm)),
        )
        lesions.append(
            LesionSpec(
                centre_mm=_free_place(rng, protocol, tissues, radii_mm.max(), lesions),
                radii_mm=tuple(radii_mm.tolist()),
                kinetics=Kinetics(
                    initial_percent=max(40, 110 + 18 * kinetics + rng.normal(0, 15)),
                    delayed_percent=max(-40, 2 - 13 * kinetics),
                    wash_in_s=55 * float(np.exp(-0.3 * kinetics)),
                ),
                label=label,
                irregularity=_share(shape),
                margin_mm=0.4 + _share(texture),
                heterogeneity=_share(texture),
            )
        )
    return lesions


def _share(score: float) -> float:
    return float(np.clip(0.45 + 0.2 * score, 0, 1))


def _free_place(
    rng: np.random.Generator,
    protocol: Protocol,
    tissues: Tissues,
    radius_mm: float,
    others: Sequence[LesionSpec],
) -> Point:
    """A centre from which the lesion stays in the breast, in view and clear of the others."""
    affine, shape = protocol.affine, np.array(protocol.shape)
    reach = np.ceil(1.1 * radius_mm / np.array(protocol.spacing_mm)).astype(int)
    probes = np.vstack([np.zeros(3, int), np.diag(reach), -np.diag(reach)])
    for _ in range(_PLACEMENT_TRIES if (shape > 2 * reach).all() else 0):
        voxel = rng.integers(reach, shape - reach)
        if not set(tissues[tuple((voxel + probes).T)].tolist()) <= {Tissue.FAT, Tissue.GLAND}:
            continue
        centre_mm = (affine @ (*(voxel + rng.uniform(-0.5, 0.5, 3)), 1))[:3]
        if abs(centre_mm[0]) > _CLEAR_OF_MIDLINE_MM and all(
            np.linalg.norm(centre_mm - other.centre_mm) > 1.5 * (radius_mm + max(other.radii_mm))
            for other in others
        ):
            return tuple(centre_mm.tolist())
    raise InputError(
        f"a grid of {protocol.shape} voxels of {protocol.spacing_mm} mm has no room "
        f"for lesion {len(others) + 1}"
    )
