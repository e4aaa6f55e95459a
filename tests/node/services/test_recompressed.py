"""An image comes again under its UID, in another compression."""

import os
import signal
import subprocess

import pytest
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate, generate_frames

from dcenode.node.dicom.decoder import Decoder
from dcenode.node.dicom.instance import read_instance
from dcenode.node.net.objects import Failure, RefusedError


@pytest.fixture
def children():
    """Gives the decoders that have started during this test, and still run."""

    def running():
        command = ["pgrep", "-P", str(os.getpid()), "-f", Decoder.__module__]
        return set(map(int, subprocess.run(command, capture_output=True).stdout.split()))

    before = running()
    return lambda: list(running() - before)


def stored_bytes(parts):
    return [file.read_bytes()[128:] for file in parts.stored_files()]


def damaged(path):
    image = dcmread(path)
    (frame,) = generate_frames(image.PixelData, number_of_frames=1)
    image.PixelData = encapsulate([frame[:60]])
    return image


@pytest.mark.parametrize("storage", ["classic", "enhanced"])
def test_the_same_pixels_in_any_compression_are_one_image(parts, study, storage, children):
    syntaxes = ("rle", "explicit", "deflated", "jpeg-lossless", "jpeg-ls", "jpeg-2000")
    copies = [study(transfer_syntax=one, storage=storage).image_paths[0] for one in syntaxes]
    intake = parts.begin_sending(*copies)
    assert len(children()) == 1
    intake.close()
    assert children() == []
    assert stored_bytes(parts) == [copies[0].read_bytes()[128:]]


def test_one_compression_with_other_bytes_for_the_same_pixels_is_one_image(parts, study):
    first = study(transfer_syntax="jpeg-ls").image_paths[0]
    in_pieces = dcmread(first)
    frames = list(generate_frames(in_pieces.PixelData, number_of_frames=1))
    in_pieces.PixelData = encapsulate(frames, fragments_per_frame=3)
    parts.send(first, in_pieces)
    assert stored_bytes(parts) == [first.read_bytes()[128:]]


@pytest.mark.parametrize("storage", ["classic", "enhanced"])
@pytest.mark.parametrize("compressed_first", [False, True])
def test_one_other_pixel_is_refused(parts, study, storage, compressed_first):
    compressed = dcmread(study(transfer_syntax="jpeg-ls", storage=storage).image_paths[0])
    changed = dcmread(study(storage=storage).image_paths[0])
    pixels = changed.pixel_array.copy()
    pixels.flat[-1] += 1
    changed.PixelData = pixels.tobytes()
    first, second = (compressed, changed) if compressed_first else (changed, compressed)
    with pytest.raises(RefusedError) as raised:
        parts.send(first, second)
    assert raised.value.status == Failure.DUPLICATE_INSTANCE
    assert [dcmread(file).PixelData for file in parts.stored_files()] == [first.PixelData]


def test_a_copy_that_cannot_be_decoded_is_refused_and_the_next_is_judged(parts, study):
    first, second = study().image_paths[0], study(transfer_syntax="jpeg-2000").image_paths[0]
    intake = parts.begin_sending(first)
    with pytest.raises(RefusedError, match="other content"):
        parts.go_on_sending(intake, damaged(second))
    parts.go_on_sending(intake, second).close()
    assert stored_bytes(parts) == [first.read_bytes()[128:]]


def test_a_sound_copy_supersedes_one_that_cannot_be_decoded(parts, study):
    written = study(transfer_syntax="jpeg-2000")
    parts.send(*map(damaged, written.image_paths), *written.roi_paths)
    parts.work()
    parts.send(*study().image_paths)
    before, after = (result["findings"] for result in parts.work(after_s=60)["results"])
    assert "damaged" in before["not_assessed"][0]["reason"] and not before["lesions"]
    assert after["lesions"] and not after["not_assessed"]
    assert len(parts.stored_files()) == len(written.paths) + len(written.image_paths)


def test_a_screenshot_that_is_never_decoded_is_kept_in_both_forms(parts, study):
    copies = [dcmread(study(transfer_syntax=one).image_paths[0]) for one in ("explicit", "rle")]
    for copy in copies:
        del copy.ImagePositionPatient
        copy.SOPClassUID = uid.SecondaryCaptureImageStorage
    parts.send(*copies)
    kept = {dcmread(file).PixelData for file in parts.stored_files()}
    assert kept == {copy.PixelData for copy in copies}


def test_a_decoder_that_crashes_is_replaced(study, children):
    image, decoder = read_instance(study(transfer_syntax="rle").image_paths[0]), Decoder()
    expected = decoder.sha256(image)
    os.kill(children()[0], signal.SIGKILL)
    assert decoder.sha256(image) is None
    assert expected and decoder.sha256(image) == expected
    decoder.close()
