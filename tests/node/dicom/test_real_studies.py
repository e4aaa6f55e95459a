"""The right answers of the public data."""

import shutil

import numpy as np
import pydicom
import pytest

from dcenode.models.kinetics import measure_kinetics
from dcenode.models.shape import axes_mm
from dcenode.node.dicom.survey import Skipped
from dcenode.node.services.explain import mask_as_drawn


@pytest.fixture
def ispy(real_data):
    return real_data("ispy1-1002")


def test_the_ispy_tumour_has_its_known_size_and_curve(ispy, load):
    (loaded,) = load(ispy / "series-3", ispy / "series-32100")
    lesion, kinetics = loaded.lesion, measure_kinetics(loaded.lesion)
    areas = loaded.mask.filled.sum(axis=(1, 2))
    biggest = loaded.stack.phases[0][loaded.mask.box[0].start + areas.argmax()]

    assert (lesion.side, lesion.voxels, lesion.age_years) == ("right", 4350, 37)
    assert lesion.volume_mm3 == pytest.approx(5310, abs=1)
    assert lesion.times_s == pytest.approx((0, 423, 768), abs=3)
    assert (np.count_nonzero(areas), areas.max()) == (17, 504)
    assert biggest.frame.stamps.instance_number == 40
    assert kinetics.mean_signal == pytest.approx((65.2, 147.1, 137.7), abs=0.05)
    assert kinetics.curve_type == "washout"
    assert kinetics.shares["washout"] == pytest.approx(0.44, abs=0.005)
    assert axes_mm(lesion)[0] == pytest.approx(29, abs=0.5)


def test_every_ispy_voxel_passes_the_threshold_that_made_the_mask(ispy, load):
    (loaded,) = load(ispy / "series-3", ispy / "series-32100")
    pre, post = loaded.lesion.signal[:2]
    passes = post - pre >= 0.69 * pre

    assert passes[loaded.lesion.mask].all()
    for axis in range(3):
        for shift in (-1, 1):
            assert passes[np.roll(loaded.lesion.mask, shift, axis)].mean() < 0.975


def test_the_whole_ispy_study_gives_its_tumour_once(ispy, survey):
    whole = survey(ispy)
    (lesion,) = whole.lesions
    skipped = {v.roi.instance.series_number for v in whole.verdicts if isinstance(v, Skipped)}

    assert (lesion.roi.instance.series_number, lesion.stack.label) == (32100, "series 3")
    assert skipped == {32000, 32001, 32101}
    assert whole.fingerprint == survey(ispy / "series-3", ispy / "series-32100").fingerprint


def test_stray_voxels_count_in_the_volume_and_not_in_the_axes(ispy, load):
    (loaded,) = load(ispy / "series-3", ispy / "series-32000")

    assert loaded.lesion.voxels == 4377
    assert axes_mm(loaded.lesion)[0] == pytest.approx(29, abs=1)


@pytest.mark.parametrize(
    ("phases", "code"),
    [
        ((1, 2), "missing_pre_contrast"),
        ((2, 1, 0), "implausible_phase_order"),
        ((1, 0, 2), "implausible_phase_order"),
        ((0, 0, 0), "no_enhancement"),
    ],
)
def test_real_pixels_in_a_wrong_order_are_refused(ispy, load, tmp_path, phases, code):
    images = sorted(
        map(pydicom.dcmread, (ispy / "series-3").iterdir()), key=lambda image: image.InstanceNumber
    )
    pixels = [image.PixelData for image in images]
    for index, image in enumerate(images[: 60 * len(phases)]):
        image.PixelData = pixels[60 * phases[index // 60] + index % 60]
        image.save_as(tmp_path / f"{index}.dcm")
    shutil.copytree(ispy / "series-32100", tmp_path / "roi")

    assert [entry.code for entry in load(tmp_path)] == [code]


def test_nact_has_a_dynamic_and_no_lesion_roi(real_data, survey, load):
    (dynamic,) = (stack for stack in survey(real_data("nact-06")).stacks if len(stack.phases) > 1)
    (entry,) = load(real_data("nact-06"))

    assert (len(dynamic.phases), dynamic.grid.slices, dynamic.problem) == (3, 60, None)
    assert dynamic.times_s == pytest.approx((0, 407, 761))
    assert entry.code == "no_lesion_roi"
    assert "no lesion ROI" in entry.reason


@pytest.mark.parametrize(
    ("folder", "shapes"),
    [
        ("ge-classic", [(10, 15)]),
        ("philips-classic", [(3, 9)]),
        ("siemens-enhanced", [(4, 6)]),
        ("philips-enhanced", [(3, 40), (3, 40)]),
    ],
)
def test_phases_and_slices_of_each_vendor(real_data, survey, folder, shapes):
    stacks = survey(real_data("dynamic-mr") / folder).stacks

    assert [(len(stack.phases), stack.grid.slices) for stack in stacks] == shapes
    assert not any(stack.problem for stack in stacks)


@pytest.mark.parametrize(
    ("patient", "voxels"), [("STS_001", 117_145), ("STS_002", 17_090), ("STS_003", 25_693)]
)
def test_ibsi_contours_fill_the_reference_mask(real_data, survey, same_voxels, patient, voxels):
    folder = real_data("ibsi-mr") / patient
    study = survey(folder)
    stack, mask = mask_as_drawn(study.verdicts[0].roi, study)

    assert mask.voxels == voxels
    assert same_voxels(stack, mask, folder / "expected-mask.nii.gz")


@pytest.mark.parametrize(
    ("seg", "images", "sources"),
    [
        ("liver.dcm", "ct-3slice", [("liver_seg.nrrd", 1)]),
        ("23x38x3/seg", "23x38x3/image", [("23x38x3/nrrd/label.nrrd", 1)]),
        ("23x38x3/seg", "23x38x3/multiframe", [("23x38x3/nrrd/label.nrrd", 1)]),
        ("24x38x3/seg", "24x38x3/image", [("24x38x3/nrrd/label.nrrd", 1)]),
        ("sparse-labelmap-noppv.dcm", "24x38x3/image", [("sparse_labelmap_noppv_seg.nrrd", 1)]),
        ("sparse-labelmap-ppv5.dcm", "24x38x3/image", [("sparse_labelmap_ppv5_seg.nrrd", 1)]),
        (
            "partial_overlaps.dcm",
            "ct-3slice",
            [
                ("partial_overlaps-1.nrrd", 1),
                ("partial_overlaps-2.nrrd", 2),
                ("partial_overlaps-3.nrrd", 3),
                ("partial_overlaps-1.nrrd", 4),
                ("partial_overlaps-1.nrrd", 5),
            ],
        ),
    ],
)
def test_dcmqi_segments_equal_their_sources(real_data, survey, same_voxels, seg, images, sources):
    folder = real_data("roi-writers") / "seg-dcmqi"
    study = survey(folder / seg, folder / images)

    for verdict, (name, label) in zip(study.verdicts, sources, strict=True):
        assert same_voxels(*mask_as_drawn(verdict.roi, study), folder / name, label)


def test_a_segment_with_no_codes_and_per_frame_geometry_is_placed(real_data, survey):
    folder = real_data("roi-writers") / "seg-syngo"
    study = survey(folder)
    _, mask = mask_as_drawn(study.verdicts[0].roi, study)

    assert mask.voxels == pydicom.dcmread(folder / "DICOM.SEG/syngo.seg.dcm").pixel_array.sum()


@pytest.mark.parametrize("name", ["binary", "binary_fractional", "true_fractional"])
def test_fractions_count_from_half_their_maximum(real_data, survey, name):
    folder = real_data("roi-writers") / "seg-highdicom"
    study = survey(folder / "ct_series", folder / f"seg_image_ct_{name}.dcm")

    assert mask_as_drawn(study.verdicts[0].roi, study)[1].voxels == 638
