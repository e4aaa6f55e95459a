import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from dcenode.training.evaluation.statistics import estimates, resampled_weights, weighted_metrics

MARGINS = np.array([0.9, 0.2, -0.3, 0.2, -0.5])
MALIGNANT = np.array([True, True, True, False, False])
PATIENTS = np.array([0, 0, 0, 1, 2])


def values(found):
    return {name: estimate.value for name, estimate in found.items()}


def test_metrics_match_a_case_worked_out_on_paper():
    assert values(estimates(MARGINS, MALIGNANT, PATIENTS, seed=0)) == pytest.approx(
        {
            "auc": (2 + 1.5 + 1) / 6,
            "accuracy": 3 / 5,
            "patient_accuracy": (2 / 3 + 0 + 1) / 3,
            "sensitivity": 2 / 3,
            "specificity": 1 / 2,
        }
    )


def test_a_difference_uses_only_the_lesions_that_both_scored():
    other = np.array([np.nan, -1, -1, 1, 1])
    found = values(estimates(MARGINS, MALIGNANT, PATIENTS, seed=0, minus=other))
    assert (found["auc"], found["accuracy"]) == pytest.approx((2.5 / 4 - 0, 2 / 4 - 0))


@pytest.fixture
def sample():
    random = np.random.default_rng(0)
    malignant = np.arange(200) % 2 == 0
    return (random.normal(size=200) + malignant - 0.5).round(1), malignant, np.arange(200)


def test_weights_count_as_repeating_lesions_would(sample):
    margins, malignant, patients = sample
    weights = resampled_weights(patients, seed=0)[:5]
    expected = [
        roc_auc_score(np.repeat(malignant, counts), np.repeat(margins, counts))
        for counts in weights.astype(int)
    ]
    assert weighted_metrics(*sample, weights)["auc"] == pytest.approx(expected)


def test_the_interval_of_an_accuracy_is_the_binomial_one(sample):
    accuracy = estimates(*sample, seed=0)["accuracy"]
    reach = 1.96 * np.sqrt(accuracy.value * (1 - accuracy.value) / 200)
    expected = (accuracy.value - reach, accuracy.value + reach)
    assert (accuracy.low, accuracy.high) == pytest.approx(expected, abs=0.008)


def test_more_lesions_of_the_same_patients_do_not_narrow_an_interval(sample):
    once = estimates(*sample, seed=0)["auc"]
    fourfold = estimates(*(np.repeat(column, 4) for column in sample), seed=0)["auc"]
    assert (fourfold.low, fourfold.high) == pytest.approx((once.low, once.high))


def test_differences_are_paired(sample):
    same = estimates(*sample, seed=0, minus=2 * sample[0])["auc"]
    assert (same.low, same.value, same.high) == (0, 0, 0)
