"""The part of a DICOM file before its pixels, within limits that hold whatever the bytes are."""

import math
from dataclasses import dataclass
from io import BytesIO

from pydicom import uid
from pydicom.errors import InvalidDicomError

from dcenode.node.dicom.attributes import Attributes
from dcenode.node.dicom.elements import Elements, Encoded, Walk
from dcenode.node.dicom.files import CHUNK_BYTES, MAX_INFLATED_BYTES, inflated

END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0\x00\x00\x00\x00"
_PREAMBLE_BYTES = 132
_META_TAGS = range(0x00020000, 0x00030000)
_COMMAND_TAGS = range(0x00010000)
_TAGS_BEFORE_PIXELS = range(0x7FE00008)
_LONGEST_INFLATED_HEADER_BYTES = 32 * 2**20


@dataclass(frozen=True)
class HeaderLimits:
    nesting: int = 100
    inflated_bytes: int = MAX_INFLATED_BYTES
    decoded_bytes: float = math.inf


@dataclass(frozen=True)
class Header:
    meta: Attributes
    elements: Elements
    syntax: uid.UID
    is_seekable: bool  # a whole file, whose frames lie at fixed places
    bytes_after: int  # from the start of the pixel data's element

    @property
    def pixel_head_bytes(self) -> int:
        return 8 if self.syntax.is_implicit_VR else 12


def read_header(data: Encoded, limits: HeaderLimits) -> Header:
    has_preamble = data[_PREAMBLE_BYTES - 4 : _PREAMBLE_BYTES] == b"DICM"
    # Some archives export bare data sets, which start with the identifying group.
    if not has_preamble and data[:2] != b"\x08\x00":
        raise InvalidDicomError
    walk = Walk(data, limits.nesting)
    meta_elements, start = walk.data_set(_PREAMBLE_BYTES if has_preamble else 0, _META_TAGS)
    meta = Attributes(meta_elements)
    syntax = meta.value("TransferSyntaxUID") or (
        uid.ExplicitVRLittleEndian
        if data[start + 4 : start + 6].isalpha()
        else uid.ImplicitVRLittleEndian
    )
    size_bytes = len(data)
    is_deflated = syntax == uid.DeflatedExplicitVRLittleEndian
    if is_deflated:
        data, size_bytes = _inflated_start(data, start, limits.inflated_bytes)
        walk, start = Walk(data, limits.nesting), 0
    elif syntax == uid.ExplicitVRBigEndian:
        walk = Walk(data, limits.nesting, is_little=False)
    _, start = walk.data_set(start, _COMMAND_TAGS)  # some receivers leave the request in the file
    elements, end = walk.data_set(start, _TAGS_BEFORE_PIXELS)
    return Header(meta, elements, syntax, has_preamble and not is_deflated, size_bytes - end)


def _inflated_start(data: Encoded, start: int, limit_bytes: int) -> tuple[bytes, int]:
    """Enough to hold any header, and the size of the whole."""
    kept, size_bytes = BytesIO(), 0
    chunks = (data[at : at + CHUNK_BYTES] for at in range(start, len(data), CHUNK_BYTES))
    for part in inflated(chunks, limit_bytes):
        if size_bytes < _LONGEST_INFLATED_HEADER_BYTES:
            kept.write(part)
        size_bytes += len(part)
    return kept.getvalue(), size_bytes
