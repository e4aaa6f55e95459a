"""The paper's six ways from slice scores to one answer for a lesion.

Each gives a margin: lesions rank by it, and it means malignant from 0 up.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dcenode.models.methods.base import Flags, Indices, Scores

# Votes tie often. The mean slice score breaks ties, and is too light to overturn a vote.
_TIE_BREAK = 1e-9


@dataclass(frozen=True, eq=False)
class SliceLayout:
    """Which lesion each row belongs to, and its area. A lesion's rows are next to each other."""

    owner: Indices
    area: Scores

    @classmethod
    def of(cls, areas: Sequence[Scores]) -> Self:
        owner = np.repeat(np.arange(len(areas)), [len(area) for area in areas])
        return cls(owner, np.concatenate(areas))

    def select(self, lesions: Flags) -> Self:
        """The layout of some of the lesions alone."""
        rows = lesions[self.owner]
        return type(self)((np.cumsum(lesions) - 1)[self.owner[rows]], self.area[rows])

    def mean(self, values: Scores, weights: Scores) -> Scores:
        return np.asarray(self.total(values * weights) / self.total(weights))

    def total(self, values: Scores) -> Scores:
        return np.asarray(np.bincount(self.owner, values), dtype=np.float64)

    def row_with_most(self, values: Scores) -> Indices:
        """For each lesion, the first of its rows with the highest value."""
        order = np.lexsort((-values, self.owner))
        return order[np.flatnonzero(np.diff(self.owner, prepend=-1))]


@dataclass(frozen=True)
class SliceRates:
    """How often single slices are right, as Naive Bayes needs it."""

    sensitivity: float
    specificity: float
    prior: float  # the share of malignant lesions

    @classmethod
    def measure(cls, held_out: Scores, layout: SliceLayout, malignant: Flags) -> Self:
        """Laplace smoothing keeps every logarithm finite."""
        truth = malignant[layout.owner]
        right = (held_out >= 0.5) == truth
        return cls(
            sensitivity=float((right[truth].sum() + 1) / (truth.sum() + 2)),
            specificity=float((right[~truth].sum() + 1) / ((~truth).sum() + 2)),
            prior=float(malignant.mean()),
        )


def combine(combiner: str | None, scores: Scores, layout: SliceLayout, rates: SliceRates) -> Scores:
    """One margin for each lesion. None is for methods that score whole lesions."""
    margins = 2 * scores - 1
    match combiner:
        case None:
            return margins
        case "majority":
            return _vote(margins, layout, np.ones_like(scores))
        case "weighted":
            return _vote(margins, layout, np.maximum(scores, 1 - scores))
        case "area":
            return _vote(margins, layout, layout.area)
        case "naive-bayes":
            return _naive_bayes(margins, layout, rates)
        case "max-prob":
            return margins[layout.row_with_most(np.abs(margins))]
        case "biggest":
            return margins[layout.row_with_most(layout.area)]
    raise ValueError(f"there is no combiner {combiner!r}")


def _vote(margins: Scores, layout: SliceLayout, weights: Scores) -> Scores:
    votes = np.where(margins >= 0, 1.0, -1.0)
    return layout.mean(votes + _TIE_BREAK * margins, weights)


def _naive_bayes(margins: Scores, layout: SliceLayout, rates: SliceRates) -> Scores:
    for_malignant = math.log(rates.sensitivity / (1 - rates.specificity))
    for_benign = math.log((1 - rates.sensitivity) / rates.specificity)
    evidence = layout.total(np.where(margins >= 0, for_malignant, for_benign))
    return math.log(rates.prior / (1 - rates.prior)) + evidence
