"""The paper's metrics, with intervals from resampling patients."""

import numpy as np

from dcenode.models.card import Estimate
from dcenode.models.methods.base import Flags, Indices, Scores

RESAMPLES = 2_000
METRICS = ("auc", "accuracy", "patient_accuracy", "sensitivity", "specificity")


def weighted_metrics(
    margins: Scores,
    malignant: Flags,
    patients: Indices,
    weights: Scores,
    called: Flags | None = None,
) -> dict[str, Scores]:
    """Each metric for each row of `weights`, which says how often every lesion counts."""
    right = (margins >= 0 if called is None else called) == malignant
    positives, negatives = weights[:, malignant], weights[:, ~malignant]
    wins = (np.sign(margins[malignant, None] - margins[~malignant]) + 1) / 2
    per_patient = weights / np.bincount(patients)[patients]
    # A resample with one class has no AUC: it gives NaN, and intervals skip it.
    with np.errstate(invalid="ignore"):
        return {
            "auc": (positives @ wins * negatives).sum(1) / (positives.sum(1) * negatives.sum(1)),
            "accuracy": weights @ right / weights.sum(1),
            "patient_accuracy": per_patient @ right / per_patient.sum(1),
            "sensitivity": positives @ right[malignant] / positives.sum(1),
            "specificity": negatives @ right[~malignant] / negatives.sum(1),
        }


def resampled_weights(patients: Indices, seed: int) -> Scores:
    """First the cohort as it is, then resamples in which a patient's lesions come and go as one."""
    present, patient = np.unique(patients, return_inverse=True)
    chances = np.full(len(present), 1 / len(present))
    counts = np.random.default_rng(seed).multinomial(len(present), chances, RESAMPLES)
    return np.vstack([np.ones(len(present)), counts])[:, patient]


def estimates(
    margins: Scores,
    malignant: Flags,
    patients: Indices,
    seed: int,
    minus: Scores | None = None,
    called: Flags | None = None,
    minus_called: Flags | None = None,
) -> dict[str, Estimate]:
    """The metrics of `margins`, or their paired differences from those of `minus`.

    Lesions with a margin of NaN on either side are left out. A lesion is called malignant from
    margin 0 up, unless `called` or `minus_called` says otherwise.
    """
    scored = ~np.isnan(margins if minus is None else margins + minus)
    cohort = malignant[scored], patients[scored], resampled_weights(patients[scored], seed)
    samples = weighted_metrics(margins[scored], *cohort, None if called is None else called[scored])
    if minus is not None:
        other_calls = None if minus_called is None else minus_called[scored]
        others = weighted_metrics(minus[scored], *cohort, other_calls)
        samples = {name: samples[name] - others[name] for name in METRICS}
    return {
        name: Estimate(float(values[0]), *np.nanpercentile(values[1:], [2.5, 97.5]).tolist())
        for name, values in samples.items()
    }
