"""Judges probabilities and their threshold against the truth."""

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from dcenode.models.card import Estimate, Operating
from dcenode.models.methods.base import Flags, Indices, Scores
from dcenode.training.evaluation.statistics import estimates

_NEAREST_CERTAINTY = 1e-6
_STANDARD_ERRORS = 1.96


def operating_point(
    probabilities: Scores,
    thresholds: Scores,
    malignant: Flags,
    patients: Indices,
    *,
    asked_sensitivity: float,
    withheld_share: float,
    seed: int,
) -> Operating:
    metrics = estimates(probabilities - thresholds, malignant, patients, seed)
    return Operating(
        asked_sensitivity,
        metrics["sensitivity"],
        metrics["specificity"],
        calibration_slope(probabilities, malignant, patients),
        brier_score=float(np.square(probabilities - malignant).mean()),
        withheld_share=withheld_share,
    )


def calibration_slope(
    probabilities: Scores, malignant: Flags, patients: Indices
) -> Estimate | None:
    """Of the truth on the log odds: 1 is right, and under 1 is overconfident.

    The interval is the sandwich estimate, with each patient as a cluster.
    """
    log_odds = logit(probabilities.clip(_NEAREST_CERTAINTY, 1 - _NEAREST_CERTAINTY))
    cancers, others = log_odds[malignant], log_odds[~malignant]
    if cancers.min() >= others.max() or cancers.max() <= others.min():
        return None
    centred = log_odds - log_odds.mean()
    spread = centred.std()
    design = np.column_stack([centred / spread, np.ones_like(centred)])
    fit = LogisticRegression(C=1e8, solver="newton-cholesky", fit_intercept=False, tol=1e-8)
    parameters = fit.fit(design, malignant).coef_[0]
    fitted = expit(design @ parameters)
    curvature = design.T * (fitted * (1 - fitted)) @ design
    influence = design @ np.linalg.pinv(curvature)[0] * (malignant - fitted)
    reach = _STANDARD_ERRORS * np.linalg.norm(np.bincount(patients, influence))
    return Estimate(*((parameters[0] + np.array([0, -reach, reach])) / spread).tolist())
