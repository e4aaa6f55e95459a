import hashlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from dcenode.models.errors import InputError
from dcenode.models.methods.base import Method
from dcenode.models.methods.registry import COMBINERS, METHODS
from dcenode.models.model_file import load_model, save_model
from dcenode.models.prediction import Prediction, Withheld
from dcenode.training.cache import Cache
from dcenode.training.cohort import Cohort
from dcenode.training.evaluation.experiment import Experiment
from dcenode.training.evaluation.run import evaluate
from dcenode.training.features import describe_cohort
from dcenode.training.fitting import train_model


@pytest.fixture(scope="module")
def cohort(phantom_cohort):
    return phantom_cohort(10)


def trained(method, cohort, combiner="biggest"):
    return train_model(describe_cohort(method, cohort, Cache()), combiner)


@pytest.fixture
def model_path(cohort, quick_method, tmp_path):
    save_model(trained(quick_method("cnn-svm"), cohort), tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    ("name", "combiner"),
    [
        *((name, "weighted") for name in METHODS if name != "cnn-svm"),
        *(("cnn-svm", each) for each in COMBINERS),
    ],
)
def test_a_saved_model_scores_as_the_one_in_memory(
    name, combiner, phantom_cohort, quick_method, tmp_path
):
    model = trained(quick_method(name), phantom_cohort(42), combiner)
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    lesions = [case.lesion for case in phantom_cohort(10).cases]
    answers = [loaded.predict(lesion) for lesion in lesions]
    assert answers == [model.predict(lesion) for lesion in lesions]
    assert len({answer.probability for answer in answers}) > 1
    for answer in answers:
        assert (answer.label == "malignant") == (answer.probability >= loaded.identity.threshold)
    assert loaded.identity.combiner == (combiner if model.method.per_slice else None)


@pytest.mark.parametrize("name", ["fusion", "cnn-svm", "lbp-top", "glasser"])
def test_evaluation_scores_a_patient_as_a_model_trained_without_her_would(
    name, phantom_cohort, quick_method
):
    cohort = phantom_cohort(16)
    method, her = quick_method(name), cohort.cases[0]
    others = Cohort(tuple(case for case in cohort.cases if case.patient != her.patient))
    (row,) = evaluate(cohort, [Experiment(method)]).headline("biggest")
    model = trained(method, others)
    served = model.predict(her.lesion)
    assert model.decision.threshold == pytest.approx(row.thresholds[0], abs=1e-4)
    assert served.probability == pytest.approx(row.probabilities[0], abs=1e-4)


def test_the_file_knows_its_lesions_by_hash_and_no_patient(model_path, cohort):
    model = load_model(model_path)
    assert set(model.trained_on.lesion_hashes) == {case.fingerprint for case in cohort.cases}
    assert model.identity.sha256 == hashlib.sha256(model_path.read_bytes()).hexdigest()
    assert not any(case.patient.encode() in model_path.read_bytes() for case in cohort.cases)


def test_the_file_loads_with_no_network_and_no_cached_weights(model_path, tmp_path):
    code = "from dcenode.models.model_file import *; import sys; load_model(Path(sys.argv[1]))"
    empty = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "TORCH_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code, model_path], env=os.environ | empty)
    assert done.returncode == 0


def test_a_card_is_read_without_the_libraries_that_build_networks(model_path):
    code = (
        "from dcenode.models.model_file import *; import sys;"
        "load_model(Path(sys.argv[1]), ready=False).identity;"
        "sys.exit('timm' in sys.modules or 'torchvision' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, model_path]).returncode == 0


def test_one_phantom_in_training_withholds_the_answer_for_patients(cohort, quick_method):
    real = [replace(case, lesion=replace(case.lesion, phantom=False)) for case in cohort.cases]
    all_real = trained(quick_method("size"), Cohort(tuple(real)))
    one_phantom = trained(quick_method("size"), Cohort((cohort.cases[0], *real[1:])))
    assert isinstance(all_real.predict(real[0].lesion), Prediction)
    assert "trained on phantoms" in one_phantom.predict(real[0].lesion).reason


def test_too_few_phases_are_excluded_in_training_and_withheld_in_serving(cohort, quick_method):
    first = cohort.cases[0]
    short = replace(first.lesion, signal=first.lesion.signal[:2], times_s=None)
    mixed = Cohort((replace(first, lesion=short), *cohort.cases[1:]))
    table = describe_cohort(quick_method("lbp-top"), mixed, Cache())
    (excluded,) = table.excluded
    assert (excluded.patient, excluded.reason) == (
        first.patient,
        "lbp-top needs 3 phases, and there are 2",
    )
    assert train_model(table).predict(short) == Withheld(excluded.reason)


def test_one_class_cannot_be_trained_on(cohort, quick_method):
    malignant = Cohort(tuple(case for case in cohort.cases if case.malignant))
    with pytest.raises(InputError, match="benign lesions from at least 5 patients"):
        trained(quick_method("size"), malignant)


def with_card(path, **changes):
    with safe_open(path, framework="numpy") as file:
        card = json.loads(file.metadata()["dcenode"])
    save_file(load_file(path), path.with_suffix(".new"), {"dcenode": json.dumps(card | changes)})
    path.with_suffix(".new").replace(path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_text("patient,label\n"), "is no model file"),
        (lambda path: save_file({"w": np.ones(2)}, path), "no model file from `dcenode train`"),
        (lambda path: path.write_bytes(path.read_bytes()[:-8] + b"spoiled!"), "checksum"),
        (lambda path: with_card(path, method="size"), "checksum"),
        (lambda path: with_card(path, format=2), "newer format 2.*upgrade"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(model_path, spoil, cause):
    spoil(model_path)
    with pytest.raises(InputError, match=cause):
        load_model(model_path)


@dataclass(frozen=True)
class Brightness(Method):
    name = "brightness"
    phase: int = 1

    def describe(self, lesion):
        return np.array([[lesion.signal[self.phase][lesion.mask].mean()]])

    def fit(self, rows, malignant, seed):
        return {"middle": (rows[malignant].mean(0) + rows[~malignant].mean(0)) / 2}

    def scorer(self, state):
        return lambda rows: rows[:, 0] / (rows[:, 0] + state["middle"])


def test_a_users_own_method_is_evaluated_saved_and_loaded(phantom_cohort, tmp_path):
    cohort = phantom_cohort(42)
    assert evaluate(cohort, [Experiment(Brightness())]).rows[0].auc > 0.6
    model, lesion = trained(Brightness(phase=2), cohort), cohort.cases[0].lesion
    save_model(model, tmp_path / "model")
    assert load_model(tmp_path / "model", [Brightness]).predict(lesion) == model.predict(lesion)
    with pytest.raises(InputError, match="there is no method 'brightness'"):
        load_model(tmp_path / "model")
    with pytest.raises(InputError, match=r"version 1 of brightness.*train it again"):
        load_model(tmp_path / "model", [type("Newer", (Brightness,), {"version": 2})])


def test_an_installed_package_can_declare_a_method(cohort, tmp_path, monkeypatch):
    info = tmp_path / "mine-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        f"[dcenode.methods]\nbrightness = {__name__}:Brightness\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    save_model(trained(Brightness(), cohort), tmp_path / "model")
    assert load_model(tmp_path / "model").identity.method == "brightness"
