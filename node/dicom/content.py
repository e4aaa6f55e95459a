"""The content of a Structured Report, as text for a person."""

from collections.abc import Iterator

from pydicom import Dataset

from dcenode.node.dicom.attributes import Attributes

# These serve machines: references, identifiers and coordinates.
_HIDDEN_TYPES = {"COMPOSITE", "IMAGE", "SCOORD", "SCOORD3D", "UIDREF"}
_HIDDEN_CONCEPTS = {"Image Library", "Language of Content Item and Descendants", "Observer Type"}


def report_text(report: Dataset) -> str:
    return "\n".join(_lines(Attributes(report), depth=0))


def _lines(item: Attributes, depth: int) -> Iterator[str]:
    name = item.code_meanings("ConceptNameCodeSequence")
    if item.text("ValueType") in _HIDDEN_TYPES or name in _HIDDEN_CONCEPTS:
        return
    value = item.text("TextValue") or item.code_meanings("ConceptCodeSequence")
    for measured in item.items("MeasuredValueSequence"):
        unit = measured.items("MeasurementUnitsCodeSequence")[0].text("CodeValue")
        value = f"{measured.number('NumericValue'):g} {unit.strip('{}')}"
    yield "  " * depth + (f"{name}: {value}" if value else name)
    for child in item.items("ContentSequence"):
        yield from _lines(child, depth + 1)
