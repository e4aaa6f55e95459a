"""Masks land on the right voxels for any orientation and spacing."""

import math
import tempfile
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon

from dcenode.models.crop import crop_lesion
from dcenode.node.dicom.fill import fill
from dcenode.node.dicom.loading import load_lesions
from dcenode.training.phantom.layout import Layout
from dcenode.training.phantom.lesion_spec import LesionSpec
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import AXIAL, CORONAL, PRONE, SAGITTAL, Protocol, tilted
from dcenode.training.phantom.study import write_study

RADII_MM = (11, 9, 10)
TIMES_S = (0, 120, 420)
angles = st.floats(-40, 40)
orientations = st.builds(
    tilted, st.sampled_from([AXIAL, CORONAL, SAGITTAL, PRONE]), st.tuples(angles, angles, angles)
)


def patient_in(protocol, shape="ellipsoid"):
    middle = protocol.affine @ (*(np.array(protocol.shape) / 2 - 0.37), 1)
    spec = LesionSpec(tuple(middle[:3]), RADII_MM, shape=shape)
    return make_patient(5, protocol, lesions=[spec])


@settings(max_examples=20)
@given(
    orientation=orientations,
    spacing_mm=st.tuples(st.floats(1.5, 2.5), st.floats(0.8, 1.5), st.floats(0.8, 1.5)),
    shape=st.sampled_from(["ellipsoid", "ring"]),
    frame_order=st.sampled_from(["by-phase", "by-slice", "reversed", "random"]),
    roi_format=st.sampled_from(["seg", "seg-labelmap", "rtstruct", "rtstruct-keyhole"]),
    storage=st.sampled_from(["classic", "enhanced"]),
)
def test_any_grid_gives_the_true_lesion_and_its_analytic_volume(
    load, orientation, spacing_mm, shape, frame_order, roi_format, storage
):
    patient = patient_in(Protocol((43, 37), 18, spacing_mm, TIMES_S, orientation), shape)
    layout = Layout(frame_order=frame_order, roi_format=roi_format, storage=storage)
    with tempfile.TemporaryDirectory() as folder:
        (loaded,) = load(write_study(patient, Path(folder), layout).folder)
    (truth,) = patient.crops()

    assert np.array_equal(loaded.lesion.mask, truth.mask)
    assert np.array_equal(loaded.lesion.signal, truth.signal)
    assert loaded.lesion.times_s == TIMES_S
    if shape == "ellipsoid":
        analytic_mm3 = 4 / 3 * math.pi * math.prod(RADII_MM)
        assert loaded.lesion.volume_mm3 == pytest.approx(analytic_mm3, rel=0.04)


@settings(max_examples=8)
@given(orientation=orientations, roi_format=st.sampled_from(["seg", "rtstruct"]))
def test_an_roi_drawn_on_other_planes_is_resampled(load, edit, orientation, roi_format):
    patient = patient_in(Protocol((48, 48), 24, (1.5, 1, 1), TIMES_S, AXIAL))
    middle = tuple((patient.affine @ (*(np.array(patient.protocol.shape) / 2 - 0.37), 1))[:3])
    reformat = replace(patient.protocol, orientation=orientation, spacing_mm=(1.3, 0.7, 0.7))
    redrawn = make_patient(5, reformat, lesions=[LesionSpec(middle, RADII_MM)])
    with tempfile.TemporaryDirectory() as folder:
        images = write_study(patient, Path(folder, "images"), Layout(roi_format="none"))
        layout = Layout(roi_format=roi_format, roi_references="none")
        drawn = write_study(redrawn, Path(folder, "drawn"), layout)
        edit(
            images.image_paths,
            FrameOfReferenceUID=drawn.frame_of_reference_uid,
            StudyInstanceUID=drawn.study_uid,
        )
        (loaded,) = load(images.folder, *drawn.roi_paths)
    truth = patient.lesions[0].mask
    mask = loaded.mask.within(tuple(slice(0, size) for size in truth.shape))

    assert 2 * (mask & truth).sum() / (mask.sum() + truth.sum()) > 0.94
    assert mask.sum() == pytest.approx(truth.sum(), rel=0.04)


@given(orientation=orientations, swap=st.booleans(), flips=st.sets(st.sampled_from([0, 1, 2])))
def test_the_order_in_which_voxels_are_stored_does_not_reach_the_lesion(orientation, swap, flips):
    affine = Protocol((9, 7), 5, (3, 1, 2), TIMES_S, orientation).affine
    signal = np.random.default_rng(0).random((3, 5, 7, 9), dtype=np.float32)
    stored, stored_affine = np.flip(signal, [1 + axis for axis in flips]), affine.copy()
    stored_affine[:, list(flips)] *= -1
    if swap:
        stored, stored_affine = stored.swapaxes(2, 3), stored_affine[:, [0, 2, 1, 3]]

    assert (
        crop_lesion(stored, stored[0] > 0.5, stored_affine).content_hash
        == crop_lesion(signal, signal[0] > 0.5, affine).content_hash
    )


def test_a_stray_voxel_is_in_the_crop_and_gets_no_margin():
    mask = np.zeros((60, 200, 200), dtype=bool)
    mask[28:32, 50:60, 50:60] = mask[30, 55, 150] = True
    lesion = crop_lesion(np.ones((2, *mask.shape), np.float32), mask, np.eye(4)[[2, 1, 0, 3]])

    assert (lesion.voxels, lesion.mask.shape) == (401, (28, 30, 111))


@given(seed=st.integers(0, 10**6), corners=st.integers(3, 12))
def test_filling_agrees_with_a_point_in_polygon_test(seed, corners):
    polygon = np.random.default_rng(seed).uniform(-5, 25, (corners, 2))
    expected = Polygon(polygon).contains_points(np.argwhere(np.ones((17, 21)))).reshape(17, 21)

    assert np.array_equal(fill([polygon], (17, 21)), expected)


def test_a_contour_traced_through_pixel_centres_includes_them():
    expected = np.zeros((8, 8), dtype=bool)
    expected[2:6, 1:4] = True

    assert np.array_equal(fill([np.array([(2.0, 1), (2, 3), (5, 3), (5, 1)])], (8, 8)), expected)


@pytest.mark.parametrize("storage", ["classic", "enhanced"])
def test_a_study_ten_times_larger_needs_about_the_same_memory_for_pixels(write, survey, storage):
    def peak_bytes(slices):
        patient = patient_in(Protocol((256, 256), slices, (3, 1, 1), TIMES_S, AXIAL))
        found = survey(write(patient, storage=storage).folder)
        tracemalloc.start()
        (loaded,) = load_lesions(found)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert loaded.lesion.voxels == patient.lesions[0].mask.sum()
        return peak

    assert peak_bytes(160) < 1.5 * peak_bytes(16)
