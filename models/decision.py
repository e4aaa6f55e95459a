"""From row scores to a calibrated probability and a label, fitted on held-out patients."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from dcenode.models.combiners import SliceLayout, SliceRates, combine
from dcenode.models.methods.base import Flags, Scores
from dcenode.models.methods.registry import DEFAULT_SENSITIVITY

# A slope must stay positive, or the probability would rank lesions against the method.
_MIN_SLOPE = 0.01
_MIN_SPREAD = 1e-4
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Decision:
    combiner: str | None
    rates: SliceRates
    slope: float
    intercept: float
    threshold: float  # malignant from this probability up
    sensitivity: float  # that the threshold was set for

    @classmethod
    def fit(
        cls,
        combiner: str | None,
        held_out: Scores,
        layout: SliceLayout,
        malignant: Flags,
        sensitivity: float = DEFAULT_SENSITIVITY,
    ) -> Self:
        rates = SliceRates.measure(held_out, layout, malignant)
        margins = combine(combiner, held_out, layout, rates)
        slope, intercept = _platt(margins, malignant)
        # A new cancer falls below the k-th lowest of n with a chance of k / (n + 1).
        cut = np.quantile(margins[malignant], 1 - sensitivity, method="weibull")
        threshold = expit(slope * cut + intercept)
        return cls(combiner, rates, slope, intercept, float(threshold), sensitivity)

    def margins(self, scores: Scores, layout: SliceLayout) -> Scores:
        return combine(self.combiner, scores, layout, self.rates)

    def probabilities(self, margins: Scores) -> Scores:
        return np.asarray(expit(self.slope * margins + self.intercept))


def cancers_needed(sensitivity: float) -> int:
    """With fewer, even a threshold at the lowest of them is expected to miss too many."""
    return math.ceil(1 / (1 - sensitivity) - _ROUNDING) - 1


def _platt(margins: Scores, malignant: Flags) -> tuple[float, float]:
    """Platt's sigmoid. His softened targets keep it finite when the classes do not overlap."""
    positives, negatives = malignant.sum(), (~malignant).sum()
    targets = np.where(malignant, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    # Margins come on any scale, and the optimiser stalls on very small ones.
    spread = max(float(margins.std()), _MIN_SPREAD)
    design = np.column_stack([margins / spread, np.ones_like(margins)])

    def loss_and_gradient(parameters: Scores) -> tuple[float, Scores]:
        logits = design @ parameters
        loss = (np.logaddexp(0, logits) - targets * logits).sum()
        return loss, design.T @ (expit(logits) - targets)

    bounds = [(_MIN_SLOPE, None), (None, None)]
    slope, intercept = minimize(loss_and_gradient, [_MIN_SLOPE, 0.0], jac=True, bounds=bounds).x
    return float(slope) / spread, float(intercept)
