"""DICOM Segmentation objects, written by highdicom."""

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import MRImageStorage

from dcenode.training.phantom.classic import grid_header
from dcenode.training.phantom.exam import (
    BREAST,
    MODEL_NAME,
    TISSUE,
    coded,
    dataset,
    decimals,
    make_repeatable,
)
from dcenode.training.phantom.layout import RoiFormat
from dcenode.training.phantom.rois import Drawing, Roi, image_reference

_ABNORMAL = Code("49755003", "SCT", "Morphologically Abnormal Structure")
_MASS = Code("4147007", "SCT", "Mass")
_SEGMENTATION = Code("113076", "DCM", "Segmentation")
_SOURCE_IMAGE = Code("121322", "DCM", "Source image for image processing operation")
_TYPES = {"seg": "BINARY", "seg-fractional": "FRACTIONAL", "seg-labelmap": "LABELMAP"}


def segmentation(drawing: Drawing, roi_format: RoiFormat) -> Dataset:
    header, kind = drawing.header, _TYPES[roi_format]
    pixels = _pixels(drawing, kind)
    seg = hd.seg.Segmentation(
        source_images=[_stand_in_source(drawing)],
        pixel_array=hd.Volume(
            pixels,
            drawing.affine,
            "PATIENT",
            header["FrameOfReferenceUID"],
            channels={"SegmentNumber": range(1, pixels.shape[3] + 1)} if pixels.ndim == 4 else None,
        ),
        segmentation_type=kind,
        segment_descriptions=[_describe(n, roi) for n, roi in enumerate(drawing.rois, 1)],
        series_instance_uid=header["SeriesInstanceUID"],
        series_number=header["SeriesNumber"],
        sop_instance_uid=header["SOPInstanceUID"],
        instance_number=1,
        manufacturer=header["Manufacturer"],
        manufacturer_model_name=MODEL_NAME,
        software_versions="1",
        device_serial_number="0",
        content_label="OUTLINES",
    )
    seg.update({**header, **drawing.exam.stamp("Content", drawing.drawn_s)})
    make_repeatable(seg, drawing.uid("dimensions"))
    seg["PixelData"].VR = "OB"
    _refer_to_sources(seg, drawing)
    return seg


def _pixels(drawing: Drawing, kind: str) -> NDArray[np.uint8]:
    if kind != "LABELMAP":
        return np.stack([roi.mask for roi in drawing.rois], axis=-1).astype(np.uint8)
    labels = np.zeros(drawing.rois[0].mask.shape, np.uint8)
    for number, roi in enumerate(drawing.rois, 1):  # lesions come last, so they stay whole
        labels[roi.mask] = number
    return labels


def _describe(number: int, roi: Roi) -> hd.seg.SegmentDescription:
    category, kind = (_ABNORMAL, _MASS) if roi.is_lesion else (TISSUE, BREAST)
    description = hd.seg.SegmentDescription(number, roi.name, category, kind, "MANUAL")
    if roi.description:
        description.SegmentDescription = roi.description
    return description


def _stand_in_source(drawing: Drawing) -> Dataset:
    """highdicom cannot refer to some frames of a file or to another grid, so we do that after."""
    return dataset(
        {**drawing.header, **grid_header(drawing.affine)},
        SOPClassUID=MRImageStorage,
        SpecificCharacterSet="ISO_IR 192",  # highdicom refuses the usual Japanese one
        ImagePositionPatient=decimals(drawing.affine[:3, 3]),
        Rows=drawing.rois[0].mask.shape[1],
        Columns=drawing.rois[0].mask.shape[2],
    )


def _refer_to_sources(seg: Dataset, drawing: Drawing) -> None:
    for keyword in ("SourceImageSequence", "ReferencedSeriesSequence"):
        seg.pop(keyword, None)
    instances = {}
    for groups in seg.PerFrameFunctionalGroupsSequence:
        groups.pop("DerivationImageSequence", None)
        if not drawing.sources:
            continue
        position_mm = groups.PlanePositionSequence[0].ImagePositionPatient
        image = drawing.sources[round(np.linalg.solve(drawing.affine, [*position_mm, 1])[0])]
        source = dataset(
            image_reference(image), PurposeOfReferenceCodeSequence=coded(_SOURCE_IMAGE)
        )
        groups.DerivationImageSequence = [
            dataset(SourceImageSequence=[source], DerivationCodeSequence=coded(_SEGMENTATION))
        ]
        instances[image.sop_instance_uid] = dataset(
            ReferencedSOPClassUID=image.sop_class_uid,
            ReferencedSOPInstanceUID=image.sop_instance_uid,
        )
    if instances:
        seg.ReferencedSeriesSequence = [
            dataset(
                SeriesInstanceUID=drawing.sources[0].series_uid,
                ReferencedInstanceSequence=list(instances.values()),
            )
        ]
