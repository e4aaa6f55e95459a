"""RT Structure Sets, with contours that pass midway between pixel centres."""

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.uid import RTStructureSetStorage
from skimage.measure import find_contours, points_in_poly

from dcenode.models.lesion import Mask
from dcenode.training.phantom.exam import dataset, decimals
from dcenode.training.phantom.rois import Drawing, Roi, image_reference

Polygon = NDArray[np.float64]  # rows of (row, column); the first point is not repeated

_DETACHED_STUDY_MANAGEMENT = "1.2.840.10008.3.1.2.3.1"


def structure_set(drawing: Drawing) -> Dataset:
    numbered = list(enumerate(drawing.rois, 1))
    return dataset(
        {**drawing.header, **drawing.exam.stamp("StructureSet", drawing.drawn_s)},
        SOPClassUID=RTStructureSetStorage,
        Modality="RTSTRUCT",
        OperatorsName="",
        StructureSetLabel="Outlines",
        ReferencedFrameOfReferenceSequence=[_frame_of_reference(drawing)],
        StructureSetROISequence=[_describe(drawing, number, roi) for number, roi in numbered],
        ROIContourSequence=[
            dataset(
                ReferencedROINumber=number,
                ROIDisplayColor=[255, 0, 0] if roi.is_lesion else [0, 255, 0],
                ContourSequence=_contours(drawing, roi.mask),
            )
            for number, roi in numbered
        ],
        RTROIObservationsSequence=[
            dataset(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType="GTV" if roi.is_lesion else "ORGAN",
                ROIInterpreter="",
            )
            for number, roi in numbered
        ],
    )


def _describe(drawing: Drawing, number: int, roi: Roi) -> Dataset:
    return dataset(
        {"ROIDescription": roi.description} if roi.description else {},
        ROINumber=number,
        ROIName=roi.name,
        ReferencedFrameOfReferenceUID=drawing.header["FrameOfReferenceUID"],
        ROIGenerationAlgorithm="MANUAL",
    )


def _frame_of_reference(drawing: Drawing) -> Dataset:
    item = dataset(FrameOfReferenceUID=drawing.header["FrameOfReferenceUID"])
    if drawing.sources:
        series = dataset(
            SeriesInstanceUID=drawing.sources[0].series_uid,
            ContourImageSequence=[dataset(image_reference(image)) for image in drawing.sources],
        )
        item.RTReferencedStudySequence = [
            dataset(
                ReferencedSOPClassUID=_DETACHED_STUDY_MANAGEMENT,
                ReferencedSOPInstanceUID=drawing.header["StudyInstanceUID"],
                RTReferencedSeriesSequence=[series],
            )
        ]
    return item


def _contours(drawing: Drawing, mask: Mask) -> list[Dataset]:
    roi_format = drawing.exam.layout.roi_format
    contours = []
    for index in np.flatnonzero(mask.any(axis=(1, 2))):
        polygons = [outline[:-1] - 1 for outline in find_contours(np.pad(mask[index], 1), 0.5)]
        for polygon in _keyholed(polygons) if roi_format == "rtstruct-keyhole" else polygons:
            voxels = np.column_stack([np.full(len(polygon), index), polygon, np.ones(len(polygon))])
            contour = dataset(
                ContourGeometricType=(
                    "CLOSEDPLANAR_XOR" if roi_format == "rtstruct-xor" else "CLOSED_PLANAR"
                ),
                NumberOfContourPoints=len(polygon),
                ContourData=decimals(voxels @ drawing.affine[:3].T, places=3),
            )
            if drawing.sources:
                contour.ContourImageSequence = [dataset(image_reference(drawing.sources[index]))]
            contours.append(contour)
    return contours


def _keyholed(polygons: list[Polygon]) -> list[Polygon]:
    """Joins each hole to the outline around it by a channel of no width."""
    around = [
        [j for j, other in enumerate(polygons) if j != i and points_in_poly(polygon[:1], other)[0]]
        for i, polygon in enumerate(polygons)
    ]
    outlines = {i: polygon for i, polygon in enumerate(polygons) if len(around[i]) % 2 == 0}
    for i, hole in enumerate(polygons):
        if i in outlines:
            continue
        parent = max(around[i], key=lambda j: len(around[j]))
        outline = outlines[parent]
        distances = np.linalg.norm(outline[:, None] - hole, axis=-1)
        door, entry = np.unravel_index(distances.argmin(), distances.shape)
        outlines[parent] = np.vstack(
            [outline[: door + 1], hole[entry:], hole[: entry + 1], outline[door:]]
        )
    return list(outlines.values())
