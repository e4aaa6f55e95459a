"""Splits that keep each patient whole. A split is a fold number for each lesion."""

import numpy as np

from dcenode.models.errors import InputError
from dcenode.models.methods.base import Flags, Indices

# With fewer, no split of the training patients leaves both classes on its training side.
MIN_PATIENTS_A_CLASS = 2


def patient_folds(patients: Indices, malignant: Flags, folds: int, seed: int) -> Indices:
    """Deals the patients out like cards: the benign, then those with both kinds, then the rest."""
    _, patient = np.unique(patients, return_inverse=True)
    share_malignant = np.bincount(patient, malignant) / np.bincount(patient)
    shuffled = np.random.default_rng(seed).permutation(len(share_malignant))
    order = np.lexsort((shuffled, share_malignant))
    return (np.argsort(order) % folds)[patient]


def require_both_classes(patients: Indices, malignant: Flags, where: str) -> None:
    for name, members in (("benign", ~malignant), ("malignant", malignant)):
        count = len(np.unique(patients[members]))
        if count < MIN_PATIENTS_A_CLASS:
            raise InputError(
                f"training needs {name} lesions from at least {MIN_PATIENTS_A_CLASS} patients, "
                f"and {where} has them from {count}"
            )
