"""The paper's support vector machine: a polynomial kernel on features of unit length."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn import config_context
from sklearn.svm import SVC

from dcenode.models.methods.base import Arrays, Flags, Indices, Rows, Scores, balanced_weights


def kernel(left: Rows, right: Rows, degree: int) -> NDArray[np.float64]:
    """(1 + cosine) ** degree. Nothing in it is fitted, so all folds may share one matrix."""
    matrix = _unit(left) @ _unit(right).T
    matrix += 1
    return np.power(matrix, degree, out=matrix)


def fit_svm(matrix: NDArray[np.float64], malignant: Flags, c: float) -> tuple[Indices, Arrays]:
    """The support vectors' positions, and their coefficients."""
    with config_context(assume_finite=True):
        machine = SVC(C=c, kernel="precomputed")
        machine.fit(matrix, malignant, sample_weight=balanced_weights(malignant))
    return machine.support_, {"dual": machine.dual_coef_[0], "intercept": machine.intercept_}


def svm_scores(against_support: NDArray[np.float64], state: Arrays) -> Scores:
    return np.asarray(expit(against_support @ state["dual"] + state["intercept"]))


@dataclass(frozen=True, eq=False)
class SharedKernel:
    """Fits each fold on a part of one kernel matrix."""

    matrix: NDArray[np.float64]
    c: float

    def __call__(self, train: Indices, malignant: Flags, test: Indices, seed: int) -> Scores:
        support, state = fit_svm(self.matrix[train].take(train, axis=1), malignant, self.c)
        return svm_scores(self.matrix[np.ix_(test, train[support])], state)


def _unit(rows: Rows) -> NDArray[np.float64]:
    values = rows.astype(np.float64)
    return np.asarray(values / np.linalg.norm(values, axis=1, keepdims=True).clip(min=1e-12))
