"""The oddities of real ROI writers, applied to a finished SEG or RTSTRUCT."""

import copy
from collections.abc import Sequence

import numpy as np
from pydicom import Dataset
from pydicom.pixels.utils import pack_bits, unpack_bits

from dcenode.training.phantom.exam import BREAST, TISSUE, coded, dataset, decimals
from dcenode.training.phantom.rois import Drawing, image_reference

# In an I-SPY2 analysis mask each bit is one reason to leave a voxel out, so the tumour is 0.
_NOT_ENHANCING, _OUTSIDE_THE_BOX = 1, 32

_Points = Sequence[tuple[float, float]]  # row, column


def apply_quirks(roi_object: Dataset, drawing: Drawing) -> None:
    quirks = drawing.exam.layout.roi_quirks
    if "other-study" in quirks:
        roi_object.StudyInstanceUID = drawing.exam.uid("other study")
    if roi_object.Modality == "RTSTRUCT":
        if "specks" in quirks:
            closed = roi_object.ROIContourSequence[-1].ContourSequence[0].ContourGeometricType
            _add_stray(roi_object, drawing, closed, [(2.05, 2.05), (2.05, 2.2), (2.2, 2.2)])
            _add_stray(roi_object, drawing, "POINT", [(2, 2)])
        if "open-contour" in quirks:
            _add_stray(roi_object, drawing, "OPEN_PLANAR", [(2, 2), (2, 9), (9, 9)])
        if "empty-roi" in quirks:
            _add_empty_roi(roi_object)
        return
    for segment in roi_object.SegmentSequence:
        if "tissue-codes" in quirks:
            segment.SegmentedPropertyCategoryCodeSequence = coded(TISSUE)
            segment.SegmentedPropertyTypeCodeSequence = coded(BREAST)
        if "no-codes" in quirks:
            del segment.SegmentedPropertyCategoryCodeSequence
            del segment.SegmentedPropertyTypeCodeSequence
    if "many-sources" in quirks and drawing.sources:
        _refer_to_every_slice(roi_object, drawing)
    if "shuffled" in quirks:
        _shuffle_frames(roi_object, drawing.exam.rng("segmentation frames"))


def as_bit_flags(fractional: Dataset) -> None:
    """Turns a FRACTIONAL SEG of one segment into an I-SPY2 analysis mask."""
    outside = np.frombuffer(fractional.PixelData, np.uint8) == 0
    flags = np.where(np.arange(outside.size) % 2, _NOT_ENHANCING, 0) + _OUTSIDE_THE_BOX
    fractional.PixelData = (outside * flags).astype(np.uint8).tobytes()
    fractional.SeriesDescription = "ISPY2: VOLSER: Analysis Mask"


def _refer_to_every_slice(seg: Dataset, drawing: Drawing) -> None:
    for groups in seg.PerFrameFunctionalGroupsSequence:
        derivation = groups.DerivationImageSequence[0]
        purpose = derivation.SourceImageSequence[0].PurposeOfReferenceCodeSequence
        derivation.SourceImageSequence = [
            dataset(image_reference(image), PurposeOfReferenceCodeSequence=purpose)
            for image in drawing.sources
        ]


def _shuffle_frames(seg: Dataset, rng: np.random.Generator) -> None:
    order = rng.permutation(seg.NumberOfFrames)
    binary = seg.BitsAllocated == 1
    values = unpack_bits(seg.PixelData) if binary else np.frombuffer(seg.PixelData, np.uint8)
    frames = np.asarray(values)[: len(order) * seg.Rows * seg.Columns].reshape(len(order), -1)
    seg.PixelData = pack_bits(frames[order]) if binary else frames[order].tobytes()
    seg.PerFrameFunctionalGroupsSequence = [seg.PerFrameFunctionalGroupsSequence[i] for i in order]
    seg.pop("DimensionOrganizationType", None)


def _add_stray(structures: Dataset, drawing: Drawing, kind: str, points: _Points) -> None:
    """A slip of the mouse, in the corner of the first slice."""
    voxels = np.array([(0, row, column, 1) for row, column in points])
    structures.ROIContourSequence[-1].ContourSequence.append(
        dataset(
            ContourGeometricType=kind,
            NumberOfContourPoints=len(points),
            ContourData=decimals(voxels @ drawing.affine[:3].T, places=3),
        )
    )


def _add_empty_roi(structures: Dataset) -> None:
    number = len(structures.StructureSetROISequence) + 1
    roi = copy.deepcopy(structures.StructureSetROISequence[-1])
    roi.ROINumber, roi.ROIName = number, f"Lesion {number}"
    structures.StructureSetROISequence.append(roi)
    structures.ROIContourSequence.append(dataset(ReferencedROINumber=number))
