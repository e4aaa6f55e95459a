"""Reads attributes as they come: absent, empty or malformed values are all None."""

import math
import re
import struct
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import cache, partial
from typing import Any

from pydicom import Dataset
from pydicom.datadict import keyword_dict
from pydicom.errors import BytesLengthException
from pydicom.multival import ConstrainedList

from dcenode.node.dicom.elements import Elements

DAY_S = 86_400.0
_TIME = re.compile(r"([01]\d|2[0-3]):?([0-5]\d)?:?([0-6]\d(?:\.\d+)?)?")


Source = Dataset | Elements


class Attributes:
    """A view over several data sets, in which the first that has a value wins."""

    __slots__ = ("_lookups", "datasets")

    def __init__(self, *datasets: Source) -> None:
        self.datasets = datasets
        self._lookups = [_lookup(dataset) for dataset in datasets]

    def value(self, *keywords: str) -> Any:
        """The value of the first of these attributes that has one."""
        for keyword in keywords:
            tag = keyword_dict[keyword]
            for tags, value_of in self._lookups:
                if tag in tags and (value := value_of(tag)) is not None:
                    return value
        return None

    def values(self, *keywords: str) -> Sequence[Any]:
        value = self.value(*keywords)
        if value is None:
            return ()
        return value if _is_many(value.__class__) else (value,)

    def text(self, *keywords: str) -> str:
        if (value := self.value(*keywords)) is None:
            return ""
        return ("\\".join(map(str, value)) if _is_many(value.__class__) else str(value)).strip()

    def words(self, *keywords: str) -> tuple[str, ...]:
        return tuple([str(value).strip().upper() for value in self.values(*keywords)])

    def numbers(self, *keywords: str, count: int) -> tuple[float, ...] | None:
        try:
            numbers = tuple(map(float, self.values(*keywords)))
        except (TypeError, ValueError):
            return None
        return numbers if len(numbers) == count and all(map(math.isfinite, numbers)) else None

    def number(self, *keywords: str) -> float | None:
        if (value := self.value(*keywords)) is None:
            return None
        try:
            (number,) = map(float, value) if _is_many(value.__class__) else (float(value),)
        except (TypeError, ValueError):
            return None
        return number if math.isfinite(number) else None

    def integer(self, *keywords: str) -> int | None:
        number = self.number(*keywords)
        return None if number is None else int(number)

    def private_number(self, group: int, offset: int, creator: str, layout: str) -> float | None:
        """`layout` unpacks the bytes that are left where implicit VR has lost the type."""
        for tags, value_of in self._lookups:
            for block in sorted(_private_creators(group).intersection(tags)):
                tag = group << 16 | (block & 0xFF) << 8 | offset
                if tag in tags and value_of(block) == creator:
                    with suppress(TypeError, ValueError, struct.error):
                        value = value_of(tag)
                        is_bytes = isinstance(value, bytes)
                        return float(struct.unpack(layout, value)[0] if is_bytes else value)
        return None

    def items(self, *path: str) -> list["Attributes"]:
        """The items of a sequence, or of sequences within sequences."""
        items = [Attributes(item) for item in self.values(path[0]) if isinstance(item, Source)]
        return [inner for item in items for inner in item.items(*path[1:])] if path[1:] else items

    def code_meanings(self, keyword: str) -> str:
        return " ".join(item.text("CodeMeaning") for item in self.items(keyword))

    def moment_s(self, prefix: str) -> float | None:
        """For a prefix such as "Content", its date and time in seconds."""
        return seconds(self.text(f"{prefix}Date", "StudyDate"), self.text(f"{prefix}Time"))


def seconds(day: str, time: str) -> float | None:
    """Seconds from the start of the calendar. A malformed date counts as the first day."""
    match = _TIME.match(time)
    if match is None:
        return None
    hours, minutes, second = (float(part or 0) for part in match.groups())
    parsed = parse_date(day)
    return (parsed.toordinal() if parsed else 0) * DAY_S + hours * 3600 + minutes * 60 + second


def parse_date(text: str) -> date | None:
    try:
        return date.fromisoformat(text.replace(".", ""))
    except ValueError:
        return None


def frame_attributes(dataset: Source) -> Iterator[Attributes]:
    """One view a frame, so that classic and multi-frame objects share all later code."""
    header = Attributes(dataset)
    shared = [
        macro
        for group in header.values("SharedFunctionalGroupsSequence")
        for macro in _macros(group)
    ]
    groups = header.values("PerFrameFunctionalGroupsSequence")
    if not groups:
        yield Attributes(*shared, dataset) if shared else header
    for group in groups:
        # Vendors' private groups repeat standard attributes, so they come after the standard ones.
        yield Attributes(*_macros(group), *shared, *_macros(group, private=True), dataset)


def _macros(group: Source, *, private: bool = False) -> list[Source]:
    tags, value_of = _lookup(group)
    values = [value_of(tag) for tag in sorted(tags) if tag >> 16 & 1 == private]
    return [one[0] for one in values if _is_many(one.__class__) and isinstance(one[0], Source)]


def _lookup(dataset: Source) -> tuple[Collection[int], Callable[[int], Any]]:
    """Its tags, and what gives the value of each."""
    if isinstance(dataset, Elements):
        return dataset.places, dataset.value
    return dataset.keys(), partial(_value, dataset)


def _value(dataset: Dataset, tag: int) -> Any:
    try:
        element = dataset[tag]
    except (BytesLengthException, OverflowError, ValueError):
        return None
    return None if element.is_empty else element.value


@cache
def _is_many(kind: Any) -> bool:
    return issubclass(kind, ConstrainedList | list)


@cache
def _private_creators(group: int) -> frozenset[int]:
    return frozenset(range(group << 16 | 0x10, group << 16 | 0x100))
