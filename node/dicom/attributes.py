"""Reads attributes as they come: absent, empty or malformed values are all None."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache
from typing import Any

from pydicom import Dataset
from pydicom.datadict import keyword_dict
from pydicom.errors import BytesLengthException
from pydicom.multival import ConstrainedList
from pydicom.tag import BaseTag

DAY_S = 86_400.0
_TIME = re.compile(r"([01]\d|2[0-3]):?([0-5]\d)?:?([0-6]\d(?:\.\d+)?)?")


class Attributes:
    """A view over several datasets, in which the first that has a value wins."""

    def __init__(self, *datasets: Dataset) -> None:
        self.datasets = datasets

    def value(self, *keywords: str) -> Any:
        """The value of the first of these attributes that has one."""
        for keyword in keywords:
            tag = _tag(keyword)
            for dataset in self.datasets:
                if tag in dataset.keys():  # noqa: SIM118 - many times faster than the dataset's own
                    try:
                        element = dataset[tag]
                    except (BytesLengthException, OverflowError, ValueError):
                        continue
                    if not element.is_empty:
                        return element.value
        return None

    def values(self, *keywords: str) -> Sequence[Any]:
        value = self.value(*keywords)
        if value is None:
            return ()
        return value if isinstance(value, ConstrainedList | list) else (value,)

    def text(self, *keywords: str) -> str:
        return "\\".join(map(str, self.values(*keywords))).strip()

    def words(self, *keywords: str) -> tuple[str, ...]:
        return tuple(str(value).strip().upper() for value in self.values(*keywords))

    def numbers(self, *keywords: str, count: int) -> tuple[float, ...] | None:
        try:
            numbers = tuple(map(float, self.values(*keywords)))
        except (TypeError, ValueError):
            return None
        return numbers if len(numbers) == count and all(map(math.isfinite, numbers)) else None

    def number(self, *keywords: str) -> float | None:
        numbers = self.numbers(*keywords, count=1)
        return None if numbers is None else numbers[0]

    def integer(self, *keywords: str) -> int | None:
        number = self.number(*keywords)
        return None if number is None else int(number)

    def private_number(self, group: int, offset: int, creator: str, layout: str) -> float | None:
        """`layout` unpacks the bytes that are left where implicit VR has lost the type."""
        for dataset in self.datasets:
            try:
                value = dataset.get_private_item(group, offset, creator).value
                return float(struct.unpack(layout, value)[0] if isinstance(value, bytes) else value)
            except (BytesLengthException, KeyError, TypeError, ValueError, struct.error):
                continue
        return None

    def items(self, *path: str) -> list["Attributes"]:
        """The items of a sequence, or of sequences within sequences."""
        items = [Attributes(item) for item in self.values(path[0]) if isinstance(item, Dataset)]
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


def frame_attributes(dataset: Dataset) -> Iterator[Attributes]:
    """One view a frame, so that classic and multi-frame objects share all later code."""
    header = Attributes(dataset)
    shared = [
        macro
        for group in header.values("SharedFunctionalGroupsSequence")
        for macro in _macros(group)
    ]
    groups = header.values("PerFrameFunctionalGroupsSequence")
    for group in groups or [Dataset()]:
        # Vendors' private groups repeat standard attributes, so they come after the standard ones.
        yield Attributes(*_macros(group), *shared, *_macros(group, private=True), dataset)


def _macros(group: Dataset, *, private: bool = False) -> list[Dataset]:
    elements = (element for element in group if element.is_private == private)
    return [element.value[0] for element in elements if element.VR == "SQ" and element.value]


@cache
def _tag(keyword: str) -> BaseTag:
    return BaseTag(keyword_dict[keyword])
