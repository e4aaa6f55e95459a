import math

import numpy as np
import pytest

from dcenode.models.combiners import SliceLayout, SliceRates, combine
from dcenode.models.decision import Decision
from dcenode.models.methods.registry import COMBINERS

RATES = SliceRates(sensitivity=0.8, specificity=0.6, prior=0.25)
# Two lesions. The first votes M M B, the second B M.
SCORES = np.array([0.6, 0.7, 0.05, 0.4, 0.9])
LAYOUT = SliceLayout.of([np.array([10.0, 20, 70]), np.array([30.0, 10])])


@pytest.mark.parametrize(
    ("combiner", "margins"),
    [
        ("majority", [(2 - 1) / 3, 0]),
        ("weighted", [(0.6 + 0.7 - 0.95) / 2.25, (0.9 - 0.6) / 1.5]),
        ("area", [(30 - 70) / 100, (10 - 30) / 40]),
        # Prior odds 1/3; a malignant vote doubles them, and a benign one divides them by 3.
        ("naive-bayes", [math.log(4 / 9), math.log(2 / 9)]),
        ("max-prob", [-0.9, 0.8]),
        ("biggest", [-0.9, -0.2]),
    ],
)
def test_margins_match_cases_worked_out_on_paper(combiner, margins):
    assert combine(combiner, SCORES, LAYOUT, RATES) == pytest.approx(margins, abs=1e-8)


@pytest.mark.parametrize(("scores", "malignant"), [([0.4, 0.9], True), ([0.1, 0.6], False)])
def test_a_tied_vote_goes_to_the_surer_side(scores, malignant):
    layout = SliceLayout.of([np.ones(2)])
    assert (combine("majority", np.array(scores), layout, RATES)[0] >= 0) == malignant


def test_slice_rates_are_smoothed():
    rates = SliceRates.measure(SCORES, LAYOUT, np.array([True, False]))
    assert rates == SliceRates((2 + 1) / (3 + 2), (1 + 1) / (2 + 2), prior=0.5)


def test_a_selection_renumbers_its_lesions():
    second = LAYOUT.select(np.array([False, True]))
    assert (second.owner.tolist(), second.area.tolist()) == ([0, 0], [30, 10])


def whole_lesions(count):
    return SliceLayout.of([np.ones(1)] * count)


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_calibration_finds_the_sigmoid_that_drew_the_labels(scale):
    random = np.random.default_rng(0)
    scores = random.uniform(size=20_000)
    malignant = random.uniform(size=len(scores)) < 1 / (1 + np.exp(-(3 * (2 * scores - 1) + 1)))
    decision = Decision.fit(
        None, 0.5 + scale * (scores - 0.5), whole_lesions(len(scores)), malignant
    )
    assert (decision.slope * scale, decision.intercept) == pytest.approx((3, 1), abs=0.1)


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("backwards", [False, True])
def test_the_threshold_catches_the_cancers_asked_for(combiner, backwards):
    random = np.random.default_rng(1)
    layout = SliceLayout.of([random.uniform(1, 9, 3) for _ in range(40)])
    malignant = np.arange(40) < 25
    scores = 0.4 * (malignant != backwards)[layout.owner] + random.uniform(0, 0.6, 120)
    decision = Decision.fit(combiner, scores, layout, malignant, sensitivity=0.8)
    probabilities = decision.probabilities(decision.margins(scores, layout))
    cancers = np.sort(probabilities[malignant])
    assert decision.slope > 0
    assert cancers[4] <= decision.threshold <= cancers[5]  # a fifth of 25 + 1 lie below it
