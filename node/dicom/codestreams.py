"""A compressed frame states its own size, and decoders allocate that, whatever the header says."""

import io
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, cast

from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.filereader import read_dataset, read_preamble

from dcenode.node.dicom.files import UnreadableFileError, decode_frames, parse, reading

_JPEG = {*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes}
_JPEG_2000_START = b"\xff\x4f\xff\x51"
_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_FILL = 0xFF
_ELEMENT_HEAD_BYTES = 12


def checked_frames(path: Path, indices: Sequence[int], *, stream: bool) -> Iterator[NDArray[Any]]:
    """As `decode_frames`, but a frame of another size than the header's is never decoded."""
    with reading(path), path.open("rb") as file:
        syntax = read_syntax(file)
        if syntax in _JPEG or syntax in uid.JPEG2000TransferSyntaxes:
            file.seek(0)
            header = parse(file, pixels=False)
            start = file.seek(_ELEMENT_HEAD_BYTES, io.SEEK_CUR)
            count, offsets = int(header.get("NumberOfFrames") or 1), None
            if "ExtendedOffsetTable" in header:
                offsets = header.ExtendedOffsetTable, header.ExtendedOffsetTableLengths
            for index in indices:
                file.seek(start)
                frame = get_frame(file, index, extended_offsets=offsets, number_of_frames=count)
                samples = _jpeg_samples(frame) if syntax in _JPEG else _jpeg_2000_samples(frame)
                if samples != header.Rows * header.Columns:
                    raise UnreadableFileError(path, "has a frame of another size than it states")
    return decode_frames(path, indices, stream=stream)


def read_syntax(file: BinaryIO) -> str | None:
    """The transfer syntax that a file states. It is left at the start of its data set."""
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, vr, length: tag >> 16 != 2)
    return cast("str | None", meta.get("TransferSyntaxUID"))


def _jpeg_samples(frame: bytes) -> int:
    position = 2
    while (marker := frame[position + 1]) not in _FRAME_MARKERS:
        position += 1 if marker == _FILL else 2 + struct.unpack_from(">H", frame, position + 2)[0]
    rows, columns, components = struct.unpack_from(">HHB", frame, position + 5)
    return int(rows * columns * components)


def _jpeg_2000_samples(frame: bytes) -> int:
    start = frame.index(_JPEG_2000_START)  # some writers wrap it as a JP2 file
    right, bottom, left, top, components = struct.unpack_from(">4I16xH", frame, start + 8)
    return int((right - left) * (bottom - top) * components)
