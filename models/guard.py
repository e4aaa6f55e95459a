"""Knows what a model was trained on, and says why a lesion is too unlike it to be scored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from dcenode.models.crop import bounding_box
from dcenode.models.kinetics import choose_phases
from dcenode.models.lesion import Lesion, Signal
from dcenode.models.shape import main_body

Traits = NDArray[np.float64]  # the logarithm of each of TRAITS; NaN where it has none

# Raise it when the traits change: cached features check it.
TRAITS_VERSION = 1
# How often a trait with a normal spread would fall outside its limits.
_OUTSIDE_SHARE = 0.001
_LEAST_KNOWN_SHARE = 0.9
_LEAST_SHORT_SHARE = 0.25
_SETTING_VOXELS = 2
# Of the post-contrast phases of the shortest training dynamic, where no times say how long one is.
_LEAST_UNTIMED_SHARE = 0.5


@dataclass(frozen=True)
class Trait:
    name: str
    unit: str
    leeway: float  # the factor by which a lesion may always pass the training cohort's extremes

    def text(self, logarithm: float) -> str:
        return np.format_float_positional(math.exp(logarithm), 3, fractional=False, trim="-")


# None of them changes when all intensities are scaled.
TRAITS = (
    Trait("late over pre-contrast signal", "", 1.1),
    Trait("early over pre-contrast signal", "", 1.1),
    Trait("late over early signal", "", 1.1),
    Trait("brightness over its setting", "", 1.1),
    Trait("graininess", "", 1.25),
    Trait("volume", " mm3", 2.0),
    Trait("pixel size", " mm", 2.5),
    Trait("slice spacing", " mm", 2.5),
)


def measure_traits(lesion: Lesion) -> Traits:
    phases = choose_phases(lesion)
    curve = lesion.signal[:, lesion.mask].mean(axis=1, dtype=np.float64)
    before, early, late = np.where(curve > 0, curve, np.nan)[[0, phases.early, phases.late]]
    box = tuple(
        slice(max(0, axis.start - _SETTING_VOXELS), axis.stop + _SETTING_VOXELS)
        for axis in bounding_box(main_body(lesion))
    )
    setting = lesion.signal[phases.early][box]
    setting_mean = setting.mean(dtype=np.float64)
    slice_mm, row_mm, column_mm = lesion.spacing_mm
    return np.log(
        [
            late / before,
            early / before,
            late / early,
            early / setting_mean if setting_mean > 0 else np.nan,
            _graininess(setting),
            lesion.volume_mm3,
            math.sqrt(row_mm * column_mm),
            slice_mm,
        ]
    )


def _graininess(volume: Signal) -> float:
    """How much adjacent pixels differ, over how much any two do: 1 for pure noise."""
    steps = np.concatenate([np.diff(volume, axis=axis).ravel() for axis in (1, 2)])
    if not steps.any():
        return math.nan
    return math.sqrt(np.square(steps, dtype=np.float64).mean() / (2 * volume.var(dtype=np.float64)))


def _repeated_phase(lesion: Lesion) -> str | None:
    """A copied phase makes a flat curve, which can lie within the limits and looks benign."""
    phases = choose_phases(lesion)
    names = {phases.late: "late", phases.early: "early", 0: "pre-contrast"}
    for first, second in combinations(sorted(names), 2):
        if np.array_equal(lesion.signal[first], lesion.signal[second]):
            return f"the {names[second]} phase is a copy of the {names[first]} one"
    return None


@dataclass(frozen=True)
class Guard:
    limits: dict[str, tuple[float, float]]  # logarithms, by the trait's name
    needs_whole_curve: bool
    least_untimed_phases: int = 0

    @classmethod
    def fit(
        cls, traits: Traits, cut_short: NDArray[np.bool_], phases: Sequence[int], reads_curve: bool
    ) -> Self:
        """Each has an entry for each training lesion. No label is involved."""
        limits = {}
        for trait, column in zip(TRAITS, traits.T, strict=True):
            known = column[np.isfinite(column)]
            count = len(known)
            if count >= max(2, _LEAST_KNOWN_SHARE * len(column)):
                # A prediction interval, which is wider for a cohort that has shown less.
                spreads = stdtrit(count - 1, 1 - _OUTSIDE_SHARE / 2) * math.sqrt(1 + 1 / count)
                reach, leeway = spreads * known.std(ddof=1), math.log(trait.leeway)
                low = min(known.mean() - reach, known.min() - leeway)
                high = max(known.mean() + reach, known.max() + leeway)
                limits[trait.name] = float(low), float(high)
        if not reads_curve or cut_short.mean() >= _LEAST_SHORT_SHARE:
            return cls(limits, needs_whole_curve=False)
        least_phases = 1 + math.ceil(_LEAST_UNTIMED_SHARE * (min(phases) - 1))
        return cls(limits, needs_whole_curve=True, least_untimed_phases=least_phases)

    def objection(self, lesion: Lesion, traits: Traits) -> str | None:
        if self.needs_whole_curve and (too_short := choose_phases(lesion).too_short):
            return f"the model reads the signal curve, and {too_short}"
        if lesion.times_s is None and lesion.phases < self.least_untimed_phases:
            return (
                f"the model reads the signal curve, and {lesion.phases} phases with no times may "
                f"be a dynamic cut short: it needs their times, or "
                f"{self.least_untimed_phases} phases"
            )
        for trait, value in zip(TRAITS, traits, strict=True):
            if trait.name not in self.limits:
                continue
            if np.isnan(value):
                return f"the images are blank at the lesion, so its {trait.name} is unknown"
            low, high = self.limits[trait.name]
            if not low <= value <= high:
                return (
                    f"the lesion is unlike those that the model was trained on: its {trait.name} "
                    f"is {trait.text(value)}{trait.unit}, and the model takes {self.span(trait)}"
                )
        return _repeated_phase(lesion)

    def span(self, trait: Trait) -> str:
        low, high = self.limits[trait.name]
        return f"{trait.text(low)} to {trait.text(high)}{trait.unit}"
