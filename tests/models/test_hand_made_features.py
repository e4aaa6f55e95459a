import itertools
import math

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from dcenode.models.lesion import Lesion
from dcenode.models.methods import heads, svm
from dcenode.models.methods.base import UnscorableError, balanced_weights
from dcenode.models.methods.baselines import CurveFeatures
from dcenode.models.methods.fusco import Fusco
from dcenode.models.methods.glasser import Glasser
from dcenode.models.methods.lbp_top import LbpTop, lbp_codes


def block(*curves, **facts):
    """One slice of 4 x 8 voxels of 1 x 2 mm, shared out evenly among the curves."""
    columns = np.repeat(np.array(curves, np.float32).T, 8 // len(curves), axis=1)
    signal = np.tile(columns[:, None, None, :], (1, 1, 4, 1))
    return Lesion(signal, np.ones((1, 4, 8), bool), (3, 1, 2), **facts)


def test_lbp_codes_of_a_case_worked_out_on_paper():
    frames = np.array([np.zeros((3, 3)), [[6, 1, 1], [1, 5, 5], [1, 9, 1]], np.full((3, 3), 9)])
    centre = np.pad([[True]], 1)
    # XY: top left, right and bottom. XT: right, and all of the next frame. YT: the same.
    assert lbp_codes(frames, centre).tolist() == [
        [1 + 8 + 32],
        [8 + 16 + 32 + 64],
        [8 + 16 + 32 + 64],
    ]


def test_lbp_codes_match_plain_loops():
    random = np.random.default_rng(0)
    frames, mask = random.integers(0, 4, (5, 4, 6)), random.uniform(size=(4, 6)) < 0.6
    ring = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    expected = []
    for t, (y, x) in itertools.product(range(1, 4), np.argwhere(mask)):
        codes = [0, 0, 0]
        for bit, (a, b) in enumerate(ring):
            for plane, (u, v, w) in enumerate(
                [(t, y + a, x + b), (t + a, y, x + b), (t + a, y + b, x)]
            ):
                neighbour = frames[u, min(max(v, 0), 3), min(max(w, 0), 5)]
                codes[plane] += 2**bit * (neighbour >= frames[t, y, x])
        expected.append(codes)
    assert lbp_codes(frames, mask).T.tolist() == expected


def test_lbp_top_gives_one_normalised_histogram_a_plane():
    histograms = LbpTop().describe(block([1, 2, 3])).reshape(3, 256)
    # Flat in space and rising in time: only the earlier frame's three bits stay unset.
    assert np.argwhere(histograms == 1).tolist() == [[0, 255], [1, 248], [2, 248]]


@pytest.mark.parametrize("method", [LbpTop(), Fusco(), Glasser(), CurveFeatures()])
def test_two_phases_are_too_few(method):
    with pytest.raises(UnscorableError, match="phase"):
        method.describe(block([100, 200]))


@pytest.mark.parametrize("method", [Fusco(), Glasser(), CurveFeatures()])
def test_ratios_need_a_signal_before_contrast(method):
    with pytest.raises(UnscorableError, match="no signal"):
        method.describe(block([0, 200, 100]))


def test_fusco_features_of_a_rectangle():
    perimeter_mm = 2 * 3 + 2 * 14 + 4 * math.hypot(0.5, 1)  # the contour cuts the corners
    shape = [64, perimeter_mm, 4 * math.pi * 64 / perimeter_mm**2, math.sqrt(1 - (4 / 16) ** 2)]
    assert Fusco().describe(block([100, 300, 250, 200]))[0] == pytest.approx([100, -1, 300, *shape])


def test_glasser_reads_the_cluster_that_washes_out():
    lesion = block([100, 160, 200, 240], [100, 300, 270, 210], age_years=51)
    medium_persistent_and_fast_washout = [0, 0, 0, 0.5, 0, 0, 0, 0, 0.5]
    region = [200, -30, 2, 0, (2 + 2 * 1.7 + 1.1) / 4]
    assert Glasser().describe(lesion)[0] == pytest.approx(
        [*region, *medium_persistent_and_fast_washout, 192, 51]
    )


@pytest.fixture
def sample():
    random = np.random.default_rng(0)
    rows = random.normal(size=(90, 5))
    return rows, rows[:, 0] + rows[:, 1] ** 2 + random.normal(size=90) > 0.5


def test_a_forest_as_arrays_scores_as_scikit_learn(sample):
    rows, malignant = sample
    forest = RandomForestClassifier(10, random_state=0).fit(rows[:60], malignant[:60])
    scores = heads.tree_scores(heads.tree_arrays(forest.estimators_), rows)
    assert scores == pytest.approx(forest.predict_proba(rows)[:, 1])


def test_bayes_as_arrays_scores_as_scikit_learn(sample):
    expected = GaussianNB(priors=[0.5, 0.5]).fit(*sample).predict_proba(sample[0])[:, 1]
    scores = heads.bayes_scores(heads.fit_bayes(*sample), sample[0])
    assert scores == pytest.approx(expected, abs=1e-4)


def test_logistic_as_arrays_scores_as_scikit_learn(sample):
    rows, malignant = sample
    head = LogisticRegression(class_weight="balanced", tol=1e-8).fit(scale(rows), malignant)
    scores = heads.logistic_scores(heads.fit_logistic(rows, malignant, c=1), rows)
    assert scores == pytest.approx(head.predict_proba(scale(rows))[:, 1], abs=1e-3)


def test_a_shared_kernel_scores_as_an_svm_refitted_from_the_features(sample):
    rows, malignant = sample
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    train, test = np.arange(20, 90), np.arange(20)
    machine = SVC(kernel="poly", degree=3, gamma=1, coef0=1, C=1, class_weight="balanced")
    margins = machine.fit(unit[train], malignant[train]).decision_function(unit[test])
    scores = svm.SharedKernel(svm.kernel(rows, rows, 3), c=1)(train, malignant[train], test, 0)
    assert np.log(scores / (1 - scores)) == pytest.approx(margins, abs=5e-3)


def test_balanced_weights_give_each_class_half():
    assert balanced_weights(np.array([True, False, False, False])) == pytest.approx(
        [2, *[2 / 3] * 3]
    )
