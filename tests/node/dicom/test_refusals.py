"""What cannot be settled gives its own reason, and never a lesion."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pydicom.uid import JPEGBaseline8Bit, generate_uid

from dcenode.node.dicom import limits
from dcenode.node.dicom.reasons import Code
from dcenode.training.phantom.kinetics import NO_ENHANCEMENT, PERSISTENT, PLATEAU, WASHOUT, Kinetics
from dcenode.training.phantom.lesion_spec import LesionSpec
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import SMALL

IN_LEFT_BREAST = (55, -10, 0)
BARE = {"timing": "flattened", "phase_numbers": "none", "declare_phases": False}
CURVES = [PERSISTENT, PLATEAU, WASHOUT, Kinetics(30, 40, wash_in_s=150)]


def patient_with(kinetics=WASHOUT, **options):
    return make_patient(
        2, SMALL, lesions=[LesionSpec(IN_LEFT_BREAST, kinetics=kinetics)], **options
    )


@pytest.fixture
def refusal(load):
    def run(*paths, **selection):
        (entry,) = load(*paths, **selection)
        return entry.code

    return run


def delete(paths):
    for path in paths:
        path.unlink()


@pytest.mark.parametrize("series", ["one", "per-phase"])
@pytest.mark.parametrize("index", [0, 7, -1])
def test_a_missing_slice_is_named(write, load, survey, series, index):
    study = write(series=series)
    position = pydicom.dcmread(study.phase_paths[2][index]).ImagePositionPatient
    study.phase_paths[2][index].unlink()
    (entry,) = load(study.folder)

    assert entry.code == Code.MISSING_SLICE
    assert f"y = {position[1]:.1f} mm" in entry.reason
    assert survey(study.folder).lacking == entry.reason


@pytest.mark.parametrize("indices", [[7], range(1, 16, 2)])
def test_slices_missing_from_every_phase(write, refusal, indices):
    study = write()
    delete(phase[index] for phase in study.phase_paths for index in indices)

    assert refusal(study.folder) == Code.MISSING_SLICE


@pytest.mark.parametrize(
    ("options", "phase"),
    [
        ({}, -1),
        ({"series": "per-phase"}, -1),
        ({"series": "pre-apart"}, -1),
        ({"declare_phases": False}, 2),
        ({"declare_phases": False, "phase_numbers": "none"}, 2),
        (BARE, 1),
    ],
)
def test_a_missing_phase_that_the_headers_betray(write, refusal, options, phase):
    study = write(**options)
    delete(study.phase_paths[phase])

    assert refusal(study.folder) == Code.MISSING_PHASE


@pytest.mark.parametrize("kinetics", CURVES)
@pytest.mark.parametrize("options", [{}, BARE, BARE | {"series": "per-phase"}])
def test_a_missing_pre_contrast_phase(write, load, refusal, options, kinetics):
    study = write(patient_with(kinetics), **options)
    assert load(study.folder)[0].lesion.phases == SMALL.phases
    delete(study.phase_paths[0])

    assert refusal(study.folder) == Code.MISSING_PRE_CONTRAST


@pytest.mark.parametrize("kinetics", CURVES)
@pytest.mark.parametrize("order", [[5, 4, 3, 2, 1, 0], [3, 0, 1, 2, 4, 5], [0, 1, 2, 0, 1, 2]])
def test_phases_in_an_order_that_the_headers_cannot_explain(write, refusal, kinetics, order):
    patient = patient_with(kinetics)
    study = write(replace(patient, signal=patient.signal[order]), **BARE)

    assert refusal(study.folder) == Code.IMPLAUSIBLE_PHASE_ORDER


@pytest.mark.parametrize("kinetics", CURVES)
def test_reversed_numbers_behind_a_separate_pre_contrast_scan(write, load, refusal, kinetics):
    patient, layout = patient_with(kinetics), BARE | {"series": "pre-apart"}

    assert load(write(patient, **layout).folder)[0].lesion.phases == SMALL.phases
    reversed_study = write(patient, frame_order="reversed", **layout)
    assert refusal(reversed_study.folder) == Code.IMPLAUSIBLE_PHASE_ORDER


def test_shuffled_instance_numbers_are_no_evidence(write, refusal):
    assert refusal(write(frame_order="random", **BARE).folder) == Code.UNKNOWN_PHASE_ORDER


def test_times_that_contradict_the_temporal_positions(write, edit, refusal):
    study = write()
    edit(study.phase_paths[2], TemporalPositionIdentifier=4)
    edit(study.phase_paths[3], TemporalPositionIdentifier=3)

    assert refusal(study.folder) == Code.UNKNOWN_PHASE_ORDER


def test_a_crop_past_the_limit(write, refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CROP_VALUES", 1000)

    assert refusal(write().folder) == Code.ROI_TOO_LARGE


def test_no_contrast(write, refusal):
    assert refusal(write(patient_with(injected=False)).folder) == Code.NO_ENHANCEMENT


def test_an_roi_that_does_not_enhance(write, refusal):
    assert refusal(write(patient_with(NO_ENHANCEMENT)).folder) == Code.ROI_NOT_ENHANCING


@pytest.mark.parametrize(("phase", "slope"), [(0, 0.5), (2, 0.6), (3, 1.5)])
def test_a_phase_on_another_scale(write, edit, refusal, phase, slope):
    study = write()
    edit(study.phase_paths[phase], RescaleSlope=slope, RescaleIntercept=0)

    assert refusal(study.folder) == Code.UNEQUAL_SCALE


@pytest.mark.parametrize(
    "options", [{}, {"transfer_syntax": "jpeg-ls"}, {"storage": "enhanced-per-phase"}]
)
def test_truncated_pixels_even_far_from_the_lesion(write, load, options):
    study = write(**options)
    path = study.phase_paths[1][0]
    path.write_bytes(path.read_bytes()[:-100])
    (entry,) = load(study.folder)

    assert entry.code == Code.UNREADABLE_PIXELS
    assert "truncated" in entry.reason


def test_pixels_that_do_not_decode(write, edit, refusal):
    study = write(transfer_syntax="jpeg-ls")
    fragments = pydicom.encaps.encapsulate([b"no JPEG."])
    edit(study.phase_paths[1], lambda image: setattr(image, "PixelData", fragments))

    assert refusal(study.folder) == Code.UNREADABLE_PIXELS


def test_an_untested_transfer_syntax_is_named(write, edit, load):
    study = write(transfer_syntax="jpeg-ls")
    edit(study.image_paths, lambda i: setattr(i.file_meta, "TransferSyntaxUID", JPEGBaseline8Bit))

    assert "JPEG Baseline" in load(study.folder)[0].reason


@pytest.mark.parametrize("roi_format", ["seg", "rtstruct"])
def test_an_roi_of_another_patient(write, edit, refusal, roi_format):
    study = write(roi_format=roi_format)
    edit(study.roi_paths, PatientID="SOMEONE ELSE")

    assert refusal(study.folder) == Code.OTHER_PATIENT


@pytest.mark.parametrize("roi_format", ["seg", "rtstruct"])
def test_an_roi_of_another_frame_of_reference(write, edit, refusal, roi_format):
    study = write(roi_format=roi_format)
    edit(study.image_paths, FrameOfReferenceUID=generate_uid())

    assert refusal(study.folder) == Code.OTHER_FRAME_OF_REFERENCE


def test_a_prostate_study_unless_the_site_says_otherwise(write, edit, load, refusal):
    study = write()
    texts = ("StudyDescription", "SeriesDescription", "ProtocolName", "ReceiveCoilName")
    edit(study.image_paths, BodyPartExamined="PROSTATE")
    assert refusal(study.folder) == Code.NOT_BREAST
    edit(study.image_paths, BodyPartExamined=None, **dict.fromkeys(texts, "DCE 7"))
    assert refusal(study.folder) == Code.NOT_BREAST

    assert load(study.folder, breast_signs=["dce 7"])[0].lesion.phases == 4


@pytest.mark.parametrize("roi_format", ["seg", "rtstruct"])
def test_an_roi_on_a_diffusion_series(write, survey, refusal, roi_format):
    study = write(roi_on="diffusion", roi_format=roi_format)

    assert refusal(study.folder) == Code.NOT_DCE
    assert survey(study.folder).lacking is None


def test_a_t2_weighted_dynamic(write, edit, refusal):
    study = write()
    edit(study.image_paths, RepetitionTime=4000, EchoTime=90)

    assert refusal(study.folder) == Code.NOT_DCE


def test_what_has_yet_to_arrive(write, survey, refusal):
    study = write(declare_phases=False)

    assert refusal(*study.roi_paths) == Code.NO_IMAGES
    assert refusal(*study.image_paths) == Code.NO_LESION_ROI
    assert refusal(*study.phase_paths[0], *study.roi_paths) == Code.NO_DYNAMIC
    assert all(survey(*paths).lacking for paths in (study.roi_paths, study.image_paths))
    assert survey(study.folder).lacking is None
    assert not survey(study.folder).declared_whole
    assert survey(write().folder).declared_whole


@pytest.mark.parametrize("roi_format", ["seg", "rtstruct"])
def test_an_roi_that_reaches_beyond_the_slices(write, one_lesion, refusal, roi_format):
    study = write(roi_format=roi_format)
    last = np.flatnonzero(one_lesion.lesions[0].mask.any(axis=(1, 2)))[-1]
    delete(path for phase in study.phase_paths for path in phase[last:])

    assert refusal(study.folder) == Code.ROI_OUTSIDE_IMAGES


def test_two_dynamics_and_no_reference_until_the_site_prefers_one(write, one_lesion, load, refusal):
    study = write(decoys=("registered",), roi_references="none")
    assert refusal(study.folder) == Code.AMBIGUOUS_DYNAMIC

    (raw,) = load(study.folder, ignore_series=["reg|moco"])
    (registered,) = load(study.folder, prefer_series=["reg|moco"])
    assert raw.lesion.content_hash == one_lesion.crops()[0].content_hash
    assert registered.stack.contrast.registered


def test_a_registered_copy_does_not_stand_in_for_the_series_that_the_roi_names(write, refusal):
    study = write(series="per-phase", decoys=("registered",), declare_phases=False)
    named = pydicom.dcmread(study.roi_paths[0]).ReferencedSeriesSequence[0].SeriesInstanceUID
    drawn_on = study.phase_paths[study.series_uids.index(named)]

    assert refusal(*drawn_on, *study.decoy_paths, *study.roi_paths) == Code.NO_DYNAMIC


@pytest.mark.parametrize("roi_format", ["seg", "seg-fractional", "rtstruct"])
def test_a_truncated_roi_object(write, refusal, roi_format):
    study = write(roi_format=roi_format)
    (path,) = study.roi_paths
    path.write_bytes(path.read_bytes()[:-400])

    assert refusal(study.folder) == Code.UNREADABLE_ROI


def test_one_bad_roi_does_not_lose_the_others(write, edit, load):
    study = write(make_patient(3, SMALL, labels=["benign"] * 3), roi_format="rtstruct")

    def spoil(structures):
        del structures.ROIContourSequence[0].ContourSequence
        structures.ROIContourSequence[1].ContourSequence[0].ContourData = [1, 2]

    edit(study.roi_paths, spoil)
    empty, damaged, good = load(study.folder)

    assert (empty.code, damaged.code) == (Code.EMPTY_ROI, Code.UNREADABLE_ROI)
    assert good.roi.name == "Lesion 3"


def test_bit_flags_are_never_thresholded_even_under_a_lesions_name(write, edit, refusal):
    study = write(roi_format="seg-fractional")

    def pack(seg):
        flags = np.where(seg.pixel_array > 0, 0, 33).astype(np.uint8)
        flags[..., :9] = 128 + 2
        seg.PixelData = flags.tobytes()

    edit(study.roi_paths, pack)

    assert refusal(study.folder) == Code.UNREADABLE_ROI
