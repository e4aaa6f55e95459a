import struct

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813

from dcenode.models.errors import InputError
from dcenode.node.dicom.nifti import load_nifti


@pytest.fixture
def files(one_lesion, tmp_path):
    def volume(values):
        image = sitk.GetImageFromArray(values)
        spacing = one_lesion.protocol.spacing_mm[::-1]
        image.SetSpacing(spacing)
        image.SetOrigin(one_lesion.affine[:3, 3])
        image.SetDirection((one_lesion.affine[:3, 2::-1] / spacing).ravel())
        return image

    image, mask = tmp_path / "dce.nii", tmp_path / "mask.nii.gz"
    sitk.WriteImage(sitk.JoinSeries([volume(phase) for phase in one_lesion.signal], 0, 90), image)
    sitk.WriteImage(volume(one_lesion.lesions[0].mask.astype(np.uint8) * 255), mask)
    return image, mask


def rewrite(path, change):
    sitk.WriteImage(change(sitk.ReadImage(path)), path)


def test_nifti_and_dicom_give_one_lesion(files, write, load):
    assert load_nifti(*files).content_hash == load(write().folder)[0].lesion.content_hash


def test_a_mask_saved_with_other_axes_is_turned_back(files, one_lesion):
    rewrite(files[1], lambda mask: sitk.DICOMOrient(mask, "SAR"))

    assert load_nifti(*files).content_hash == one_lesion.crops()[0].content_hash


@pytest.mark.parametrize(("units", "step_s"), [(2, None), (2 + 8, 90), (2 + 16, 0.09)])
def test_the_time_step_counts_only_with_its_unit(files, units, step_s):
    header = bytearray(files[0].read_bytes())
    struct.pack_into("B", header, 123, units)
    files[0].write_bytes(header)
    times_s = load_nifti(*files).times_s

    assert (times_s and times_s[1]) == pytest.approx(step_s)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda mask: mask * 0, "empty"),
        (lambda mask: mask[1:], "not on the grid"),
        (lambda mask: mask // 255 + 1, "2 values"),
    ],
)
def test_a_bad_mask_is_named(files, change, message):
    rewrite(files[1], change)

    with pytest.raises(InputError, match=f"mask.nii.gz.*{message}"):
        load_nifti(*files)


@pytest.mark.parametrize("name", ["cut.nii", "cut.nii.gz"])
def test_a_truncated_image_is_refused(files, tmp_path, name):
    cut = tmp_path / name
    sitk.WriteImage(sitk.ReadImage(files[0]), cut)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 4 // 5])

    with pytest.raises(InputError, match=name):
        load_nifti(cut, files[1])


def test_swapped_files_are_named(files):
    with pytest.raises(InputError, match="needs 4"):
        load_nifti(*files[::-1])
