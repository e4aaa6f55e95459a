"""Measures an ROI object before it is parsed: pydicom needs 1 kB for an item of eight bytes."""

import zlib
from collections.abc import Iterator
from typing import BinaryIO

from pydicom import uid

from dcenode.node.dicom import limits
from dcenode.node.dicom.codestreams import read_syntax
from dcenode.node.dicom.instance import Instance

_CHUNK_BYTES = 2**18
_ITEM_TAG = b"\xfe\xff\x00\xe0"


def why_too_large(instance: Instance) -> str | None:
    """Completes "The ROI object ..."."""
    is_structure_set = instance.sop_class == uid.RTStructureSetStorage
    most_bytes = limits.MAX_RTSTRUCT_BYTES if is_structure_set else limits.MAX_SEG_BYTES
    size_bytes = items = 0
    with instance.path.open("rb") as file:
        for chunk in _dataset_chunks(file):
            size_bytes += len(chunk)
            if _ITEM_TAG[0] in chunk:  # a far quicker search, which most pixel data fails
                items += chunk.count(_ITEM_TAG)
            if size_bytes > most_bytes:
                return f"holds over {most_bytes // 2**20:,} MiB"
            if items > limits.MAX_ITEMS:
                return f"holds over {limits.MAX_ITEMS:,} frames, contours and other items"
    return None


def _dataset_chunks(file: BinaryIO) -> Iterator[bytes]:
    is_deflated = read_syntax(file) == uid.DeflatedExplicitVRLittleEndian
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    while not inflater.eof and (chunk := inflater.unconsumed_tail or file.read(_CHUNK_BYTES)):
        yield inflater.decompress(chunk, _CHUNK_BYTES) if is_deflated else chunk
