"""The interface of a method: describe a lesion as rows, fit on rows, score rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from dcenode.models.lesion import Lesion

Rows = NDArray[Any]  # one for each lesion slice, or one for the whole lesion
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Scores = NDArray[np.float64]
Arrays = Mapping[str, NDArray[Any]]
Scorer = Callable[[Rows], Scores]


class UnscorableError(Exception):
    """The method cannot describe this lesion; the message says why."""


class FoldFitter(Protocol):
    def __call__(self, train: Indices, malignant: Flags, test: Indices, seed: int) -> Scores:
        """Fits on the rows `train`, whose labels are `malignant`, and scores the rows `test`."""


@dataclass(frozen=True)
class Reasons:
    margin_parts: Mapping[str, float] = field(default_factory=dict)  # add up to 2 * score - 1
    slice_scores: Mapping[int, float] = field(default_factory=dict)  # by index in the crop


@dataclass(frozen=True)
class Method(ABC):
    """A frozen dataclass whose fields are its settings. What it learns is plain arrays."""

    name: ClassVar[str]
    # Raise it when `describe` or the state changes: caches and model files check it.
    version: ClassVar[int] = 1
    # One row for each slice of `slices.lesion_slices`, joined afterwards by a combiner.
    per_slice: ClassVar[bool] = False
    # The training patients are split this often to get held-out scores for calibration.
    inner_folds: ClassVar[int] = 5
    # A cohort with more rows is refused before any is described.
    max_rows: ClassVar[float] = math.inf
    # If so, a model withholds on a dynamic that is cut short, unless it was trained on such.
    reads_curve: ClassVar[bool] = False
    # If so, the guard too judges the lesion after `motion.correct_motion`.
    corrects_motion: ClassVar[bool] = False
    # Evaluation tables call a lesion malignant from score 0.5 up, as the paper does. Without a
    # cut of its own, a method is tabled at its threshold for the stated sensitivity.
    has_own_cut: ClassVar[bool] = True
    # If so, its folds run in threads, which start at once: its fit must release the GIL.
    fits_in_threads: ClassVar[bool] = False

    @abstractmethod
    def describe(self, lesion: Lesion) -> Rows:
        """Depends on this lesion alone, so it is cached and cannot leak between patients."""

    @abstractmethod
    def fit(self, rows: Rows, malignant: Flags, seed: int) -> Arrays:
        """Learns from one label a row. Weigh the classes equally: see `balanced_weights`."""

    @abstractmethod
    def scorer(self, state: Arrays) -> Scorer:
        """Turns what `fit` returned into a function from rows to 0..1, malignant from 0.5 up."""

    def fit_by_patient(self, rows: Rows, malignant: Flags, patients: Indices, seed: int) -> Arrays:
        """Override it if the fit has inner folds, which must keep each patient whole."""
        return self.fit(rows, malignant, seed)

    def explain(self, state: Arrays, lesion: Lesion, rows: Rows) -> Reasons:
        return Reasons()

    def branch_weights(self, state: Arrays) -> dict[str, float]:
        return {}

    @property
    def backbone_name(self) -> str | None:
        return None

    @property
    def fits_on_gpu(self) -> bool:
        """If so, folds on one machine take turns."""
        return False

    def fit_seconds_per_row(self, rows: Rows) -> float | None:
        """An estimate, from a method that is too slow to be timed by fitting it once."""
        return None

    def settings(self) -> dict[str, Any]:
        """Everything that shapes the results, as JSON values."""
        return asdict(self)

    def assets(self) -> Arrays:
        """Arrays that `describe` needs, such as frozen weights. The model file holds them."""
        return {}

    @classmethod
    def restore(cls, settings: Mapping[str, Any], assets: Arrays) -> Self:
        return cls(**settings)

    def description_key(self) -> Any:
        """Methods with equal keys share cached rows."""
        return [self.name, self.version, self.settings()]

    def fold_fitter(self, rows: Rows, patients: Indices) -> FoldFitter:
        """Override it to share work between folds. That work must not involve a label."""
        return _Refit(self, rows, patients)


@dataclass(frozen=True, eq=False)
class _Refit:
    method: Method
    rows: Rows
    patients: Indices

    def __call__(self, train: Indices, malignant: Flags, test: Indices, seed: int) -> Scores:
        state = self.method.fit_by_patient(self.rows[train], malignant, self.patients[train], seed)
        return self.method.scorer(state)(self.rows[test])


def balanced_weights(malignant: Flags) -> Scores:
    """Gives both classes the same total weight.

    Otherwise leaving a patient out tilts the fit against that patient's own class.
    """
    counts = np.bincount(malignant, minlength=2)
    return np.asarray(len(malignant) / (2 * counts[malignant.astype(np.intp)]), dtype=np.float64)
