"""The quick ways to pixels and to their summaries give what pydicom and NumPy give."""

from contextlib import suppress

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pydicom import Dataset, FileMetaDataset, uid

from dcenode.node.dicom.enhancement import _brightness, coarsen
from dcenode.node.dicom.files import UnreadableFileError
from dcenode.node.dicom.plain_pixels import plain_pixels

NOISE = np.random.default_rng(0).integers(0, 2**16, (6, 5), dtype="<u2")


def image(pixels=NOISE, stored=16, signed=0, syntax=uid.ExplicitVRLittleEndian):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID = uid.MRImageStorage
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize)
    dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = stored, stored - 1, signed
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def saved(dataset, folder):
    dataset.save_as(folder / "image.dcm", enforce_file_format=True)
    return folder / "image.dcm"


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("open_sequence", [False, True])
@pytest.mark.parametrize("open_item", [False, True])
@pytest.mark.parametrize(("stored", "signed"), [(16, 0), (16, 1), (12, 0), (12, 1)])
def test_an_icon_and_unused_bits_do_not_reach_the_pixels(
    tmp_path, syntax, open_sequence, open_item, stored, signed
):
    dataset, icon = image(NOISE, stored, signed, syntax), image(NOISE.T[:2], 9, 1 - signed)
    icon.ReferencedImageSequence = [Dataset()]
    dataset.IconImageSequence = [icon, icon]
    for sequence in (icon["ReferencedImageSequence"], dataset["IconImageSequence"]):
        sequence.is_undefined_length = open_sequence
        sequence[0].is_undefined_length_sequence_item = open_item
    path = saved(dataset, tmp_path)

    assert np.array_equal(plain_pixels(path), pydicom.dcmread(path).pixel_array)


def test_real_files(real_data):
    plain = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
    paths = sorted(real_data("ispy1-1002").glob("series-[1-6]/*"))[::40]
    for path in paths:
        dataset = pydicom.dcmread(path)
        assert dataset.file_meta.TransferSyntaxUID in plain
        assert np.array_equal(plain_pixels(path), dataset.pixel_array)
    assert paths


def test_other_encodings_are_left_to_pydicom(tmp_path):
    compressed, frames = image(), image(np.stack([NOISE, NOISE]))
    compressed.compress(uid.RLELossless)
    deflated = image(syntax=uid.DeflatedExplicitVRLittleEndian)
    for dataset in (compressed, frames, deflated, image(NOISE.astype(np.uint8), 8)):
        assert plain_pixels(saved(dataset, tmp_path)) is None


@pytest.mark.filterwarnings("ignore")
def test_a_cut_file_gives_nothing_and_a_damaged_one_no_other_error(tmp_path):
    path = saved(image(), tmp_path)
    whole = path.read_bytes()
    for place in range(132, len(whole)):
        path.write_bytes(whole[:place])
        with suppress(UnreadableFileError):
            assert plain_pixels(path) is None
        path.write_bytes(whole[:place] + b"\xff" * 4 + whole[place + 4 :])
        with suppress(UnreadableFileError):
            pixels = plain_pixels(path)
            assert pixels is None or pixels.shape == NOISE.shape


@given(arrays(np.int16, (11, 14)), st.integers(1, 11), st.integers(1, 14))
def test_blocks_are_plain_means(pixels, high, wide):
    rows, columns = 11 // high, 14 // wide
    blocks = pixels[: rows * high, : columns * wide].reshape(rows, high, columns, wide)

    assert coarsen(pixels, high, wide) == pytest.approx(blocks.mean(axis=(1, 3)).ravel(), rel=1e-6)


@pytest.mark.parametrize("count", [1, 2, 5, 1000])
def test_brightness_is_numpys_98th_percentile(count):
    values = np.random.default_rng(count).uniform(1, 9, count).astype(np.float32)

    assert _brightness(values) == pytest.approx(np.percentile(values, 98))
