"""When a model gives no answer. Phantom figures here prove plumbing, never accuracy."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from dcenode.models.methods.registry import METHODS
from dcenode.models.prediction import Prediction, Withheld
from dcenode.training.cache import Cache
from dcenode.training.cohort import Cohort
from dcenode.training.evaluation.experiment import Experiment
from dcenode.training.evaluation.run import evaluate
from dcenode.training.features import describe_cohort
from dcenode.training.fitting import train_model
from dcenode.training.phantom.cohort import make_cohort
from dcenode.training.phantom.protocol import TINY


@pytest.fixture(scope="module")
def model_of(phantom_cohort, quick_method):
    return cache(
        lambda name: train_model(describe_cohort(quick_method(name), phantom_cohort(42), Cache()))
    )


@pytest.fixture(scope="module")
def new_lesions():
    return [lesion for patient in make_cohort(5, 9, TINY) for lesion in patient.crops()]


def noise(lesion, rng):
    return rng.uniform(0, 1000, lesion.signal.shape)


def enhancing_noise(lesion, rng):
    curve = lesion.signal[:, lesion.mask].mean(axis=1)
    return curve[:, None, None, None] * rng.uniform(0.5, 1.5, lesion.mask.shape)


def air(lesion, rng):
    return np.abs(rng.normal(0, 12, lesion.signal.shape)).round()


def blank(lesion, rng):
    return np.zeros_like(lesion.signal)


def reversed_phases(lesion, rng):
    return lesion.signal[::-1]


@pytest.mark.parametrize("name", METHODS)
def test_every_method_withholds_on_what_is_no_lesion(name, model_of, new_lesions):
    model, rng = model_of(name), np.random.default_rng(0)
    for lesion in new_lesions:
        assert isinstance(model.predict(lesion), Prediction)
        for spoil in (noise, enhancing_noise, air, blank, reversed_phases):
            spoiled = replace(lesion, signal=spoil(lesion, rng).astype(np.float32))
            assert isinstance(model.predict(spoiled), Withheld), spoil.__name__


def test_the_reason_names_the_value_and_the_limits(model_of, new_lesions):
    fine = replace(new_lesions[0], spacing_mm=(16.0, 1.0, 1.0))
    assert model_of("size").predict(fine).reason == (
        "the lesion is unlike those that the model was trained on: "
        "its slice spacing is 16 mm, and the model takes 1.6 to 10 mm"
    )


def test_a_dynamic_cut_short_is_withheld_where_the_model_needs_more(
    model_of, new_lesions, phantom_cohort, quick_method
):
    def short(lesion):
        return replace(lesion, times_s=(0, 20, 40, 60))

    lesion = short(new_lesions[0])
    assert "only 20 s apart" in model_of("fusion").predict(lesion).reason
    assert isinstance(model_of("size").predict(lesion), Prediction)
    cases = tuple(replace(case, lesion=short(case.lesion)) for case in phantom_cohort(42).cases)
    used_to_it = train_model(describe_cohort(quick_method("kinetics"), Cohort(cases), Cache()))
    assert isinstance(used_to_it.predict(lesion), Prediction)


def test_fusion_withholds_on_two_phases(model_of, new_lesions):
    lesion = replace(new_lesions[0], signal=new_lesions[0].signal[:2], times_s=None)
    assert "only one post-contrast phase" in model_of("fusion").predict(lesion).reason


def test_few_held_out_lesions_are_withheld_but_an_odd_one_is(phantom_cohort, quick_method):
    first, *rest = phantom_cohort(42).cases
    odd = replace(first, lesion=replace(first.lesion, signal=first.lesion.signal[::-1]))
    usual, with_odd = (
        evaluate(Cohort((case, *rest)), [Experiment(quick_method("fusion"))]).rows[0]
        for case in (first, odd)
    )
    assert usual.operating.withheld_share <= 0.03
    assert (usual.withheld[0], with_odd.withheld[0]) == (False, True)


@pytest.mark.parametrize(
    ("order", "reason"),
    [
        ([1, 1, 2, 3], "the early phase is a copy of the pre-contrast one"),
        ([0, 1, 2, 0], "the late phase is a copy of the pre-contrast one"),
        ([0, 1, 1, 1], "the late phase is a copy of the early one"),
    ],
)
def test_a_copied_phase_is_withheld_however_wide_the_limits(model_of, new_lesions, order, reason):
    model, lesion = model_of("kinetics"), new_lesions[0]
    wide = replace(model, guard=replace(model.guard, limits={}))
    assert wide.predict(replace(lesion, signal=lesion.signal[order])) == Withheld(reason)


def test_far_fewer_phases_than_in_training_need_their_times(
    phantom_cohort, quick_method, new_lesions
):
    def untimed(lesion, order):
        return replace(lesion, signal=lesion.signal[order], times_s=None)

    nine = [0, 1, 1, 2, 2, 2, 3, 3, 3]
    cohort = Cohort(
        tuple(replace(c, lesion=untimed(c.lesion, nine)) for c in phantom_cohort(42).cases)
    )
    kinetics, size = (
        train_model(describe_cohort(quick_method(name), cohort, Cache()))
        for name in ("kinetics", "size")
    )
    timed = new_lesions[0]
    four, five = untimed(timed, [0, 1, 2, 3]), untimed(timed, [0, 1, 2, 2, 3])
    assert kinetics.predict(four).reason == (
        "the model reads the signal curve, and 4 phases with no times may be a dynamic cut short: "
        "it needs their times, or 5 phases"
    )
    for answer in (kinetics.predict(timed), kinetics.predict(five), size.predict(four)):
        assert isinstance(answer, Prediction)
