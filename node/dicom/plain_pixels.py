"""The pixels of an ordinary uncompressed image, found by stepping over its header.

pydicom would take ten times as long to parse the header as to read the pixels. Whatever is not
ordinary is left to it, and so are all errors.
"""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pydicom.valuerep import EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32

_META_START = 132
_META, _IMAGE, _PIXELS, _ITEMS = 0x0002, 0x0028, 0x7FE0, 0xFFFE  # groups
_SYNTAX, _PIXEL_DATA = (_META, 0x0010), (_PIXELS, 0x0010)
_PHOTOMETRIC = (_IMAGE, 0x0004)
# Samples a pixel, rows, columns, bits allocated, bits stored, and whether values are signed.
_FORMAT = [(_IMAGE, element) for element in (0x0002, 0x0010, 0x0011, 0x0100, 0x0101, 0x0103)]
_ITEM_START = 0xE000
_UNDEFINED = 0xFFFFFFFF
_IS_EXPLICIT = {ExplicitVRLittleEndian.encode(): True, ImplicitVRLittleEndian.encode(): False}
_SHORT_VRS = frozenset(vr.encode() for vr in EXPLICIT_VR_LENGTH_16)
_LONG_VRS = frozenset(vr.encode() for vr in EXPLICIT_VR_LENGTH_32)
_EXPLICIT_HEAD = struct.Struct("<HH2sH").unpack_from
_LONG_LENGTH = struct.Struct("<I").unpack_from


def plain_pixels(path: Path) -> NDArray[Any] | None:
    """The stored values of a file of one frame, or None if it is not ordinary."""
    try:
        content = path.read_bytes()
        values = _top_level(memoryview(content))
        samples, rows, columns, allocated, stored, signed = (
            struct.unpack("<H", values[tag])[0] for tag in _FORMAT
        )
        is_grey = samples == 1 and bytes(values[_PHOTOMETRIC]).startswith(b"MONOCHROME")
        pixel_data = values[_PIXEL_DATA]
    except (KeyError, OSError, struct.error):
        return None
    if not (is_grey and 0 < stored <= allocated == 16 and signed < 2):
        return None
    if len(pixel_data) != 2 * rows * columns:
        return None
    pixels = np.frombuffer(pixel_data, "<i2" if signed else "<u2").reshape(rows, columns)
    if stored == allocated:
        return pixels
    # The unused bits may hold anything, such as an overlay.
    unused = allocated - stored
    return np.asarray(pixels << unused >> unused if signed else pixels & (2**stored - 1))


def _top_level(content: memoryview) -> dict[tuple[int, int], memoryview]:
    """The values of the groups that matter here; none if the encoding is not the expected one."""
    values: dict[tuple[int, int], memoryview] = {}
    if bytes(content[_META_START - 4 : _META_START]) != b"DICM":
        return values
    position, depth, in_meta, is_explicit = _META_START, 0, True, True
    while True:
        group, element, vr, length = _EXPLICIT_HEAD(content, position)
        if in_meta and group != _META:
            in_meta, is_explicit = False, _IS_EXPLICIT[bytes(values[_SYNTAX]).rstrip(b"\0 ")]
        position += 8
        if not is_explicit or group == _ITEMS:
            (length,) = _LONG_LENGTH(content, position - 4)
        elif vr not in _SHORT_VRS:
            (length,) = _LONG_LENGTH(content, position)
            position += 4
            if vr not in _LONG_VRS or (length == _UNDEFINED and vr != b"SQ"):
                return {}
        if length == _UNDEFINED:  # a sequence or an item, up to its delimiter
            depth += 1
            continue
        if depth:
            depth -= group == _ITEMS and element != _ITEM_START
        elif group in (_META, _IMAGE, _PIXELS):
            values[group, element] = content[position : position + length]
            if (group, element) == _PIXEL_DATA:
                return values
        position += length
