"""Which ROIs are lesions, which of several stands, and on which side."""

import shutil
from dataclasses import replace

import pydicom
import pytest
from pydicom.uid import generate_uid

from dcenode.node.config.selection import Selection
from dcenode.node.dicom.folders import scan
from dcenode.node.dicom.loading import load_lesions
from dcenode.node.dicom.survey import survey_study
from dcenode.training.phantom.lesion_spec import LesionSpec
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import SMALL

LEFT, RIGHT = LesionSpec((55, -10, 0)), LesionSpec((-55, -10, 0))


def named(name):
    return lambda structures: setattr(structures.StructureSetROISequence[0], "ROIName", name)


def test_names_tell_lesions_from_anatomy(write, edit, survey):
    study = write(roi_format="rtstruct", character_set="utf-8")
    lesions = [
        *("PE Tumor", "Breast mass", "LeftBreastLesion", "GTV_breast", "Läsion Brust", "ROI-1"),
        *("Segment_1", "non-mass enhancement breast", "Left breast 2 o'clock", "Tumour2", "0"),
        *("breast ca", "Rt breast UOQ", "Target 1 left breast", "Herd Mamma links"),
    ]
    others = [
        *("Breast", "Breast_L", "BODY", "FGT", "Fibroglandular tissue", "Heart", "Lung_R"),
        *("Background", "PTV", "non-tumor", "Peritumoral", "ChestWall", "normal parenchyma"),
        *("Breast minus tumor", "Lesion background", "wholebreast", "Drüsengewebe", "Herz"),
    ]
    for name in lesions + others:
        edit(study.roi_paths, named(name))
        assert survey(study.folder).has_lesion_roi == (name in lesions), name


def test_the_sites_patterns_outrank_ours(write, edit, survey):
    study = write(roi_format="rtstruct")
    assert not survey(study.folder, ignore_rois=["^lesion"]).has_lesion_roi
    edit(study.roi_paths, named("Breast A"))
    assert survey(study.folder, lesion_rois=["breast [a-z]$"]).has_lesion_roi


def test_size_excludes_only_an_roi_that_is_not_named_a_lesion(write, edit, survey):
    study = write(roi_format="rtstruct")
    assert survey(study.folder, max_lesion_cm3=0.01).has_lesion_roi
    edit(study.roi_paths, named("ROI 1"))
    assert "too large" in survey(study.folder, max_lesion_cm3=0.01).verdicts[0].reason


@pytest.mark.parametrize("newer", [0, 1])
def test_the_newer_outline_of_a_lesion_stands_and_others_add_to_it(write, edit, load, newer):
    both = make_patient(4, SMALL, lesions=[LEFT, RIGHT])
    redrawn = make_patient(4, SMALL, lesions=[replace(LEFT, radii_mm=(6, 6, 6))])
    first = write(both, roi_revision=1 - newer)
    second = write(redrawn, roi_revision=newer, roi_references="none")
    edit(second.roi_paths, FrameOfReferenceUID=first.frame_of_reference_uid)

    voxels = {one.lesion.side: one.lesion.voxels for one in load(first.folder, *second.roi_paths)}

    assert voxels == {
        "left": (both, redrawn)[newer].lesions[0].mask.sum(),
        "right": both.lesions[1].mask.sum(),
    }


def test_a_structure_set_replaces_its_predecessor_whole(write, edit, load):
    patient = make_patient(4, SMALL, lesions=[LEFT, RIGHT])
    first = write(patient, roi_format="rtstruct")
    second = write(patient, roi_format="rtstruct", roi_revision=1)
    edit(second.roi_paths, lambda structures: structures.StructureSetROISequence.pop())
    assert len(load(first.folder, *second.roi_paths)) == 2
    predecessor = pydicom.Dataset()
    predecessor.ReferencedSOPInstanceUID = pydicom.dcmread(first.roi_paths[0]).SOPInstanceUID
    edit(second.roi_paths, PredecessorStructureSetSequence=[predecessor])

    assert [one.lesion.side for one in load(first.folder, *second.roi_paths)] == ["left"]


@pytest.mark.parametrize(
    ("x_mm", "laterality", "side"),
    [(55, None, "left"), (-55, "B", "right"), (55, "R", None), (2, None, None), (2, "R", "right")],
)
def test_the_side_needs_headers_and_coordinates_to_agree(write, edit, load, x_mm, laterality, side):
    study = write(make_patient(4, SMALL, lesions=[LesionSpec((x_mm, 10, 0))]))
    edit(study.image_paths, Laterality=laterality, ImageLaterality=None)

    assert load(study.folder)[0].lesion.side == side


def test_a_second_pre_contrast_scan_is_left_out(write, one_lesion, load):
    signal = one_lesion.signal[[0, 0, 1, 3]]
    (loaded,) = load(write(replace(one_lesion, signal=signal)).folder)

    assert loaded.lesion.times_s == (0, 180, 360)
    assert (loaded.lesion.signal == one_lesion.crops()[0].signal[[0, 1, 3]]).all()


@pytest.mark.parametrize("series", ["one", "per-phase"])
def test_resent_images_count_once(write, edit, one_lesion, load, tmp_path, series):
    study = write(series=series)
    shutil.copytree(study.folder, tmp_path / "again")
    renamed = shutil.copy(study.phase_paths[1][5], tmp_path / "renamed")
    edit([renamed], SOPInstanceUID=generate_uid())

    (loaded,) = load(tmp_path)

    assert loaded.lesion.content_hash == one_lesion.crops()[0].content_hash


def test_an_unlabelled_copy_of_each_series_is_not_taken_for_more_phases(write, edit, survey):
    study = write(series="per-phase", declare_phases=False, phase_numbers="none")
    for number, paths in enumerate(study.phase_paths, 50):
        copies = [shutil.copy(path, f"{path}.copy") for path in paths]
        edit(copies, SeriesNumber=number, SeriesInstanceUID=generate_uid())
        edit(copies, lambda image: setattr(image, "SOPInstanceUID", generate_uid()))
    found = survey(study.folder)

    assert [len(stack.phases) for stack in found.stacks] == [4, 4]
    assert found.lesions[0].stack.series_uids == study.series_uids


def outcomes(*paths):
    return [
        getattr(entry, "code", "lesion")
        for study in scan(paths).studies
        for entry in load_lesions(survey_study(study, Selection()))
    ]


def test_a_misfiled_roi_never_joins_another_patient(write, edit):
    study = write(roi_quirks=("other-study",))
    assert outcomes(study.folder) == ["lesion"]
    edit(study.roi_paths, PatientID="SOMEONE ELSE")
    assert sorted(outcomes(study.folder)) == ["no_lesion_roi", "other_patient"]


def test_an_roi_of_another_visit_waits_for_its_own_images(write, edit):
    study = write(roi_quirks=("other-study",), roi_references="stale")
    edit(study.roi_paths, StudyDate="20300101")

    assert sorted(outcomes(study.folder)) == ["no_images", "no_lesion_roi"]
