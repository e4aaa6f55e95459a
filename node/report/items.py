"""The content items that a Structured Report is a tree of."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

from dcenode.node.config.printable import printable
from dcenode.node.dicom.stack import Source
from dcenode.node.report import concepts
from dcenode.node.report.encoding import Item

CONTAINS, CONTEXT, MODIFIER = "CONTAINS", "HAS OBS CONTEXT", "HAS CONCEPT MOD"


def coded(code: Code) -> list[Item]:
    return [
        {
            "CodeValue": code.value,
            "CodingSchemeDesignator": code.scheme_designator,
            "CodeMeaning": code.meaning,
        }
    ]


def reference(sop_class: str, uid: str) -> Item:
    return {"ReferencedSOPClassUID": sop_class, "ReferencedSOPInstanceUID": uid}


def container(
    name: Code, items: Iterable[Item], template: str = "", relationship: str = CONTAINS
) -> Item:
    """Some viewers hide the concept names in a container that is CONTINUOUS."""
    values = {"ContinuityOfContent": "SEPARATE", "ContentSequence": list(items)}
    if template:
        identified = {"MappingResource": "DCMR", "TemplateIdentifier": template}
        values["ContentTemplateSequence"] = [identified]
    return _item("CONTAINER", name, relationship, **values)


def text(name: Code, words: str, relationship: str = CONTAINS) -> Item:
    return _item("TEXT", name, relationship, TextValue=printable(words))


def code(name: Code, value: Code, relationship: str = CONTAINS) -> Item:
    return _item("CODE", name, relationship, ConceptCodeSequence=coded(value))


def uid(name: Code, value: str, relationship: str) -> Item:
    return _item("UIDREF", name, relationship, UID=value)


def number(name: Code, value: float, unit: Code) -> Item:
    rounded = float(f"{value:.4g}")
    measured = {
        "NumericValue": format_number_as_ds(rounded),
        "FloatingPointValue": rounded,
        "MeasurementUnitsCodeSequence": coded(unit),
    }
    return _item("NUM", name, CONTAINS, MeasuredValueSequence=[measured])


def polyline(points: NDArray[np.float64], source: Source) -> Item:
    """The points are columns and rows, from the corner of the source image."""
    cited = dict(reference(source.instance.sop_class, source.instance.uid))
    if len(source.instance.frames) > 1:
        cited["ReferencedFrameNumber"] = source.frame.stamps.frame_index + 1
    image = _item("IMAGE", concepts.SOURCE, "SELECTED FROM", ReferencedSOPSequence=[cited])
    values = {"GraphicType": "POLYLINE", "GraphicData": points, "ContentSequence": [image]}
    return _item("SCOORD", concepts.IMAGE_REGION, CONTAINS, **values)


def texts(item: Item) -> Iterator[str]:
    """Of the item and all below it."""
    yield item.get("TextValue", "")
    for child in item.get("ContentSequence", ()):
        yield from texts(child)


def _item(value_type: str, name: Code, relationship: str, **values: object) -> Item:
    """Only the root has no relationship."""
    related = {"RelationshipType": relationship} if relationship else {}
    return {"ValueType": value_type, "ConceptNameCodeSequence": coded(name), **related, **values}
