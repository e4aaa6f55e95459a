"""The pixels of an ordinary uncompressed image, taken straight from its file.

pydicom would take ten times as long to parse the header as to read the pixels. Whatever is not
ordinary is left to it.
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.datadict import keyword_dict

from dcenode.node.dicom.files import reading
from dcenode.node.dicom.header import HeaderLimits, read_header

_PIXEL_DATA_HEADS = {  # up to the length
    uid.ExplicitVRLittleEndian: b"\xe0\x7f\x10\x00OW\0\0",
    uid.ImplicitVRLittleEndian: b"\xe0\x7f\x10\x00",
}
_PHOTOMETRIC = keyword_dict["PhotometricInterpretation"]
_FORMAT = [
    keyword_dict[keyword]
    for keyword in (
        "SamplesPerPixel",
        "Rows",
        "Columns",
        "BitsAllocated",
        "BitsStored",
        "PixelRepresentation",
    )
]
_ANY_FILE = HeaderLimits()


@dataclass(frozen=True, slots=True)
class PixelLayout:
    start: int  # in the file
    rows: int
    columns: int
    bits_stored: int  # of 16
    is_signed: bool

    def read_rows(self, path: Path, rows: slice) -> NDArray[Any]:
        count, row_bytes = rows.stop - rows.start, 2 * self.columns
        with reading(path), path.open("rb", buffering=0) as file:
            file.seek(self.start + rows.start * row_bytes)
            return self.values(file.read(count * row_bytes), 0, count)

    def values(self, content: bytes, start: int, rows: int) -> NDArray[Any]:
        kind = "<i2" if self.is_signed else "<u2"
        pixels = np.frombuffer(content, kind, rows * self.columns, start)
        # The unused bits may hold anything, such as an overlay.
        if unused := 16 - self.bits_stored:
            pixels = pixels << unused >> unused if self.is_signed else pixels & (0xFFFF >> unused)
        return pixels.reshape(rows, self.columns)


def plain_pixels(path: Path) -> NDArray[Any] | None:
    """The stored values of a file of one frame, or None if it is not ordinary."""
    found = read_plain(path)
    return found and found[1]


def read_plain(path: Path) -> tuple[PixelLayout, NDArray[Any]] | None:
    with reading(path), path.open("rb", buffering=0) as file:
        content = file.readall()
        header = read_header(content, _ANY_FILE)
        head = _PIXEL_DATA_HEADS.get(header.syntax)
    numbers = list(map(header.elements.raw, _FORMAT))
    if head is None or any(len(number) != 2 for number in numbers):
        return None
    samples, rows, columns, allocated, stored, signed = struct.unpack("<6H", b"".join(numbers))
    is_grey = samples == 1 and header.elements.raw(_PHOTOMETRIC).startswith(b"MONOCHROME")
    if not (is_grey and 0 < stored <= allocated == 16 and signed < 2):
        return None
    size_bytes, start = 2 * rows * columns, len(content) - header.bytes_after
    head += struct.pack("<I", size_bytes)
    if not content.startswith(head, start) or header.bytes_after < len(head) + size_bytes:
        return None
    layout = PixelLayout(start + len(head), rows, columns, stored, bool(signed))
    return layout, layout.values(content, layout.start, rows)
