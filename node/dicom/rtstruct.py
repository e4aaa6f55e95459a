"""Reads the ROIs of an RTSTRUCT."""

from functools import partial
from typing import cast

import numpy as np
from pydicom import Dataset

from dcenode.node.dicom import limits
from dcenode.node.dicom.attributes import Attributes
from dcenode.node.dicom.files import UnreadableFileError, reading
from dcenode.node.dicom.instance import Instance
from dcenode.node.dicom.reasons import Refusal
from dcenode.node.dicom.roi import Contours, Roi, unreadable

_CLOSED = {"CLOSED_PLANAR", "CLOSEDPLANAR_XOR"}
_FARTHEST_MM = 10_000.0


def read_structures(instance: Instance, dataset: Dataset) -> list[Roi]:
    header = Attributes(dataset)
    contours = _by_number(header, "ROIContourSequence")
    observations = _by_number(header, "RTROIObservationsSequence")
    predecessors = header.items("PredecessorStructureSetSequence")
    allowed_points = limits.Allowance(limits.MAX_CONTOUR_POINTS)
    rois = []
    for position, item in enumerate(header.items("StructureSetROISequence"), 1):
        number = item.integer("ROINumber")
        number = position if number is None else number
        observation = Attributes(*(d for o in observations.get(number, []) for d in o.datasets))
        coded_as = (
            observation.code_meanings("RTROIIdentificationCodeSequence"),
            observation.text("RTROIInterpretedType"),
        )
        rois.append(
            Roi(
                instance=instance,
                number=number,
                name=item.text("ROIName") or f"ROI {number}",
                description=item.text("ROIDescription"),
                coded_as=tuple(filter(None, coded_as)),
                frame_uid=item.text("ReferencedFrameOfReferenceUID")
                or next(iter(instance.frame_uids), ""),
                instance_number=header.integer("InstanceNumber") or 0,
                replaces=tuple(one.text("ReferencedSOPInstanceUID") for one in predecessors),
                read_outline=partial(_contours, instance, contours.get(number, []), allowed_points),
            )
        )
    return rois


def _by_number(header: Attributes, keyword: str) -> dict[int | None, list[Attributes]]:
    items: dict[int | None, list[Attributes]] = {}
    for item in header.items(keyword):
        items.setdefault(item.integer("ReferencedROINumber"), []).append(item)
    return items


def _contours(
    instance: Instance, items: list[Attributes], allowed_points: limits.Allowance
) -> Contours | Refusal:
    """Points and open lines enclose nothing."""
    polygons = {}
    try:
        with reading(instance.path):
            contours = [one for item in items for one in item.items("ContourSequence")]
            texts = list(map(_coordinates, contours))
            if not allowed_points.take(sum(text.count(b"\\") + 1 for text in texts) // 3):
                return limits.too_large(f"its object has over {limits.MAX_CONTOUR_POINTS:,} points")
            for contour, text in zip(contours, texts, strict=True):
                points = np.array(text.split(b"\\") if text else [], np.float64).reshape(-1, 3)
                stated = contour.integer("NumberOfContourPoints") or 0
                # A closed contour's count may or may not take in a repeated first point.
                if len(points) < stated - 1 or not (np.abs(points) < _FARTHEST_MM).all():
                    return unreadable("has a contour with missing or impossible points")
                kind = contour.text("ContourGeometricType")
                if len(points) >= 3 and (kind in _CLOSED or np.allclose(points[0], points[-1])):
                    # A contour stored twice would cancel itself in an even-odd fill.
                    polygons[points.tobytes()] = points
    except UnreadableFileError as error:
        return unreadable(error.problem)
    return Contours(tuple(polygons.values()))


def _coordinates(contour: Attributes) -> bytes:
    """As the file has them: pydicom would make an object of each number."""
    element = cast(Dataset, contour.datasets[0]).get_item("ContourData")
    return bytes(element.value or b"").rstrip(b" \0") if element else b""
