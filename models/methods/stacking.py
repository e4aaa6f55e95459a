"""Ridge heads, and their weights from scores on patients that each head has not seen."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from dcenode.models.methods.base import Arrays, Flags, Indices, Rows, Scores, balanced_weights
from dcenode.models.methods.heads import fit_scale, scaled

# A linear head would follow one wild feature anywhere.
_FURTHEST_SPREADS = 4.0
# Holds the weights steady where branches are about as good, and the cohort cannot tell them apart.
_WEIGHT_PENALTY = 10.0
_FREE_INTERCEPT = 100.0  # its prior variance, beside 1 for all the features together


def fit_stack(
    branches: Sequence[Rows], malignant: Flags, patients: Indices, penalty: float
) -> tuple[list[Arrays], Scores]:
    """A head for each branch, and weights that add up to 1."""
    fits = [fit_ridge(rows, malignant, patients, penalty) for rows in branches]
    held_out = np.column_stack([scores for _, scores in fits])
    return [head for head, _ in fits], branch_weights(held_out, malignant)


def fit_ridge(
    rows: Rows, malignant: Flags, patients: Indices, penalty: float
) -> tuple[Arrays, Scores]:
    """Balanced least squares on labels of -1 and 1, and each row's score without its patient.

    In the dual form, one inverse gives every leave-one-patient-out fit exactly.
    """
    scale = fit_scale(rows)
    features, targets = _standard(scale, rows), 2.0 * malignant - 1
    inverse = _inverse_gram(features, balanced_weights(malignant) / penalty)
    duals = inverse @ targets
    residuals = duals / inverse.diagonal()
    for patient in np.flatnonzero(np.bincount(patients) > 1):
        hers = np.flatnonzero(patients == patient)
        residuals[hers] = np.linalg.solve(inverse[hers[:, None], hers], duals[hers])
    head = {
        "coefficients": duals @ features / rows.shape[1],
        "intercept": np.array(_FREE_INTERCEPT * duals.sum()),
    }
    return {**head, **scale}, targets - residuals


def _inverse_gram(features: Rows, trust: Scores) -> Rows:
    """Of the rows' inner products, with 1 / `trust` added on the diagonal."""
    count, width = features.shape
    if count <= 2 * width:
        return np.linalg.inv(features @ features.T / width + _FREE_INTERCEPT + np.diag(1 / trust))
    # Woodbury's identity inverts a matrix of the features' size in place of the cohort's.
    design = np.column_stack([features / np.sqrt(width), np.full(count, np.sqrt(_FREE_INTERCEPT))])
    weighted = design * trust[:, None]
    inverse = weighted @ np.linalg.solve(np.eye(width + 1) + design.T @ weighted, -weighted.T)
    inverse[np.diag_indices(count)] += trust
    return np.asarray(inverse)


def ridge_scores(head: Arrays, rows: Rows) -> Scores:
    return np.asarray(_standard(head, rows) @ head["coefficients"] + head["intercept"])


def branch_weights(held_out: Scores, malignant: Flags) -> Scores:
    """Non-negative ridge regression of the labels on the branches' held-out scores."""
    roots, count = np.sqrt(balanced_weights(malignant)), held_out.shape[1]
    design = np.vstack([roots[:, None] * held_out, np.sqrt(_WEIGHT_PENALTY) * np.eye(count)])
    weights = nnls(design, np.pad(roots * (2.0 * malignant - 1), (0, count)))[0]
    if not weights.any():  # nothing to choose by
        weights += 1
    return np.asarray(weights / weights.sum())


def _standard(scale: Arrays, rows: Rows) -> Rows:
    return np.asarray(scaled(scale, rows).clip(-_FURTHEST_SPREADS, _FURTHEST_SPREADS))
