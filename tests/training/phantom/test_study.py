"""The written files, as programs other than the node read them."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom.fileset import FileSet

from dcenode.training.phantom.anatomy import breast_centre_mm
from dcenode.training.phantom.layout import (
    LAYOUTS,
    CharacterSet,
    Decoy,
    Layout,
    Storage,
    TransferSyntax,
)
from dcenode.training.phantom.lesion_spec import LesionSpec
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import AXIAL, PRONE, TINY, tilted
from dcenode.training.phantom.study import write_study

OBLIQUE = replace(TINY, slices=12, spacing_mm=(4, 1.8, 2.1), orientation=tilted(PRONE, (9, 4, 7)))


@pytest.fixture(scope="module")
def patient():
    ring = LesionSpec(breast_centre_mm(OBLIQUE, "left"), (14, 12, 13), shape="ring")
    return make_patient(3, OBLIQUE, lesions=[ring])


def on_grid(path, patient):
    """A mask that another program wrote, looked up at the centre of each of our voxels."""
    mask = SimpleITK.ReadImage(path)
    spacing_mm = np.array(patient.protocol.spacing_mm)
    resampled = SimpleITK.Resample(
        mask,
        size=patient.protocol.shape[::-1],
        interpolator=SimpleITK.sitkNearestNeighbor,
        outputOrigin=patient.affine[:3, 3].tolist(),
        outputSpacing=spacing_mm[::-1].tolist(),
        outputDirection=(patient.affine[:3, :3] / spacing_mm)[:, ::-1].ravel().tolist(),
    )
    return SimpleITK.GetArrayFromImage(resampled) > 0


def uids(study):
    headers = [pydicom.dcmread(path) for path in study.paths]
    keywords = ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")
    return {header[keyword].value for header in headers for keyword in keywords}


@pytest.mark.parametrize("name", ["philips", "enhanced", "legacy-enhanced", "disc"])
def test_the_same_patient_gives_the_same_bytes(patient, tmp_path, name):
    def contents(folder):
        write_study(patient, folder, LAYOUTS[name])
        return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}

    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_other_seeds_and_layouts_share_no_uid(tmp_path):
    first = uids(write_study(make_patient(1), tmp_path / "a"))
    assert len(first) == 64 + 1 + 2 + 1 + 1
    assert not first & uids(write_study(make_patient(2), tmp_path / "b"))
    assert not first & uids(write_study(make_patient(1), tmp_path / "c", LAYOUTS["ge"]))


def test_another_roi_object_fits_the_same_images(patient, tmp_path):
    first = write_study(patient, tmp_path / "a")
    revised = write_study(patient, tmp_path / "b", Layout(roi_revision=1))
    assert len(uids(revised) - uids(first)) == 2  # its instance and its series
    old, new = (pydicom.dcmread(study.roi_paths[0]) for study in (first, revised))
    assert new.ContentTime > old.ContentTime


@pytest.mark.parametrize("scaling", ["none", "per-frame"])
def test_itk_reads_the_true_signal_at_the_true_place(patient, tmp_path, scaling):
    study = write_study(patient, tmp_path, Layout(frame_order="random", scaling=scaling))
    for phase, paths in enumerate(study.phase_paths):
        image = SimpleITK.ReadImage([str(path) for path in paths], SimpleITK.sitkFloat32)
        assert np.array_equal(SimpleITK.GetArrayFromImage(image), patient.signal[phase])
    position_mm = (patient.affine @ (5, 20, 70, 1))[:3]
    assert image.TransformIndexToPhysicalPoint((70, 20, 5)) == pytest.approx(position_mm, abs=1e-3)


def test_only_philips_private_slope_puts_the_phases_on_one_scale(patient, tmp_path):
    study = write_study(patient, tmp_path, LAYOUTS["philips"])
    for phase, paths in enumerate(study.phase_paths):
        image = pydicom.dcmread(paths[6])
        public = image.pixel_array * image.RescaleSlope + image.RescaleIntercept
        value = public / (image.RescaleSlope * image[0x2005100E].value)
        assert np.array_equal(value, patient.signal[phase, 6])
        assert np.array_equal(public, value) == (phase == 3)


@pytest.mark.parametrize("syntax", get_args(TransferSyntax))
def test_every_transfer_syntax_is_lossless(patient, tmp_path, syntax):
    layout = Layout(vendor="ge", storage="enhanced", transfer_syntax=syntax)
    image = pydicom.dcmread(write_study(patient, tmp_path, layout).image_paths[0])
    assert image.file_meta.TransferSyntaxUID.is_compressed == syntax.startswith(("jpeg", "rle"))
    assert np.array_equal(image.pixel_array.reshape(patient.signal.shape), patient.signal)


@pytest.mark.parametrize("character_set", get_args(CharacterSet))
def test_names_survive_each_character_set(patient, tmp_path, character_set):
    names = {"utf-8": "Fantôme", "cyrillic": "Фантом", "japanese": "ファントム", "chinese": "体模"}
    study = write_study(patient, tmp_path, Layout(character_set=character_set))
    for path in (study.paths[0], study.paths[-1]):
        assert pydicom.dcmread(path).PatientName == f"{names.get(character_set, 'Phantom')}^0001"


@pytest.mark.parametrize(
    "layout",
    [
        *(Layout(storage=storage, decoys=get_args(Decoy)) for storage in get_args(Storage)),
        replace(LAYOUTS["enhanced-philips"], roi_format="rtstruct-keyhole", roi_tissue=True),
        Layout(roi_format="seg-fractional", roi_grid="finer", transfer_syntax="jpeg-ls"),
    ],
    ids=lambda layout: f"{layout.storage} {layout.roi_format}",
)
def test_dciodvfy_finds_no_error(patient, tmp_path, tool, layout):
    study = write_study(patient, tmp_path, layout)
    one_a_series = {path.parent: path for path in study.image_paths}.values()
    for path in (*one_a_series, *study.roi_paths):
        done = subprocess.run([tool("dciodvfy"), path], capture_output=True, text=True)
        assert done.stderr
        assert [line for line in done.stderr.splitlines() if "Error" in line] == []


@pytest.mark.parametrize("grid", ["same", "finer", "cropped", "flipped"])
def test_dcmqi_reads_the_true_mask(patient, tmp_path, grid):
    study = write_study(patient, tmp_path / "study", Layout(roi_grid=grid))
    dcmqi = Path(sys.executable).with_name("segimage2itkimage")
    options = ["--inputDICOM", study.roi_paths[0], "--outputDirectory", tmp_path]
    subprocess.run([dcmqi, *options], check=True, capture_output=True)
    assert np.array_equal(on_grid(tmp_path / "1.nrrd", patient), patient.lesions[0].mask)


@pytest.mark.parametrize("roi_format", ["rtstruct", "rtstruct-keyhole"])
def test_plastimatch_fills_the_true_mask(tmp_path, tool, roi_format):
    axial = replace(OBLIQUE, orientation=AXIAL)
    ring = LesionSpec(breast_centre_mm(axial, "left"), (14, 12, 13), shape="ring")
    patient = make_patient(3, axial, lesions=[ring])
    study = write_study(patient, tmp_path / "study", Layout(roi_format=roi_format))
    fixed = tmp_path / "fixed.nrrd"
    SimpleITK.WriteImage(SimpleITK.ReadImage([str(p) for p in study.phase_paths[0]]), fixed)
    options = ["--input", study.roi_paths[0], "--fixed", fixed, "--output-prefix", tmp_path / "out"]
    if roi_format == "rtstruct":
        options.append("--xor-contours")
    subprocess.run([tool("plastimatch"), "convert", *options], check=True, capture_output=True)
    (filled,) = (tmp_path / "out").iterdir()
    assert np.array_equal(on_grid(filled, patient), patient.lesions[0].mask)


def test_a_disc_lists_every_object_in_its_dicomdir(patient, tmp_path):
    study = write_study(patient, tmp_path, LAYOUTS["disc"])
    listed = {Path(instance.path) for instance in FileSet(tmp_path / "DICOMDIR")}
    assert listed == set(study.paths)
    assert not list(tmp_path.rglob("*.dcm"))
    assert (tmp_path / "VIEWER" / "VIEWER.EXE").is_file()


def test_midnight_falls_inside_the_dynamic(patient, tmp_path):
    study = write_study(patient, tmp_path, LAYOUTS["midnight"])
    first, last = (pydicom.dcmread(study.phase_paths[phase][0]) for phase in (0, -1))
    assert first.AcquisitionDate < last.AcquisitionDate
    assert first.AcquisitionTime > last.AcquisitionTime


def test_the_ambl_seg_refers_to_the_registered_copy(patient, tmp_path):
    study = write_study(patient, tmp_path, LAYOUTS["ambl"])
    headers = [pydicom.dcmread(path) for path in study.image_paths]
    names = {header.SeriesInstanceUID: header.SeriesDescription for header in headers}
    seg = pydicom.dcmread(study.roi_paths[0])
    referenced = names.pop(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
    assert referenced == "Registered AX Sen Vibrant MultiPhase"
    assert set(names.values()) == {"AX Sen Vibrant MultiPhase", "AX Sen Vibrant MASK"}
    (segment,) = seg.SegmentSequence
    assert (segment.SegmentLabel, segment.SegmentDescription) == ("Mass", "Tumor")
