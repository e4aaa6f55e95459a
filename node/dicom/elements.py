"""Finds where the elements of an encoded data set lie, in one bounded pass.

pydicom builds objects for every element and item, with no limit on their number or depth. Here
it converts only the values that are asked for, and those that a series repeats only once.
"""

import struct
from functools import lru_cache
from mmap import mmap
from typing import Any

from pydicom.charset import convert_encodings
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.errors import BytesLengthException
from pydicom.tag import BaseTag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from dcenode.node.dicom.files import OverLimitError

Encoded = bytes | mmap

MAX_ELEMENTS = 2_000_000  # a multi-frame image has up to 200 a frame
MAX_ITEMS = 300_000  # and up to 40 of these
ALL_TAGS = range(0xFFFE0000)
_CHARACTER_SET = 0x00080005
_DELIMITERS = 0xFFFE  # their group
_ITEM, _END_OF_ITEM, _END_OF_SEQUENCE = 0xE000, 0xE00D, 0xE0DD
_UNDEFINED = 0xFFFFFFFF
_LONG_VRS = frozenset(vr.encode() for vr in EXPLICIT_VR_LENGTH_32)
_MAY_BE_SEQUENCES = (b"SQ", b"UN", b"")
_LONGEST_VALUE_BYTES = 1024  # of those that a summary reads, the longest allowed has 64 characters


class Elements:
    """One data set or item. Keep the encoded bytes open for as long as it is used."""

    __slots__ = ("_data", "_is_little", "character_set", "places")

    def __init__(self, data: Encoded, character_set: bytes, *, is_little: bool) -> None:
        self._data, self.character_set, self._is_little = data, character_set, is_little
        # By tag: the VR, start and end of a value, or the items of a sequence.
        self.places: dict[int, tuple[bytes, int, int] | list[Elements]] = {}

    def raw(self, tag: int) -> bytes:
        place = self.places.get(tag)
        return self._data[place[1] : place[2]] if isinstance(place, tuple) else b""

    def value(self, tag: int) -> Any:
        """As pydicom gives it; None if it is empty, malformed or bulk data. Do not change it."""
        place = self.places[tag]
        if isinstance(place, list):
            return place or None
        vr, start, end = place
        if end - start > _LONGEST_VALUE_BYTES:
            return None
        return _converted(tag, vr, self._data[start:end], self.character_set, self._is_little)


@lru_cache(maxsize=4096)
def _converted(tag: int, vr: bytes, value: bytes, character_set: bytes, is_little: bool) -> Any:
    raw = RawDataElement(BaseTag(tag), vr.decode() or None, len(value), value, 0, not vr, is_little)
    try:
        element = convert_raw_data_element(raw, encoding=_encodings(character_set))
    except (BytesLengthException, OverflowError, ValueError):
        return None
    return None if element.is_empty or element.VR == "SQ" else element.value


@lru_cache(maxsize=64)
def _encodings(character_set: bytes) -> list[str]:
    return convert_encodings(character_set.decode("latin-1").rstrip(" \0").split("\\"))


class Walk:
    """As lenient as pydicom: what is cut off ends where the bytes do, and VRs may go missing."""

    def __init__(self, data: Encoded, max_depth: int, *, is_little: bool = True) -> None:
        self._data, self._max_depth, self._is_little = data, max_depth, is_little
        order = "<" if is_little else ">"
        self._explicit_head = struct.Struct(f"{order}HH2sH").unpack_from
        self._implicit_head = struct.Struct(f"{order}HHL").unpack_from
        self._item_tag = struct.pack(f"{order}HH", _DELIMITERS, _ITEM)
        self._end_of_sequence = struct.pack(f"{order}HHL", _DELIMITERS, _END_OF_SEQUENCE, 0)
        self._elements_allowed = iter(range(MAX_ELEMENTS))
        self._items_allowed = iter(range(MAX_ITEMS))

    def data_set(self, start: int, tags: range) -> tuple[Elements, int]:
        """Stops before the first element outside `tags`, and gives that position too."""
        end = len(self._data)
        return self._elements(start, end, end, tags, b"", 0, is_explicit=True)

    def _elements(
        self,
        at: int,
        stop: int,
        end: int,
        tags: range,
        character_set: bytes,
        depth: int,
        *,
        is_explicit: bool,
    ) -> tuple[Elements, int]:
        """No element begins at `stop` or later, and none reaches beyond `end`."""
        data, explicit_head, implicit_head = self._data, self._explicit_head, self._implicit_head
        elements = Elements(data, character_set, is_little=self._is_little)
        places, first, beyond = elements.places, tags.start, tags.stop
        first_vr = data[at + 4 : at + 6]
        is_explicit = is_explicit and first_vr.isalpha() and first_vr.isupper()
        for _ in self._elements_allowed:
            if at >= stop or at + 8 > end:
                return elements, at
            group, number, vr, length = explicit_head(data, at)
            if not first <= (tag := group << 16 | number) < beyond:
                return elements, at
            if not (is_explicit and b"AA" <= vr <= b"ZZ"):
                vr, length = b"", implicit_head(data, at)[2]
            elif vr in _LONG_VRS:
                if (at := at + 4) + 8 > end:
                    return elements, end
                length = implicit_head(data, at)[2]
            start = at + 8
            at = start + length
            if length == _UNDEFINED or (
                vr in _MAY_BE_SEQUENCES and length and data[start : start + 4] == self._item_tag
            ):
                places[tag], reached = self._items(start, min(at, end), vr, elements, depth + 1)
                at = reached if length == _UNDEFINED else at
            else:
                places[tag] = vr, start, at if at < end else end
                if tag == _CHARACTER_SET:
                    elements.character_set = elements.raw(tag)[:_LONGEST_VALUE_BYTES]
        raise OverLimitError(f"has over {MAX_ELEMENTS:,} elements")

    def _items(
        self, at: int, end: int, vr: bytes, parent: Elements, depth: int
    ) -> tuple[list[Elements], int]:
        if depth > self._max_depth:
            raise OverLimitError(f"has sequences nested over {self._max_depth} deep")
        items: list[Elements] = []
        character_set = parent.character_set
        for _ in self._items_allowed:
            if at + 8 > end:
                return items, end
            group, number, length = self._implicit_head(self._data, at)
            if group != _DELIMITERS:  # no item, or the one before gave a wrong length
                found = self._data.find(self._end_of_sequence, at, end)
                return items, end if found < 0 else found + 8
            at += 8
            if number == _END_OF_SEQUENCE:
                return items, at
            if number == _END_OF_ITEM:
                continue
            stop = at + length
            if vr in _MAY_BE_SEQUENCES:  # otherwise a fragment of compressed pixels
                item, reached = self._elements(
                    at, stop, end, ALL_TAGS, character_set, depth, is_explicit=bool(vr)
                )
                items.append(item)
                stop = reached if length == _UNDEFINED else max(stop, reached)
            at = stop
        raise OverLimitError(f"has over {MAX_ITEMS:,} sequence items")
