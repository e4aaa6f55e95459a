"""Series and ROIs that resemble something they are not."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pydicom.uid import generate_uid

from dcenode.node.dicom.reasons import Code
from dcenode.training.phantom.lesion_spec import LesionSpec
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import SMALL

UNDECLARED = {"declare_phases": False, "phase_numbers": "none"}
LESION = LesionSpec((55, -10, 0), (8, 14, 8))


@pytest.fixture
def is_whole(load, one_lesion):
    def check(*paths):
        (loaded,) = load(*paths)
        return loaded.lesion.content_hash == one_lesion.crops()[0].content_hash

    return check


@pytest.mark.parametrize(
    "change",
    [
        {"SeriesDescription": "dyn wash-in"},
        {"SeriesDescription": "MPh for sub"},
        {"ImageType": ["ORIGINAL", "PRIMARY", "M", "FAT_SAT"]},
        {"RepetitionTime": 10.3},
        {"EchoNumbers": None},
    ],
    ids=str,
)
def test_a_phase_that_differs_slightly_is_kept(write, edit, is_whole, change):
    study = write(series="per-phase", **UNDECLARED)
    edit(study.image_paths, RepetitionTime=9.8, EchoNumbers=1)
    edit(study.phase_paths[2], **change)

    assert is_whole(study.folder)


def test_series_that_only_their_trigger_times_tell_apart(write, edit, is_whole):
    study = write(series="per-phase", **UNDECLARED)
    for seconds, paths in zip((0, 180, 360), study.phase_paths[1:], strict=True):
        edit(paths, AcquisitionTime="103000", AcquisitionNumber=1, TriggerTime=1000 * seconds)

    assert is_whole(study.folder)


def test_a_displaced_phase_is_not_dropped_in_silence(write, edit, load):
    study = write(series="per-phase", **UNDECLARED)

    def displace(image):
        image.ImagePositionPatient[0] += 1

    edit(study.phase_paths[-1], displace)

    assert load(study.folder)[0].code == Code.DISPLACED_PHASE


def test_two_phases_with_a_volume_of_numbers_between_them(write, load):
    study = write(**UNDECLARED)
    entry = load(*study.phase_paths[0], *study.phase_paths[2], *study.roi_paths)[0]

    assert entry.code == Code.MISSING_PHASE


def test_a_series_exported_again_under_new_uids(write, edit, is_whole):
    first, again = write(roi_references="none"), write(roi_format="none")
    edit(again.image_paths, SeriesInstanceUID=generate_uid())
    edit(again.image_paths, lambda image: setattr(image, "SOPInstanceUID", generate_uid()))

    assert is_whole(first.folder, again.folder)


def test_unlabelled_subtractions_are_no_dynamic(write, one_lesion, load):
    subtracted = (one_lesion.signal.astype(int) - one_lesion.signal[0]).clip(0).astype(np.uint16)

    assert load(write(replace(one_lesion, signal=subtracted)).folder)[0].code == Code.NOT_DCE


@pytest.mark.parametrize("shares", [(0, 0.15, 0.3, 0.9, 1), (0, *np.linspace(0, 1, 13))], ids=len)
def test_contrast_that_comes_in_gradually_keeps_its_baseline(write, one_lesion, load, shares):
    pre, post = one_lesion.signal[:2].astype(float)
    signal = np.array([pre + share * (post - pre) for share in shares]).astype(np.uint16)
    protocol = replace(one_lesion.protocol, times_s=tuple(range(0, 10 * len(shares), 10)))
    (loaded,) = load(write(replace(one_lesion, signal=signal, protocol=protocol)).folder)

    assert np.array_equal(loaded.lesion.signal[0], one_lesion.crops()[0].signal[0])
    assert loaded.lesion.phases == np.count_nonzero(shares) + 1


def test_real_noise_is_not_taken_for_the_arrival_of_contrast(real_data, load, tmp_path):
    nact = real_data("nact-06")
    for path in [*(nact / "image_dce_3dfgre_orig").iterdir(), *(nact / "mask").iterdir()]:
        dataset = pydicom.dcmread(path)
        if dataset.Modality == "SEG":
            dataset.SegmentSequence[0].SegmentLabel = "Lesion"
        elif dataset.InstanceNumber <= 60:
            continue
        dataset.RescaleSlope = 1.05 if dataset.InstanceNumber > 120 else 1
        dataset.save_as(tmp_path / f"{dataset.Modality}-{path.name}")

    assert load(tmp_path)[0].code == Code.MISSING_PRE_CONTRAST


@pytest.mark.parametrize("name", ["Segment 2", "Tumor + margin"])
def test_a_larger_mask_does_not_replace_the_lesion_inside_it(write, edit, load, name):
    patient = make_patient(4, SMALL, lesions=[LESION])
    first = write(patient)
    wider = make_patient(4, SMALL, lesions=[replace(LESION, radii_mm=(14, 20, 14), name=name)])
    later = write(wider, roi_revision=1, roi_references="none")
    edit(later.roi_paths, FrameOfReferenceUID=first.frame_of_reference_uid)

    assert load(first.folder, *later.roi_paths)[0].lesion.voxels == patient.lesions[0].mask.sum()


def test_contours_on_every_second_slice_give_no_striped_mask(write, edit, load):
    patient = make_patient(4, SMALL, lesions=[LESION])
    study = write(patient, roi_format="rtstruct")

    def thin_out(structures):
        contours = structures.ROIContourSequence[0]
        contours.ContourSequence = list(contours.ContourSequence)[::2]

    edit(study.roi_paths, thin_out)
    (loaded,) = load(study.folder)

    assert loaded.mask.filled.any(axis=(1, 2)).all()
    assert loaded.lesion.voxels == pytest.approx(patient.lesions[0].mask.sum(), rel=0.15)


@pytest.mark.parametrize(
    "change",
    [{"BodyPartExamined": "ABDOMEN"}, {"BodyPartExamined": None, "StudyDescription": "Prostate"}],
)
def test_another_organ_outranks_a_breast_coil(write, edit, load, change):
    study = write()
    edit(study.image_paths, ReceiveCoilName="BREAST", **change)

    assert load(study.folder)[0].code == Code.NOT_BREAST


def test_a_name_that_gives_the_other_side_leaves_the_side_out(write, load):
    study = write(make_patient(4, SMALL, lesions=[replace(LESION, name="Right mass")]))

    assert load(study.folder)[0].lesion.side is None
