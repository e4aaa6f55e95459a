"""What `evaluate` and `train` give the user. Phantom figures here prove plumbing only."""

import csv
import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from sklearn.metrics import roc_auc_score

from dcenode.models.card import Estimate
from dcenode.models.methods.registry import COMBINERS, FUSION_BACKBONE, METHODS
from dcenode.models.model_file import load_model
from dcenode.models.prediction import Prediction
from dcenode.node.dicom.nifti import load_nifti
from dcenode.training.cohort import Cohort, Exclusion
from dcenode.training.evaluation.experiment import Experiment
from dcenode.training.evaluation.output import write_outputs
from dcenode.training.evaluation.results import Difference
from dcenode.training.evaluation.run import evaluate
from dcenode.training.evaluation.summary import Finding, summarise, with_interval
from dcenode.training.evaluation.terminal import print_summary
from dcenode.training.phantom.cohort import write_cohort
from dcenode.training.phantom.protocol import TINY


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("phantom"), 10, 0, TINY)


@pytest.fixture(scope="module")
def paper_run(sheet, dcenode, tmp_path_factory):
    out = tmp_path_factory.mktemp("paper")
    options = (
        "--paper --backbone test_resnet.r160_in1k --input-px 32 --epochs 2 "
        "--network-cv patient-kfold --folds 3 --jobs 1"
    )
    done = dcenode("evaluate", sheet, *options.split(), "--out", out)
    return done, out, json.loads((out / "results.json").read_text())


def read_predictions(folder):
    with (folder / "predictions.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_paper_run_holds_every_method_combiner_and_figure(paper_run):
    done, out, record = paper_run
    rows = record["rows"]
    assert {row["method"] for row in rows} == set(METHODS) - {"fusion"}
    for method in ("cnn-svm", "cnn-finetune", "cnn-scratch", "lbp-top"):
        assert {row["combiner"] for row in rows if row["method"] == method} == set(COMBINERS)
    assert {(row["cv"], row["leaky"]) for row in rows if row["method"] == "cnn-svm"} == {
        ("lopo", False),
        ("patient-kfold", False),
        ("slice-kfold", True),
    }
    assert [len(curve["losses"]) for curve in record["loss_curves"]] == [2] * 4
    assert (len(record["findings"]), len(record["differences"])) == (7, 8 * 7 / 2)
    assert "Estimated time" in done.stderr
    for text in (done.stdout, (out / "report.html").read_text(encoding="utf-8")):
        assert text.count("patient 3-fold, 2 of 75 epochs, 32 px") >= len(COMBINERS)
        assert "slice 10-fold, LEAKY" in text
        assert "say nothing about accuracy on patients" in text
    for table in re.split(r"Table \d\.", done.stdout)[1:]:
        assert "size " in table
        assert "kinetics " in table


def test_every_row_follows_from_the_predictions(paper_run):
    _, out, record = paper_run
    predictions = read_predictions(out)
    for row in record["rows"]:
        key = (row["method"], row["combiner"] or "", row["cv"])
        own = [one for one in predictions if (one["method"], one["combiner"], one["cv"]) == key]
        malignant = [one["label"] == "malignant" for one in own]
        right = sum(one["label"] == one["prediction"] for one in own)
        assert len(own) == 16
        assert row["auc"] == pytest.approx(
            roc_auc_score(malignant, [float(one["score"]) for one in own])
        )
        assert row["accuracy"] == pytest.approx(right / 16)
        assert all(bool(one["probability"]) != row["leaky"] for one in own)


def test_the_report_needs_no_other_file(paper_run):
    page = (paper_run[1] / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="([^"]{5})', page)
    assert len(sources) > 2
    assert set(sources) == {"data:"}


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(0.01, 0.2, "holds"), (0, 0.2, "not shown"), (-0.2, -0.01, "reversed")],
)
def test_a_finding_needs_its_whole_interval(low, high, verdict):
    difference = Difference(None, None, {"auc": Estimate((low + high) / 2, low, high)})
    assert Finding("claim", difference).verdict == verdict


def test_a_narrow_terminal_breaks_no_figure(phantom_cohort, quick_method, monkeypatch, capsys):
    results = evaluate(phantom_cohort(10), [Experiment(quick_method("lbp-top"), "slice-kfold")])
    for name, value in {"TTY_COMPATIBLE": "1", "COLUMNS": "80", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    print_summary(summarise(results, "biggest", paper=False))
    shown = capsys.readouterr().out
    assert "lbp-top (slice 10-fold, LEAKY): n 16" in shown
    assert all(with_interval(row.metrics["auc"]) in shown for row in results.rows)


def test_users_text_stays_text(phantom_cohort, quick_method, tmp_path):
    cases = [
        replace(case, patient=f"=SUM(A1)<script>{case.patient}", name="@<script>")
        for case in phantom_cohort(10).cases
    ]
    cohort = Cohort(tuple(cases), (Exclusion("<script>", "<script>", "why <script>"),))
    results = evaluate(cohort, [Experiment(quick_method("size"))])
    write_outputs(summarise(results, "biggest", paper=False), tmp_path, "<script>")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "=SUM(A1)&lt;script&gt;" in page
    assert "why &lt;script&gt;" in page
    assert {(one["patient"][:2], one["lesion"][:2]) for one in read_predictions(tmp_path)} == {
        ("'=", "'@")
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "absent.csv", "--out", "model"], "absent.csv is missing"),
        (["train", "absent.csv", "--out", "absent.csv"], "--out is the label sheet"),
        (["train", "absent.csv", "--out", "file/model"], "cannot write in file"),
        (["evaluate", "absent.csv", "--method", "svm", "--out", "o"], "there is no method 'svm'"),
        (["evaluate", "file", "--labels-from-roi", "--out", "o"], "one folder of DICOM studies"),
    ],
)
def test_mistakes_give_one_line(dcenode, tmp_path, arguments, cause):
    (tmp_path / "file").touch()
    (line,) = dcenode(*arguments, status=1, cwd=tmp_path).stderr.splitlines()
    assert cause in line


def test_the_commands_import_nothing_heavy_before_they_run():
    code = (
        "import sys, dcenode.training.cli.train, dcenode.training.cli.evaluate;"
        "import dcenode.training.cli.model;"
        "print(*{'numpy', 'torch', 'pydicom'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_fusion_and_the_papers_recipe_on_real_patients(real_data, dcenode, tmp_path):
    folder = real_data("breastdm")
    shared = (folder / "labels.csv", "--cache", tmp_path / "cache")
    methods = "--method", "fusion", "--method", "cnn-svm"
    dcenode("evaluate", *shared, *methods, "--jobs", 1, "--out", tmp_path)
    record = json.loads((tmp_path / "results.json").read_text())
    auc = {(row["method"], row["combiner"]): row["auc"] for row in record["rows"]}
    # An independent implementation measured 0.79, 0.82 and 0.79.
    assert auc["cnn-svm", "biggest"] == pytest.approx(0.79, abs=0.04)
    assert auc["cnn-svm", "area"] == pytest.approx(0.82, abs=0.04)
    assert auc["size", None] == pytest.approx(0.79, abs=0.01)

    fusion, operating = record["rows"][0], record["rows"][0]["at_threshold"]
    assert auc["fusion", None] >= 0.90
    gains = [pair for pair in record["differences"] if pair["first"]["method"] == "fusion"]
    assert [pair["auc_ci"][0] > 0 for pair in gains] == [True] * 3
    assert fusion["sensitivity"] == operating["sensitivity"] == pytest.approx(0.95, abs=0.05)
    assert fusion["specificity"] >= 0.40
    assert operating["calibration_slope_ci"][0] < 1 < operating["calibration_slope_ci"][1]
    assert operating["withheld_share"] <= 0.03

    dcenode("train", *shared, "--out", tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert (model.identity.method, model.identity.backbone) == ("fusion", FUSION_BACKBONE)
    lesion = load_nifti(folder / "P002/dce.nii.gz", folder / "P002/mask.nii.gz")
    assert isinstance(model.predict(lesion), Prediction)
