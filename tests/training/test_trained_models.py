"""The card, and tests on other patients. Phantom figures here prove plumbing, never accuracy."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from dcenode.models.crop import bounding_box
from dcenode.models.errors import InputError
from dcenode.models.model_file import load_model
from dcenode.training.cache import Cache
from dcenode.training.cohort import Cohort
from dcenode.training.evaluation.operating import calibration_slope
from dcenode.training.evaluation.trained_model import evaluate_model
from dcenode.training.features import describe_cohort
from dcenode.training.fitting import train_model
from dcenode.training.model_card import cautions
from dcenode.training.phantom.cohort import write_cohort
from dcenode.training.phantom.protocol import TINY


@pytest.fixture(scope="module")
def folder(dcenode, tmp_path_factory):
    """Holds 20 patients, and a model that was trained on the first 14."""
    folder = tmp_path_factory.mktemp("phantom")
    heading, *rows = write_cohort(folder, 20, 0, TINY).read_text().splitlines()
    first = [row for row in rows if row < "PHANTOM-0-0015"]
    (folder / "first.csv").write_text("\n".join([heading, *first]))
    options = "--method", "kinetics", "--sensitivity", "80%", "--out", folder / "model"
    assert "for a sensitivity of 80 %" in dcenode("train", folder / "first.csv", *options).stdout
    return folder


@pytest.fixture(scope="module")
def model(phantom_cohort, quick_method):
    cohort = Cohort(phantom_cohort(42).cases[:40])
    return train_model(describe_cohort(quick_method("size"), cohort, Cache()))


def test_the_card_holds_the_cohort_protocol_results_threshold_and_hash(folder, dcenode):
    text = dcenode("model", "show", folder / "model").stdout
    card = json.loads(dcenode("model", "show", folder / "model", "--json").stdout)
    sha256 = hashlib.sha256((folder / "model").read_bytes()).hexdigest()
    auc = card["trained_on"]["validation"]["auc"]
    assert (card["sha256"], card["trained_on"]["patients"]) == (sha256, 14)
    assert card["threshold"] == load_model(folder / "model").identity.threshold
    for fact in (
        sha256,
        f"{auc['value']:.2f} ({auc['low']:.2f} to {auc['high']:.2f})",
        f"probability {card['threshold']:.3f} up, for a sensitivity of 80 %",
        "360 s",
        "Calibration slope",
        "trained on phantoms",
    ):
        assert fact in text
    assert "PHANTOM-" not in text + json.dumps(card)


def test_a_model_is_tested_only_on_patients_that_it_has_not_seen(folder, dcenode, tmp_path):
    model = "--model", folder / "model", "--out", tmp_path
    done = dcenode("evaluate", folder / "labels.csv", *model)
    record = json.loads((tmp_path / "results.json").read_text())
    assert (record["overlapping_patients"], record["cohort"]["patients"]) == (14, 6)
    assert record["rows"][0]["at_threshold"]["asked_sensitivity"] == 0.8
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert 'alt="Calibration plot"' in page
    for text in (done.stdout, page):
        assert "trained on 14 of the patients given" in text
    refused = dcenode("evaluate", folder / "first.csv", *model, status=1)
    assert "all 14 patients overlap" in refused.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "m", "--cv", "lopo"], "takes no --cv"),
        (["--sensitivity", "1"], "1 is not from 0.5"),
        (["--sensitivity", "nan"], "nan is not from 0.5"),
    ],
)
def test_options_that_cannot_be_met_are_refused(dcenode, tmp_path, options, cause):
    assert cause in dcenode("evaluate", "labels.csv", *options, "--out", tmp_path, status=2).stderr


def test_the_figures_are_those_of_the_served_answers(model, phantom_cohort):
    odd, *rest = phantom_cohort(42).cases[44:]
    odd = replace(odd, lesion=replace(odd.lesion, signal=odd.lesion.signal[::-1]))
    results = evaluate_model(model, Cohort((odd, *rest)))
    row, answers = results.rows[0], [model.predict(case.lesion) for case in rest]
    assert row.probabilities[1:].tolist() == [answer.probability for answer in answers]
    caught = [
        a.label == "malignant" for a, case in zip(answers, rest, strict=True) if case.malignant
    ]
    assert row.metrics["sensitivity"].value == pytest.approx(np.mean(caught))
    assert [out.reason[:9] for out in results.excluded] == ["withheld:"]


def test_one_known_lesion_takes_out_its_patient_under_any_name(model, phantom_cohort):
    cases = phantom_cohort(42).cases
    disguised = replace(cases[0], patient=cases[-1].patient)
    results = evaluate_model(model, Cohort((disguised, *cases[44:])))
    assert results.overlapping_patients == 1
    assert disguised.patient not in {case.patient for case in results.cohort.cases}


def test_a_lesion_is_known_in_another_crop_and_spacing(model, phantom_cohort):
    cases = phantom_cohort(42).cases
    lesion = cases[0].lesion
    box = bounding_box(lesion.mask)
    tight = replace(
        lesion, signal=lesion.signal[:, *box], mask=lesion.mask[box], spacing_mm=(1, 1, 1)
    )
    copy = replace(cases[0], patient="exported again", lesion=tight)
    assert evaluate_model(model, Cohort((copy, *cases[44:]))).overlapping_patients == 1
    with pytest.raises(InputError, match=r"exported again.* is a duplicate of"):
        Cohort((*cases, copy))


def test_a_bad_model_is_refused_before_the_cohort_is_loaded(folder, dcenode, tmp_path):
    sheet = folder / "labels.csv"
    done = dcenode("evaluate", sheet, "--model", sheet, "--out", tmp_path, status=1)
    assert "is no model file" in done.stderr
    assert "Loaded" not in done.stderr


def test_a_test_with_no_answers_says_why(model, phantom_cohort):
    cases = phantom_cohort(42).cases[44:]
    real = tuple(replace(case, lesion=replace(case.lesion, phantom=False)) for case in cases)
    with pytest.raises(InputError, match=r"needs both classes.*trained on phantoms"):
        evaluate_model(model, Cohort(real))


def test_a_cohort_too_small_to_calibrate_is_refused(phantom_cohort, quick_method):
    with pytest.raises(InputError, match=r"too small to calibrate.*benign.*at least 5 patients"):
        train_model(describe_cohort(quick_method("size"), phantom_cohort(6), Cache()))


@pytest.mark.parametrize(("trait", "warned"), [("size", True), ("shape", False)])
def test_training_says_when_size_alone_does_as_well(phantom_cohort, quick_method, trait, warned):
    cohort = phantom_cohort(90, (trait,))
    model = train_model(describe_cohort(quick_method("fusion"), cohort, Cache()))
    assert any("no better than size alone" in line for line in cautions(model)) == warned


@pytest.mark.parametrize("slope", [0.5, 1, 2])
def test_the_slopes_interval_covers_the_truth_19_times_in_20(slope):
    rng, covered = np.random.default_rng(0), []
    patients = np.repeat(np.arange(200), 2)  # each lesion twice over, which adds no knowledge
    for _ in range(200):
        log_odds = rng.normal(0.5, 1.5, 200)
        malignant = rng.random(200) < expit(log_odds)
        found = calibration_slope(expit(log_odds / slope)[patients], malignant[patients], patients)
        covered.append(found.low <= slope <= found.high)
    assert 0.91 <= np.mean(covered) <= 0.99


def test_classes_that_do_not_overlap_have_no_slope():
    probabilities = np.array([0.1, 0.2, 0.8, 0.9])
    assert calibration_slope(probabilities, probabilities > 0.5, np.arange(4)) is None
