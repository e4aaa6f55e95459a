import csv
from collections import Counter

import numpy as np
import pydicom
import pytest
from sklearn.metrics import roc_auc_score

from dcenode.node.dicom.attributes import seconds
from dcenode.training.cli.phantom import phantom
from dcenode.training.phantom import cohort
from dcenode.training.phantom.cohort import cohort_labels, make_cohort, write_cohort
from dcenode.training.phantom.lesion_spec import TRAITS
from dcenode.training.phantom.protocol import PROTOCOLS, TINY


def aucs(differ_in):
    labels, traits = [], []
    for patient in make_cohort(120, 0, TINY, differ_in):
        for truth, lesion in zip(patient.lesions, patient.crops(), strict=True):
            pre, early, _, late = lesion.signal[:, lesion.mask]
            rise = early - pre
            labels.append(truth.label == "malignant")
            traits.append((lesion.voxels, early.mean() / late.mean(), rise.std() / rise.mean()))
    return [roc_auc_score(labels, trait) for trait in np.transpose(traits)]


def test_the_default_cohort_has_the_papers_lesions():
    for seed in range(5):
        labels = cohort_labels(42, seed)
        assert len(labels) == 42
        assert all(labels)
        counts = Counter(label for lesions in labels for label in lesions)
        assert counts == {"malignant": 42, "benign": 25}


def test_the_classes_differ_but_overlap():
    assert all(0.6 < auc < 0.92 for auc in aucs(TRAITS))


def test_the_classes_can_differ_in_one_trait_alone():
    size, kinetics, _ = aucs(["kinetics"])
    assert 0.38 < size < 0.62
    assert kinetics > 0.72


def test_worker_processes_write_the_same_bytes(tmp_path, monkeypatch):
    def written(name):
        counted = []
        folder = write_cohort(tmp_path / name, 3, 0, TINY, on_patient=counted.append).parent
        assert counted == [1, 2, 3]
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}

    alone = written("alone")
    monkeypatch.setattr(cohort, "_processes", lambda *_: 2)
    assert len(alone) == 3 * 65 + 1
    assert written("shared") == alone


def test_the_command_writes_the_papers_protocol_by_default(dcenode, tmp_path):
    dcenode("phantom", tmp_path, "--patients", 1)
    paths = sorted(tmp_path.glob("*/series-*/*.dcm"))
    assert len(paths) == 800
    images = [pydicom.dcmread(path) for path in paths[::80]]
    first = images[0]
    assert (first.Columns, first.Rows, first.NumberOfTemporalPositions) == (256, 128, 10)
    assert first.ImageOrientationPatient == [1, 0, 0, 0, 0, -1]
    assert first.PixelSpacing[1] * first.Columns == pytest.approx(370)
    times_s = sorted(seconds("", image.AcquisitionTime) for image in images)
    assert [time - times_s[0] for time in times_s] == list(range(0, 560, 56))
    assert first.ManufacturerModelName == "dcenode phantom"


def test_the_sheet_names_each_roi_without_giving_its_label_away(dcenode, tmp_path):
    options = ["--size", "tiny", "--roi-format", "rtstruct", "--transfer-syntax", "implicit"]
    done = dcenode("phantom", tmp_path, "--patients", 3, "--layout", "ge", *options)
    assert "Patient 3 of 3" in done.stderr
    with (tmp_path / "labels.csv").open() as sheet:
        rows = list(csv.DictReader(sheet))
    assert list(rows[0]) == ["patient", "roi", "label", "age"]
    written = []
    for path in tmp_path.glob("*/roi-*.dcm"):
        assert not any(word in path.read_bytes().lower() for word in (b"benign", b"malig"))
        rois = pydicom.dcmread(path)
        assert rois.file_meta.TransferSyntaxUID.is_implicit_VR
        assert rois.Manufacturer == "GE MEDICAL SYSTEMS"
        age = str(int(rois.PatientAge[:3]))
        written += [(rois.PatientID, roi.ROIName, age) for roi in rois.StructureSetROISequence]
    assert sorted(written) == [(row["patient"], row["roi"], row["age"]) for row in rows]
    assert len(rows) == 5


def test_a_folder_in_use_is_left_alone(dcenode, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    done = dcenode("phantom", tmp_path, status=1)
    assert done.stderr.splitlines() == [f"Error: {tmp_path} is not an empty folder; name a new one"]
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_command_offers_every_protocol():
    (size,) = (option for option in phantom.params if option.name == "size")
    assert set(size.type.choices) == set(PROTOCOLS)
