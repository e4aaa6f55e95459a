import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

from dcenode.models.combiners import SliceLayout
from dcenode.models.decision import Decision, cancers_needed
from dcenode.models.methods.base import balanced_weights
from dcenode.models.methods.stacking import fit_ridge, fit_stack, ridge_scores


@pytest.mark.parametrize("width", [50, 4])
def test_the_closed_form_equals_fitting_again_without_each_patient(width):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30, width))
    malignant, patients = rng.random(30) < 0.7, rng.choice(18, 30)
    head, held_out = fit_ridge(rows, malignant, patients, penalty=5)
    standard = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    features = np.column_stack([standard / np.sqrt(width), np.full(30, 10)])
    targets, weights = 2.0 * malignant - 1, balanced_weights(malignant)

    def fitted_on(some):
        return KernelRidge(alpha=5).fit(features[some], targets[some], weights[some])

    np.testing.assert_allclose(ridge_scores(head, rows), fitted_on(patients >= 0).predict(features))
    for patient in set(patients):
        hers = patients == patient
        np.testing.assert_allclose(held_out[hers], fitted_on(~hers).predict(features[hers]))


def test_a_branch_that_only_recognises_the_patient_gets_little_weight():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(60), 3)
    malignant = patients % 2 == 0
    telling = rng.normal(size=(180, 2)) + 1.2 * malignant[:, None]
    branches = [telling, rng.normal(size=(60, 300))[patients]]
    assert fit_stack(branches, malignant, patients, penalty=5)[1][1] < 0.2
    assert fit_stack(branches, malignant, np.arange(180), penalty=5)[1][1] > 0.6


@pytest.mark.parametrize("sensitivity", [0.8, 0.95])
def test_new_cancers_are_caught_as_often_as_was_asked(sensitivity):
    rng, caught = np.random.default_rng(0), []
    malignant, layout = np.arange(80) < 50, SliceLayout.of([np.ones(1)] * 80)
    for _ in range(300):
        scores = np.where(malignant, rng.beta(4, 2, 80), rng.beta(2, 4, 80))
        decision = Decision.fit(None, scores, layout, malignant, sensitivity)
        new = decision.probabilities(2 * rng.beta(4, 2, 500) - 1)
        caught.append((new >= decision.threshold).mean())
    assert np.mean(caught) == pytest.approx(sensitivity, abs=0.008)


def test_a_higher_sensitivity_takes_more_cancers():
    assert [cancers_needed(share) for share in (0.8, 0.9, 0.95, 0.99)] == [4, 9, 19, 99]
