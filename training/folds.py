"""Splits that keep each patient whole. A split is a fold number for each lesion."""

from collections.abc import Iterable

import numpy as np

from dcenode.models.errors import InputError
from dcenode.models.methods.base import Flags, FoldFitter, Indices, Scores

# With fewer, no split of the training patients leaves both classes on its training side.
MIN_PATIENTS_A_CLASS = 2
# With fewer, a sigmoid and a threshold rest on next to nothing.
MIN_PATIENTS_TO_CALIBRATE = 5


def patient_folds(patients: Indices, malignant: Flags, folds: int, seed: int) -> Indices:
    """Deals the patients out like cards: the benign, then those with both kinds, then the rest."""
    _, patient = np.unique(patients, return_inverse=True)
    share_malignant = np.bincount(patient, malignant) / np.bincount(patient)
    shuffled = np.random.default_rng(seed).permutation(len(share_malignant))
    order = np.lexsort((shuffled, share_malignant))
    return (np.argsort(order) % folds)[patient]


def each_fold(folds: Indices) -> list[Flags]:
    return [folds == fold for fold in np.unique(folds)]


def held_out_scores(
    fitter: FoldFitter, rows: Indices, malignant: Flags, held_out: Iterable[Flags], seed: int
) -> Scores:
    """Scores each of `rows` by a fit on those outside its fold."""
    scores = np.empty(len(rows))
    for test in held_out:
        scores[test] = fitter(rows[~test], malignant[~test], rows[test], seed)
    return scores


def require_both_classes(patients: Indices, malignant: Flags, where: str) -> None:
    _require(patients, malignant, MIN_PATIENTS_A_CLASS, "training", where)


def require_calibratable(patients: Indices, malignant: Flags) -> None:
    purpose = "the cohort is too small to calibrate a probability: that"
    _require(patients, malignant, MIN_PATIENTS_TO_CALIBRATE, purpose, "it")


def _require(patients: Indices, malignant: Flags, least: int, purpose: str, where: str) -> None:
    for name, members in (("benign", ~malignant), ("malignant", malignant)):
        count = len(np.unique(patients[members]))
        if count < least:
            raise InputError(
                f"{purpose} needs {name} lesions from at least {least} patients, "
                f"and {where} has them from {count}"
            )
