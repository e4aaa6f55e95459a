"""The I-SPY study from storescu to dsrdump."""

import re
import subprocess
from pathlib import Path

import pytest
from pydicom import dcmread

SETTLE_S = 3


def whole_study(study):
    return [[study]]


def segs_first(study):
    segs = sorted(study.glob("series-32*"))
    return [segs, sorted(set(study.iterdir()) - set(segs))]


def one_association_a_phase(study):
    dynamic = sorted(
        (study / "series-3").iterdir(),
        key=lambda file: dcmread(file, stop_before_pixels=True).InstanceNumber,
    )
    rest = sorted(set(study.iterdir()) - {study / "series-3"})
    return [rest, dynamic[:60], dynamic[60:120], dynamic[120:]]


@pytest.mark.parametrize("transfers", [whole_study, segs_first, one_association_a_phase])
def test_the_tumour_is_reported_once(lab, real_data, tool, transfers):
    study, pacs = real_data("ispy1-1002"), lab.pacs().start()
    node = lab.serve("--destination", pacs.name, "--settle", SETTLE_S)
    for files in transfers(study):
        node.send(*files)
    job = node.job_when("done")

    assert job["instances"] == sum(file.is_file() for file in study.rglob("*"))
    (lesion,) = job["results"][-1]["findings"]["lesions"]
    assert lesion["mean_signal"] == pytest.approx([65.2, 147.1, 137.7], abs=0.1)
    report, key_image = pacs.files()
    assert dcmread(key_image).PhotometricInterpretation == "RGB"
    source = dcmread(next((study / "series-3").iterdir()))
    assert dcmread(report).StudyInstanceUID == source.StudyInstanceUID
    dump = subprocess.run([tool("dsrdump"), report], capture_output=True, text=True, check=True)
    assert dump.stdout.count('"Measurement Group"') == 1
    assert "right breast" in dump.stdout.lower()
    ((value, unit),) = re.findall(r'"Volume"\)="([\d.]+)" \((\w+),', dump.stdout)
    assert float(value) / {"mm3": 1000, "cm3": 1, "ml": 1}[unit] == pytest.approx(5.3, abs=0.05)
    assert source.PatientID not in node.log and str(source.PatientName) not in node.log


def test_a_model_trained_on_real_lesions_adds_a_probability(lab, real_data, dcenode, tool):
    """Checks the path only: these few patients were scanned in another way."""
    cohort, sheet, model = real_data("breastdm"), lab.new_path("labels"), lab.new_path("model")
    sheet = sheet.with_suffix(".csv")
    heading, *rows = (cohort / "labels.csv").read_text().splitlines()
    few = [row for label in ("benign", "malignant") for row in [r for r in rows if label in r][:5]]
    sheet.write_text("\n".join([heading, *few]).replace(",P", f",{cohort}/P"))
    dcenode("train", sheet, "--method", "cnn-svm", "--backbone", "resnet18", "--out", model)

    study, pacs = real_data("ispy1-1002"), lab.pacs().start()
    node = lab.serve("--destination", pacs.name, "--settle", 0, "--model", model)
    node.send(study / "series-3", study / "series-32100")
    (lesion,) = node.job_when("done")["results"][0]["findings"]["lesions"]
    dump = subprocess.check_output([tool("dsrdump"), pacs.files()[0]], text=True)
    (percent,) = re.findall(r'"Probability of cancer"\)="([\d.]+)"', dump)
    assert 0 < float(percent) < 100
    assert float(percent) == pytest.approx(100 * lesion["probability"], abs=0.1)


def test_a_study_with_only_a_tissue_mask_waits_for_a_lesion(lab, real_data):
    node = lab.serve("--settle", 0)
    node.send(*filter(Path.is_dir, real_data("nact-06").iterdir()))
    assert node.job_when("waiting", reason="(?i)no lesion ROI")["results"] == []
