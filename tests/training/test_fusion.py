"""`fusion` with its real backbone. Phantom figures here prove plumbing, never accuracy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from dcenode.models.kinetics import measure_kinetics
from dcenode.models.methods.fusion import split_branches
from dcenode.models.methods.registry import DEFAULT_METHOD, NetworkOptions, build_method
from dcenode.models.methods.stacking import fit_ridge, ridge_scores
from dcenode.models.motion import correct_motion
from dcenode.training.cache import Cache
from dcenode.training.evaluation.experiment import plan
from dcenode.training.features import describe_cohort
from dcenode.training.fitting import train_model
from dcenode.training.folds import each_fold, held_out_scores
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import TINY


@pytest.fixture(scope="module")
def fusion():
    return build_method(DEFAULT_METHOD, NetworkOptions())


@pytest.fixture(scope="module")
def model(fusion, phantom_cohort):
    return train_model(describe_cohort(fusion, phantom_cohort(42), Cache()))


@pytest.fixture(scope="module")
def lesion():
    return make_patient(7).crops()[0]


@pytest.mark.parametrize("trait", ["kinetics", "shape"])
def test_weak_branches_do_not_drag_down_the_strong_one(fusion, phantom_cohort, trait):
    table = describe_cohort(fusion, phantom_cohort(42, (trait,)), Cache())
    labels, folds = table.malignant, each_fold(table.patients)
    aucs = {}
    for name, rows in split_branches(table.rows).items():
        scores = np.empty(len(rows))
        for test in folds:
            head, _ = fit_ridge(rows[~test], labels[~test], table.patients[~test], fusion.penalty)
            scores[test] = ridge_scores(head, rows[test])
        aucs[name] = roc_auc_score(labels, scores)
    fused = roc_auc_score(
        labels, held_out_scores(table.fitter, np.arange(len(labels)), labels, folds, 0)
    )
    print(f"{trait}: fusion {fused:.3f};", *(f"{name} {auc:.3f}" for name, auc in aucs.items()))
    assert fused >= max(aucs.values()) - 0.03
    assert aucs[trait.capitalize()] > min(aucs.values()) + 0.15


@pytest.mark.parametrize("factor", [1e-4, 0.37, 1000])
def test_scaling_all_intensities_changes_nothing(model, lesion, factor):
    scaled = replace(lesion, signal=lesion.signal * np.float32(factor))
    expected = model.predict(lesion).probability
    assert model.predict(scaled).probability == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("phases", [3, 6, 10])
def test_one_model_serves_protocols_of_other_lengths(model, phases):
    times_s = (0, *np.linspace(120, 480, phases - 1))
    for seed in range(3):
        own, other = (
            model.predict(make_patient(seed, protocol, noise=4).crops()[0]).probability
            for protocol in (TINY, replace(TINY, times_s=times_s))
        )
        assert other == pytest.approx(own, abs=0.15)


def test_phases_that_time_does_not_choose_are_not_read(model, lesion):
    skipped = replace(lesion, signal=lesion.signal[[0, 1, 3]], times_s=(0, 120, 480))
    assert model.predict(skipped) == model.predict(lesion)


@pytest.mark.parametrize("shift", [(3, 0, 0), (-3, 0, 0), (0, 3, 0), (0, 0, -3), (1, 2, 2)])
@pytest.mark.parametrize("first_moved", [1, 3])
def test_a_moved_patient_keeps_her_curve_type_and_probability(model, shift, first_moved):
    patient = make_patient(10 + first_moved + sum(shift), labels=("malignant", "benign"))
    moved = patient.moved([(0, 0, 0)] * first_moved + [shift] * (4 - first_moved))
    for still, shaken in zip(patient.crops(), moved.crops(), strict=True):
        motion = correct_motion(shaken)
        assert motion.untrusted is None  # or the report would give no curve type
        assert measure_kinetics(motion.lesion).curve_type == measure_kinetics(still).curve_type
        expected = model.predict(still).probability
        assert model.predict(shaken).probability == pytest.approx(expected, abs=0.05)


def test_the_reasons_add_up_to_the_answer(model, lesion):
    answer = model.predict(lesion)
    assert set(answer.contributions) == {"Appearance", "Kinetics", "Shape", "Texture"}
    log_odds = model.decision.intercept + sum(answer.contributions.values())
    assert log_odds == pytest.approx(logit(answer.probability))
    assert list(answer.slice_scores) == np.flatnonzero(lesion.mask.any(axis=(1, 2))).tolist()
    assert 0 < min(answer.slice_scores.values()) < max(answer.slice_scores.values()) < 1


def test_a_lesion_of_one_voxel_can_be_described(fusion, lesion):
    mask = np.zeros_like(lesion.mask)
    mask[tuple(np.argwhere(lesion.mask)[lesion.voxels // 2])] = True
    assert np.isfinite(fusion.describe(replace(lesion, mask=mask))).all()


def test_beside_a_network_of_the_paper_it_keeps_its_own_backbone(fusion):
    options = NetworkOptions("test_resnet.r160_in1k")
    alone, beside = (
        [run.method.backbone_name for run in plan(names, options, "lopo", "lopo", 10)[:2]]
        for names in (["fusion"], ["fusion", "cnn-svm"])
    )
    assert (alone, beside) == ([options.backbone, None], [fusion.backbone_name, options.backbone])
