"""The interface of a method: describe a lesion as rows, fit on rows, score rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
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

    @abstractmethod
    def describe(self, lesion: Lesion) -> Rows:
        """Depends on this lesion alone, so it is cached and cannot leak between patients."""

    @abstractmethod
    def fit(self, rows: Rows, malignant: Flags, seed: int) -> Arrays:
        """Learns from one label a row. Weigh the classes equally: see `balanced_weights`."""

    @abstractmethod
    def scorer(self, state: Arrays) -> Scorer:
        """Turns what `fit` returned into a function from rows to 0..1, malignant from 0.5 up."""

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

    def fold_fitter(self, rows: Rows) -> FoldFitter:
        """Override it to share work between folds. That work must not involve a label."""
        return _Refit(self, rows)


@dataclass(frozen=True, eq=False)
class _Refit:
    method: Method
    rows: Rows

    def __call__(self, train: Indices, malignant: Flags, test: Indices, seed: int) -> Scores:
        state = self.method.fit(self.rows[train], malignant, seed)
        return self.method.scorer(state)(self.rows[test])


def balanced_weights(malignant: Flags) -> Scores:
    """Gives both classes the same total weight.

    Otherwise leaving a patient out tilts the fit against that patient's own class.
    """
    counts = np.bincount(malignant, minlength=2)
    return np.asarray(len(malignant) / (2 * counts[malignant.astype(np.intp)]), dtype=np.float64)
