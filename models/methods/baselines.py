"""What a method has to beat: the lesion's size, and its signal curves."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dcenode.models.kinetics import (
    CURVE_TYPES,
    delayed_change_percent,
    initial_enhancement_percent,
    measure_kinetics,
)
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Arrays, Flags, Method, Rows, Scorer
from dcenode.models.methods.curves import usable_phases
from dcenode.models.methods.heads import fit_logistic, logistic_scores

CURVE_FEATURES = 4 + len(CURVE_TYPES)


@dataclass(frozen=True)
class _Logistic(Method):
    c: float = 1.0

    def fit(self, rows: Rows, malignant: Flags, seed: int) -> Arrays:
        return fit_logistic(rows, malignant, self.c)

    def scorer(self, state: Arrays) -> Scorer:
        return partial(logistic_scores, state)


@dataclass(frozen=True)
class Size(_Logistic):
    name = "size"

    def describe(self, lesion: Lesion) -> Rows:
        return np.log([[lesion.volume_mm3]])


@dataclass(frozen=True)
class CurveFeatures(_Logistic):
    name = "kinetics"
    reads_curve = True

    def describe(self, lesion: Lesion) -> Rows:
        phases = usable_phases(lesion)
        kinetics = measure_kinetics(lesion)
        curves = np.column_stack([kinetics.mean_signal, kinetics.region_signal])
        percents = np.concatenate(
            [initial_enhancement_percent(curves, phases), delayed_change_percent(curves, phases)]
        )
        shares = [(kinetics.shares or {}).get(name, 0.0) for name in CURVE_TYPES]
        # A ratio to a dark pre-contrast signal can be huge; arcsinh tames it and keeps its sign.
        return np.array([[*np.arcsinh(percents / 100), *shares]])
