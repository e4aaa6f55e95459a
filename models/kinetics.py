"""How a lesion takes up contrast, and the curve type that a radiologist would read."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from dcenode.models.crop import bounding_box
from dcenode.models.lesion import Lesion

CurveType = Literal["persistent", "plateau", "washout"]
CURVE_TYPES: tuple[CurveType, ...] = ("persistent", "plateau", "washout")
Curves = NDArray[np.float64]  # phase, then any further axes

ENHANCING_PERCENT = 50.0
PLATEAU_PERCENT = 10.0
_EARLY_S = 60.0
_LATEST_S = 600.0
_SHORTEST_DELAY_S = 150.0
_REGION_MM = 5.0
_LEAST_ENHANCEMENT_PERCENT = 10.0
_AIR = 0.15  # of the lesion's brightest: below it, noise alone makes any curve


@dataclass(frozen=True)
class Phases:
    """The early and late phase, as indices in which 0 is the pre-contrast scan."""

    early: int
    late: int
    too_short: str | None  # why these phases give no curve type


@dataclass(frozen=True)
class Kinetics:
    """The percentages and the curve type are those of the most suspicious region."""

    phases: Phases
    mean_signal: tuple[float, ...]
    region_signal: tuple[float, ...]
    initial_enhancement_percent: float | None
    delayed_change_percent: float | None
    curve_type: CurveType | None
    no_curve_type_reason: str | None
    shares: dict[CurveType, float] | None  # 0 to 1, of the voxels that enhance by over 50 %


def choose_phases(lesion: Lesion) -> Phases:
    """Counts from the first post-contrast phase: the pre-contrast scan can be long before it."""
    last = lesion.phases - 1
    if last == 1:
        return Phases(1, 1, "there is only one post-contrast phase")
    if lesion.times_s is None:
        return Phases(1 if last <= 5 else 2, last, None)
    since_s = np.array(lesion.times_s) - lesion.times_s[1]
    late = int(np.flatnonzero(since_s <= _LATEST_S)[-1])
    if late == 1:
        return Phases(1, 1, "no later phase is within 10 minutes of the first post-contrast one")
    early = 1 + int(np.abs(since_s[1:late] - _EARLY_S).argmin())
    delay_s = since_s[late] - since_s[early]
    if delay_s < _SHORTEST_DELAY_S:
        return Phases(early, late, f"the early and late phases are only {delay_s:.0f} s apart")
    return Phases(early, late, None)


def initial_enhancement_percent(curves: Curves, phases: Phases) -> Curves:
    """NaN where there is no pre-contrast signal."""
    return _change_percent(curves[0], curves[phases.early])


def delayed_change_percent(curves: Curves, phases: Phases) -> Curves:
    """NaN where there is no early signal."""
    return _change_percent(curves[phases.early], curves[phases.late])


def curve_type_indices(delayed_percent: Curves) -> NDArray[np.int_]:
    """Indices into CURVE_TYPES."""
    return np.select(
        [delayed_percent > PLATEAU_PERCENT, delayed_percent < -PLATEAU_PERCENT], [0, 2], 1
    )


def measure_kinetics(lesion: Lesion) -> Kinetics:
    phases = choose_phases(lesion)
    voxels = lesion.signal[:, lesion.mask].astype(np.float64)
    region = _most_suspicious(region_curves(lesion), phases, _air_level(voxels, phases))
    initial = float(initial_enhancement_percent(region, phases))
    delayed = float(delayed_change_percent(region, phases))
    reason = phases.too_short
    if np.isnan(initial):
        reason = "the lesion has no signal before contrast"
    elif initial < _LEAST_ENHANCEMENT_PERCENT:
        reason = reason or "the lesion has not enhanced by the early phase"
    return Kinetics(
        phases=phases,
        mean_signal=tuple(voxels.mean(axis=1).tolist()),
        region_signal=tuple(region.tolist()),
        initial_enhancement_percent=None if np.isnan(initial) else initial,
        delayed_change_percent=None if reason else delayed,
        curve_type=None if reason else CURVE_TYPES[curve_type_indices(np.array(delayed))],
        no_curve_type_reason=reason,
        shares=None if reason else _shares(kinetic_map(lesion, phases)),
    )


def kinetic_map(lesion: Lesion, phases: Phases) -> NDArray[np.int8]:
    """Each voxel's index into CURVE_TYPES; -1 outside the lesion and where it enhances little."""
    voxels = lesion.signal[:, lesion.mask].astype(np.float64)
    enhancing = _initial_in_tissue(voxels, phases, _air_level(voxels, phases)) > ENHANCING_PERCENT
    types = np.full(lesion.mask.shape, -1, dtype=np.int8)
    types[lesion.mask] = np.where(
        enhancing, curve_type_indices(delayed_change_percent(voxels, phases)), -1
    )
    return types


def region_curves(lesion: Lesion) -> Curves:
    """The mean curve of the lesion's voxels in a box of about 5 mm around each of them.

    Boxes that hold under half as many voxels as the fullest are left out: they are too noisy.
    """
    box = bounding_box(lesion.mask)
    mask = lesion.mask[box]
    size = [2 * int(_REGION_MM / step / 2 + 0.01) + 1 for step in lesion.spacing_mm]
    filled = ndimage.uniform_filter(mask.astype(np.float64), size, mode="constant")
    centres = mask & (filled >= filled.max() / 2 - 1e-9)
    sums = [
        ndimage.uniform_filter(phase[box] * mask, size, output=np.float64, mode="constant")[centres]
        for phase in lesion.signal
    ]
    return np.asarray(np.array(sums) / filled[centres])


def _air_level(voxels: Curves, phases: Phases) -> float:
    return _AIR * float(np.percentile(voxels[phases.early], 99))


def _initial_in_tissue(curves: Curves, phases: Phases, air_level: float) -> Curves:
    """Minus infinity where an outline strays into air."""
    initial = np.nan_to_num(initial_enhancement_percent(curves, phases), nan=-np.inf)
    return np.where(curves[phases.early] > air_level, initial, -np.inf)


def _most_suspicious(regions: Curves, phases: Phases, air_level: float) -> Curves:
    """The enhancing region that washes out most or, failing that, the one that enhances most."""
    initial = _initial_in_tissue(regions, phases, air_level)
    enhancing = regions[:, initial > ENHANCING_PERCENT]
    if phases.too_short or not enhancing.size:
        return regions[:, initial.argmax()]
    return enhancing[:, delayed_change_percent(enhancing, phases).argmin()]


def _shares(voxel_types: NDArray[np.int8]) -> dict[CurveType, float] | None:
    types = voxel_types[voxel_types >= 0]
    if not types.size:
        return None
    return {name: float((types == index).mean()) for index, name in enumerate(CURVE_TYPES)}


def _change_percent(before: Curves, after: Curves) -> Curves:
    # Running sums leave a trace of rounding where the signal is zero.
    has_signal = before > 1e-9 * np.abs(after)
    return np.asarray(100 * (after - before) / np.where(has_signal, before, np.nan))
