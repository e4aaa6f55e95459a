"""DICOM files in each transfer syntax."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import DataElement, Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import correct_ambiguous_vr, write_data_element
from pydicom.pixels.encoders.base import get_encoder

from dcenode.training.phantom.exam import dataset
from dcenode.training.phantom.layout import TransferSyntax

SYNTAX_UIDS: dict[TransferSyntax, uid.UID] = {
    "explicit": uid.ExplicitVRLittleEndian,
    "implicit": uid.ImplicitVRLittleEndian,
    "deflated": uid.DeflatedExplicitVRLittleEndian,
    "jpeg-lossless": uid.JPEGLosslessSV1,
    "jpeg-ls": uid.JPEGLSLossless,
    "jpeg-2000": uid.JPEG2000Lossless,
    "rle": uid.RLELossless,
}

Frames = NDArray[np.integer[Any]]  # frame, row, column


class FileWriter:
    """Writes files that share most of a header, which it encodes only once.

    That takes a third of the time of `dcmwrite`, and a cohort is tens of thousands of files.
    """

    def __init__(self, shared: Dataset, syntax: TransferSyntax) -> None:
        self._syntax = SYNTAX_UIDS[syntax]
        self._character_set = shared.get("SpecificCharacterSet")
        self._shared = self._encode(shared, self._syntax.is_implicit_VR)
        self._meta = self._encode(
            dataset(
                FileMetaInformationVersion=b"\0\1",
                MediaStorageSOPClassUID=shared.SOPClassUID,
                TransferSyntaxUID=self._syntax,
                ImplementationClassUID=uid.PYDICOM_IMPLEMENTATION_UID,
            )
        )

    def write(self, path: Path, own: Dataset, frames: Frames | None = None) -> None:
        """`own` holds the SOPInstanceUID and whatever else differs from the shared header."""
        if frames is not None:
            own.add(_pixel_data(frames, self._syntax))
        body = _joined(self._shared | self._encode(own, self._syntax.is_implicit_VR))
        if self._syntax.is_deflated:
            body = zlib.compress(body, wbits=-zlib.MAX_WBITS)
            body += b"\0" * (len(body) % 2)
        instance = dataset(MediaStorageSOPInstanceUID=own.SOPInstanceUID)
        meta = _joined(self._meta | self._encode(instance))
        length = _joined(self._encode(dataset(FileMetaInformationGroupLength=len(meta))))
        path.write_bytes(b"".join([bytes(128), b"DICM", length, meta, body]))

    def _encode(self, elements: Dataset, implicit: bool = False) -> dict[int, bytes]:
        encoded = {}
        for element in elements:
            buffer = DicomBytesIO()
            buffer.is_little_endian, buffer.is_implicit_VR = True, implicit
            write_data_element(buffer, element, self._character_set)
            encoded[int(element.tag)] = buffer.getvalue()
        return encoded


def save(whole: Dataset, path: Path, syntax: TransferSyntax, frames: Frames | None = None) -> None:
    """Writes one object. Only `frames` are compressed; without them a JPEG or RLE is explicit."""
    if frames is None and SYNTAX_UIDS[syntax].is_compressed:
        syntax = "explicit"
    correct_ambiguous_vr(whole, is_little_endian=True)
    FileWriter(whole, syntax).write(path, dataset(SOPInstanceUID=whole.SOPInstanceUID), frames)


def _joined(encoded: dict[int, bytes]) -> bytes:
    return b"".join(encoded[tag] for tag in sorted(encoded))


def _pixel_data(frames: Frames, syntax: uid.UID) -> DataElement:
    if not syntax.is_compressed:
        return DataElement("PixelData", "OW", frames.tobytes())
    fragments = encapsulate([_compress(np.ascontiguousarray(frame), syntax) for frame in frames])
    return DataElement("PixelData", "OB", fragments, is_undefined_length=True)


def _compress(frame: Frames, syntax: uid.UID) -> bytes:
    if syntax == uid.JPEGLosslessSV1:
        return _jpeg_lossless(frame)
    return get_encoder(syntax).encode(
        frame,
        rows=frame.shape[0],
        columns=frame.shape[1],
        number_of_frames=1,
        samples_per_pixel=1,
        photometric_interpretation="MONOCHROME2",
        bits_allocated=16,
        bits_stored=16,
        pixel_representation=int(frame.dtype.kind == "i"),
    )


def _jpeg_lossless(frame: Frames) -> bytes:
    """pydicom has no encoder for this one."""
    import gdcm

    writer = gdcm.ImageWriter()  # owns the image, which crashes the process if it is freed twice
    image = writer.GetImage()
    image.SetNumberOfDimensions(2)
    image.SetDimensions((frame.shape[1], frame.shape[0], 1))
    image.SetPhotometricInterpretation(
        gdcm.PhotometricInterpretation(gdcm.PhotometricInterpretation.MONOCHROME2)
    )
    image.SetPixelFormat(gdcm.PixelFormat(1, 16, 16, 15, int(frame.dtype.kind == "i")))
    image.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.ImplicitVRLittleEndian))
    pixels = gdcm.DataElement(gdcm.Tag(0x7FE0, 0x0010))
    pixels.SetByteStringValue(frame.tobytes())
    image.SetDataElement(pixels)
    change = gdcm.ImageChangeTransferSyntax()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
    change.SetInput(image)
    if not change.Change():
        raise RuntimeError("GDCM could not encode a frame as JPEG Lossless")
    fragment = change.GetOutput().GetDataElement().GetSequenceOfFragments().GetFragment(0)
    return bytes(fragment.GetByteValue().GetBuffer().encode("utf-8", "surrogateescape"))
