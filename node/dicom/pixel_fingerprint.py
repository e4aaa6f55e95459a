"""Tells whether two files hold the same encoded pixels, without holding either in memory."""

import hashlib
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple

from dcenode.node.dicom.files import read_file, reading
from dcenode.node.dicom.header import END_OF_FRAGMENTS, HeaderLimits, read_header

_BLOCK_BYTES = 2**20


class PixelFingerprint(NamedTuple):
    compression: str | None
    sha256: str


def fingerprint_pixels(path: Path) -> PixelFingerprint | None:
    """None for an object without pixels."""
    with reading(path), path.open("rb") as file:
        with mmap(file.fileno(), 0, access=ACCESS_READ) as content:
            header = read_header(content, HeaderLimits())
            syntax, at, size_bytes = header.syntax, len(content) - header.bytes_after, len(content)
            if header.bytes_after < 8:
                return None
            if syntax.is_deflated:  # small, by the limit on inflating
                pixels = read_file(path, pixels=True).get("PixelData") or b""
                return PixelFingerprint(None, hashlib.sha256(pixels).hexdigest())
            start = at + header.pixel_head_bytes
            length = int.from_bytes(content[start - 4 : start], "little")
            end = content.rfind(END_OF_FRAGMENTS) if syntax.is_encapsulated else start + length
        digest = hashlib.sha256()
        file.seek(start)
        for at in range(start, min(end, size_bytes), _BLOCK_BYTES):
            digest.update(file.read(min(_BLOCK_BYTES, end - at)))
        return PixelFingerprint(syntax if syntax.is_compressed else None, digest.hexdigest())
