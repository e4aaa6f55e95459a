import highdicom as hd
import numpy as np
import pydicom
import pytest

from dcenode.node.dicom.content import report_text
from dcenode.node.dicom.fill import fill
from dcenode.node.report import concepts
from dcenode.node.report.structured import build_report
from dcenode.node.services.assess import assess_study
from dcenode.training.phantom.lesion_spec import LesionSpec
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import SMALL
from dcenode.training.phantom.study import write_study


@pytest.fixture
def report(survey, tmp_path):
    def build(*paths, classifier=None, predecessor=None):
        built = build_report(assess_study(survey(*paths), classifier), predecessor)
        built.save_as(tmp_path / "report.dcm", enforce_file_format=True)
        return pydicom.dcmread(tmp_path / "report.dcm")

    return build


def groups_of(report):
    return hd.sr.srread(report.filename).content.get_volumetric_roi_measurement_groups()


def test_each_lesion_is_a_group_that_highdicom_reads_back(
    write, report, validate, patient, classifier
):
    built = report(write().folder, classifier=classifier)
    left, right = groups_of(built)
    numbers = {one.name.meaning: one.value for one in left.get_measurements()}
    text = report_text(built)

    validate(built)
    assert [group.finding_sites[0].value.meaning for group in (left, right)] == [
        "Left breast",
        "Right breast",
    ]
    assert next(iter(numbers.items())) == ("Probability of cancer", 87.5)
    assert numbers["Volume"] == pytest.approx(patient.crops()[0].volume_mm3 / 1000, rel=1e-3)
    assert (
        left.get_qualitative_evaluations(concepts.PREDICTED_CLASS)[0].value.meaning == "Malignant"
    )
    assert not right.get_measurements(concepts.PROBABILITY_OF_CANCER)
    assert (built.CompletionFlag, built.VerificationFlag) == ("COMPLETE", "UNVERIFIED")
    for phrase in ("withheld: out of range", "ab" * 32, "not a medical device", "never accuracy"):
        assert phrase in text


def test_without_a_model_the_curve_type_is_named_as_a_rule(write, report):
    text = report_text(report(write().folder))

    assert "By the curve-type rule" in text
    assert "Type I does not exclude cancer" in text
    assert "Probability of cancer" not in text
    assert "Benign" not in text


@pytest.mark.parametrize("storage", ["classic", "enhanced"])
def test_the_outlines_enclose_the_mask_on_the_images_they_cite(
    write, report, validate, patient, storage
):
    study = write(storage=storage, frame_order="random")
    images = {image.SOPInstanceUID: image for image in map(pydicom.dcmread, study.image_paths)}
    built = report(study.folder)
    outlines = {}
    for region in groups_of(built)[0].roi:
        cited = region.ContentSequence[0].ReferencedSOPSequence[0]
        pixels = images[cited.ReferencedSOPInstanceUID].pixel_array
        pixels = pixels[cited.ReferencedFrameNumber - 1] if pixels.ndim == 3 else pixels
        ((phase, index),) = np.argwhere((patient.signal == pixels).all(axis=(2, 3)))
        assert phase == 2
        outlines.setdefault(index, []).append(region.value[:, ::-1] - 0.5)
    truth = patient.lesions[0].mask
    drawn = np.zeros_like(truth)
    for index, polygons in outlines.items():
        drawn[index] = fill(polygons, truth.shape[1:])

    validate(built)
    assert np.array_equal(drawn, truth)


def test_not_assessed_is_readable_text_with_no_empty_measurements(write, report, validate):
    built = report(*write().roi_paths)

    validate(built)
    assert built.ConceptNameCodeSequence[0].CodeValue == "126002"
    assert report_text(built).count("Not assessed: Lesion") == 2
    assert "Imaging Measurements" not in report_text(built)


def test_a_revision_cites_its_predecessor_in_the_same_series(write, report, validate):
    study = write()
    first = report(study.folder)
    second = report(study.folder, predecessor=first)
    cited = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]

    validate(second)
    assert (second.SeriesInstanceUID, second.InstanceNumber) == (first.SeriesInstanceUID, 2)
    assert cited.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID


def test_a_single_voxel_is_not_outlined_as_a_rectangle(report, tmp_path):
    speck = LesionSpec(tuple((SMALL.affine @ (9, 32, 92, 1))[:3]), (1, 1, 1))
    patient = make_patient(7, SMALL, lesions=[speck])
    (group,) = groups_of(report(write_study(patient, tmp_path / "speck").folder))

    assert [len(region.value) for region in group.roi] == [6]
