import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest

from dcenode.models.errors import InputError
from dcenode.training.cohort_loading import cohort_from_rois, cohort_from_sheet
from dcenode.training.phantom.cohort import make_cohort, write_cohort
from dcenode.training.phantom.layout import LAYOUTS
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import SMALL_AXIAL, TINY
from dcenode.training.phantom.study import write_study

PAIR = make_patient(0, number=1, labels=["benign", "malignant"])
SINGLE = make_patient(0, number=2)


def write_as(patient_id, patient, folder, layout=LAYOUTS["one-series"]):
    write_study(patient, folder, layout)
    for path in folder.rglob("*.dcm"):
        dataset = pydicom.dcmread(path)
        dataset.PatientID = patient_id
        dataset.AccessionNumber = folder.name
        dataset.save_as(path)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    write_as("Ab1", PAIR, folder / "pair")
    write_as("007", SINGLE, folder / "single")
    write_as("twice", make_patient(0, number=3), folder / "first-visit")
    write_as("twice", make_patient(0, number=4), folder / "second-visit")
    write_as("flat", make_patient(0, number=5, injected=False), folder / "flat")
    return folder


@pytest.fixture
def load(images, tmp_path):
    def write_and_load(rows, header="patient,roi,label"):
        (tmp_path / "labels.csv").write_text(f"{header}\n{rows}\n")
        return cohort_from_sheet(tmp_path / "labels.csv", images)

    return write_and_load


def labels_by_size(cohort):
    return {case.lesion.voxels: case.malignant for case in cohort.cases}


def true_labels_by_size(*patients):
    lesions = [lesion for patient in patients for lesion in patient.lesions]
    return {int(lesion.mask.sum()): lesion.label == "malignant" for lesion in lesions}


@pytest.mark.parametrize(
    "rows",
    [
        "Ab1,Lesion 2,M\n007,,M\nAb1,Lesion 1,B",
        "ab1,LESION 1,B\nAB1,lesion 2,M\n7,,M",
        "Ab1,#2,M\nAb1,#1,B\n007,#1,M",
    ],
)
def test_rows_find_their_lesions_in_any_order(load, rows):
    cohort = load(rows)
    assert labels_by_size(cohort) == true_labels_by_size(PAIR, SINGLE)
    assert {case.patient for case in cohort.cases} == {"Ab1", "007"}


def test_all_that_is_left_out_is_listed_with_its_reason(load):
    reasons = {(out.patient, out.name): out.reason for out in load("Ab1,#1,B\nflat,,M").excluded}
    assert "enhanc" in reasons.pop(("flat", "Lesion 1"))
    assert reasons == {
        ("Ab1", "Lesion 2"): "no row of the sheet names it",
        ("007", ""): "the sheet has no row for this patient",
        ("twice", ""): "the sheet has no row for this patient",
    }


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ("007,,M\nnobody,,B", "row 3: it fits no lesion.*'nobody'"),
        ("Ab1,Lesion 3,B", "row 2: it fits no lesion.*'Lesion 1'.*'Lesion 2'"),
        ("Ab1,1,B\nAb1,2,M", "row 2: it fits no lesion"),
        ("Ab1,,B", "row 2: it fits several lesions"),
        ("twice,Lesion 1,M", "row 2: it fits several lesions.*in study"),
        ("007,,M\n7,Lesion 1,B", "row 3: it is a duplicate of row 2"),
    ],
)
def test_a_row_must_fit_exactly_one_lesion(load, rows, problem):
    with pytest.raises(InputError, match=problem):
        load(rows)


def test_a_study_column_tells_visits_apart_and_they_stay_one_patient(load, images):
    first, second = (
        pydicom.dcmread(next((images / visit).rglob("*.dcm")))
        for visit in ("first-visit", "second-visit")
    )
    rows = f"twice,{second.AccessionNumber},M,70\ntwice,{first.StudyInstanceUID},B,69"
    cohort = load(rows, "patient,study,label,age")
    assert {case.study: (case.malignant, case.lesion.age_years) for case in cohort.cases} == {
        first.StudyInstanceUID: (False, 69),
        second.StudyInstanceUID: (True, 70),
    }
    assert cohort.patients == 1


def test_rois_that_say_nothing_give_no_cohort(images):
    with pytest.raises(InputError, match="no clear label in 'Lesion 1'"):
        cohort_from_rois(images)


def test_training_on_the_layout_of_advanced_mri_breast_lesions(tmp_path, dcenode):
    protocol = replace(TINY, orientation=SMALL_AXIAL.orientation, times_s=SMALL_AXIAL.times_s)
    folder = tmp_path / "ambl"
    write_cohort(folder, 10, 0, protocol, LAYOUTS["ambl"]).unlink()
    assert labels_by_size(cohort_from_rois(folder)) == true_labels_by_size(
        *make_cohort(10, 0, protocol)
    )
    done = dcenode(
        "train", folder, "--labels-from-roi", "--method", "fusco", "--out", tmp_path / "m"
    )
    assert "Read 'Mass' / 'Tumor' as malignant: 10 lesions" in done.stderr
    assert "fusco on 16 lesions of 10 patients" in done.stdout


@pytest.fixture
def load_nifti(real_data, tmp_path):
    for patient in ("P001", "P002"):
        shutil.copytree(real_data("breastdm") / patient, tmp_path / patient)
    shutil.copytree(tmp_path / "P001", tmp_path / "copy")

    def write_and_load(*rows):
        lines = [f"{patient},{at}/dce.nii.gz,{at}/mask.nii.gz,B\n" for patient, at in rows]
        (tmp_path / "labels.csv").write_text("".join(["patient,image,mask,label\n", *lines]))
        return cohort_from_sheet(tmp_path / "labels.csv")

    return write_and_load


def test_nifti_ids_ignore_letter_case_and_keep_leading_zeros(load_nifti):
    assert load_nifti(("a", "P001"), ("A", "P002")).patients == 1
    assert np.array_equal(load_nifti(("07", "P001"), ("007", "P002")).patient_numbers, [0, 1])


@pytest.mark.parametrize(
    ("second", "problem"),
    [("copy", "row 3 is a duplicate of row 2"), ("absent", "row 3: there is no file")],
)
def test_a_copied_or_missing_nifti_lesion_is_an_error(load_nifti, second, problem):
    with pytest.raises(InputError, match=problem):
        load_nifti(("a", "P001"), ("b", second))


def test_an_unreadable_nifti_lesion_is_left_out(load_nifti, tmp_path):
    (tmp_path / "P002/mask.nii.gz").write_text("spoiled")
    (excluded,) = load_nifti(("a", "P001"), ("b", "P002")).excluded
    assert excluded.patient == "b"
    assert "not a readable NIfTI" in excluded.reason
