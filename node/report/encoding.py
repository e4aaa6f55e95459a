"""Encodes nested dictionaries as a dataset, many times faster than pydicom's objects do.

A report has thousands of elements, and a radiologist is waiting for it.
"""

import struct
from collections.abc import Mapping
from functools import cache
from io import BytesIO
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.filereader import read_dataset
from pydicom.uid import ExplicitVRLittleEndian
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

# By keyword. A value is text, bytes that are already encoded, floats, or a list of items.
Item = Mapping[str, Any]

_FLOATS = {"FL": "<f4", "FD": "<f8"}
_ITEM_TAG = b"\xfe\xff\x00\xe0"
_LONGEST_SHORT_VALUE = 0xFFFF


def as_dataset(item: Item, codec: str) -> Dataset:
    """pydicom parses only the elements that are used, and saves the others as they are."""
    dataset = read_dataset(BytesIO(_encoded(item, codec)), False, True)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def _encoded(item: Item, codec: str) -> bytes:
    parts: list[bytes] = []
    for keyword in sorted(item, key=keyword_dict.__getitem__):
        tag, vr = _element(keyword)
        value = _value(item[keyword], vr, codec)
        if vr in EXPLICIT_VR_LENGTH_32:
            head = struct.pack("<2s2xI", vr.encode(), len(value))
        elif len(value) > _LONGEST_SHORT_VALUE:
            head = struct.pack("<2s2xI", b"UN", len(value))
        else:
            head = struct.pack("<2sH", vr.encode(), len(value))
        parts += tag, head, value
    return b"".join(parts)


def _value(value: Any, vr: str, codec: str) -> bytes:
    if vr == "SQ":
        items = (_encoded(item, codec) for item in value)
        return b"".join(_ITEM_TAG + struct.pack("<I", len(item)) + item for item in items)
    if vr in _FLOATS:
        return np.asarray(value, _FLOATS[vr]).tobytes()
    text = value if isinstance(value, bytes) else str(value).encode(codec, errors="replace")
    return text + (b"\0" if vr == "UI" else b" ") * (len(text) % 2)


@cache
def _element(keyword: str) -> tuple[bytes, str]:
    tag = keyword_dict[keyword]
    return struct.pack("<HH", *divmod(tag, 0x10000)), dictionary_VR(tag)
