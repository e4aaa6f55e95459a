"""Reads the ROIs of an RTSTRUCT."""

from functools import partial

import numpy as np
from pydicom import Dataset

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
                read_outline=partial(_contours, instance, contours.get(number, [])),
            )
        )
    return rois


def _by_number(header: Attributes, keyword: str) -> dict[int | None, list[Attributes]]:
    items: dict[int | None, list[Attributes]] = {}
    for item in header.items(keyword):
        items.setdefault(item.integer("ReferencedROINumber"), []).append(item)
    return items


def _contours(instance: Instance, items: list[Attributes]) -> Contours | Refusal:
    """Points and open lines enclose nothing."""
    polygons = {}
    try:
        with reading(instance.path):
            for contour in (one for item in items for one in item.items("ContourSequence")):
                points = _points(contour)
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


def _points(contour: Attributes) -> np.typing.NDArray[np.float64]:
    values = contour.values("ContourData")
    if values and isinstance(values[0], bytes):
        # Over 64 kB of it does not fit explicit VR, and is then stored with no type.
        values = values[0].rstrip(b" \0").split(b"\\")
    return np.array(values, dtype=np.float64).reshape(-1, 3)
