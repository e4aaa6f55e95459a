"""dcmqi and plastimatch, on an oblique, prone phantom with a ring-shaped lesion."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813
from scipy import ndimage

from dcenode.training.phantom.lesion_spec import LesionSpec
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import PRONE, Protocol, tilted

PROTOCOL = Protocol((200, 120), 24, (2.5, 1.1, 1.3), (0, 120, 420), tilted(PRONE, (9, -7, 12)))


@pytest.fixture(scope="module")
def ring():
    patient = make_patient(
        6, PROTOCOL, lesions=[LesionSpec((50, -10, 5), (14, 12, 11), shape="ring")]
    )
    mask = patient.lesions[0].mask
    assert any((ndimage.binary_fill_holes(one) != one).any() for one in mask)
    return patient


@pytest.fixture
def truth_file(ring, tmp_path):
    image = sitk.GetImageFromArray(ring.lesions[0].mask.astype(np.uint8))
    spacing = PROTOCOL.spacing_mm[::-1]
    image.SetSpacing(spacing)
    image.SetOrigin(ring.affine[:3, 3])
    image.SetDirection((ring.affine[:3, 2::-1] / spacing).ravel())
    sitk.WriteImage(image, tmp_path / "truth.nrrd")
    return tmp_path / "truth.nrrd"


def run(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def dcmqi(name):
    return Path(sys.executable).with_name(name)


def test_a_seg_written_by_dcmqi(ring, write, load, same_voxels, truth_file, tmp_path):
    study = write(ring, roi_format="none")
    code = {"CodeValue": "4147007", "CodingSchemeDesignator": "SCT", "CodeMeaning": "Mass"}
    segment = {
        "labelID": 1,
        "SegmentedPropertyCategoryCodeSequence": code,
        "SegmentedPropertyTypeCodeSequence": code,
        "SegmentAlgorithmType": "MANUAL",
    }
    metadata = {"SeriesNumber": "300", "InstanceNumber": "1", "segmentAttributes": [[segment]]}
    (tmp_path / "seg.json").write_text(json.dumps(metadata))
    run(
        *(dcmqi("itkimage2segimage"), "--inputImageList", truth_file),
        *("--inputDICOMList", ",".join(map(str, study.phase_paths[1]))),
        *("--inputMetadata", tmp_path / "seg.json", "--outputDICOM", tmp_path / "seg.dcm"),
    )
    (loaded,) = load(study.folder, tmp_path / "seg.dcm")

    assert same_voxels(loaded.stack, loaded.mask, truth_file)


def test_a_seg_read_by_dcmqi(ring, write, load, same_voxels, tmp_path):
    study = write(ring)
    run(dcmqi("segimage2itkimage"), "--inputDICOM", *study.roi_paths, "--outputDirectory", tmp_path)
    (loaded,) = load(study.folder)

    assert same_voxels(loaded.stack, loaded.mask, tmp_path / "1.nrrd")


def test_an_rtstruct_written_by_plastimatch(
    ring, write, load, same_voxels, truth_file, tool, tmp_path
):
    study = write(ring, roi_format="none", series="per-phase")
    run(
        *(tool("plastimatch"), "convert", "--input-ss-img", truth_file),
        *("--referenced-ct", study.phase_paths[1][0].parent, "--output-dicom", tmp_path / "rt"),
    )
    (loaded,) = load(study.folder, tmp_path / "rt")

    assert same_voxels(loaded.stack, loaded.mask, truth_file)


def test_an_rtstruct_filled_by_plastimatch(
    ring, write, load, same_voxels, truth_file, tool, tmp_path
):
    study = write(ring, roi_format="rtstruct-keyhole")
    run(
        *(tool("plastimatch"), "convert", "--input", *study.roi_paths, "--fixed", truth_file),
        *("--output-labelmap", tmp_path / "filled.nrrd"),
    )
    (loaded,) = load(study.folder)

    assert same_voxels(loaded.stack, loaded.mask, tmp_path / "filled.nrrd")
