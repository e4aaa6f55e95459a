"""A lesion's kinetic map as a SEG, which viewers lay over the images."""

from copy import deepcopy

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import MRImageStorage, generate_uid
from pydicom.valuerep import DSfloat

from dcenode.models.kinetics import CURVE_TYPES, kinetic_map
from dcenode.node.dicom.geometry import Grid
from dcenode.node.dicom.instance import PRODUCT
from dcenode.node.dicom.loading import LoadedLesion
from dcenode.node.dicom.stack import Source
from dcenode.node.report import concepts
from dcenode.node.report.header import equipment, new_instance
from dcenode.node.report.maker import RELEASE
from dcenode.node.report.page import CURVE_COLOURS
from dcenode.node.report.result import LesionResult

_SERIES_NUMBER = 9003


def kinetic_overlay(
    result: LesionResult, source: LoadedLesion, header: Dataset, title: str
) -> Dataset:
    grid, phases = source.stack.grid, result.kinetics.phases
    types = source.view.turn_back(kinetic_map(result.motion.lesion, phases))
    filled = np.flatnonzero((types >= 0).any(axis=(1, 2)))
    present = [index for index in range(len(CURVE_TYPES)) if (types == index).any()]
    labels = np.zeros((len(filled), *grid.shape[1:]), dtype=np.uint8)
    for number, index in enumerate(present, 1):
        labels[:, *source.box[1:]][types[filled] == index] = number
    volume = source.stack.phases[phases.early]
    images = {generate_uid(None): volume[source.box[0].start + index] for index in filled}
    overlay = hd.seg.Segmentation(
        source_images=[_stand_in(uid, image, grid, header) for uid, image in images.items()],
        pixel_array=labels,
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[_segment(number, index) for number, index in enumerate(present, 1)],
        series_instance_uid=generate_uid(None),
        series_number=_SERIES_NUMBER,
        series_description=title,
        instance_number=1,
        device_serial_number=PRODUCT,
        content_label="KINETIC_MAP",
        content_description="Unverified output of research software, not a medical device",
        contributing_equipment=[equipment()],
        **new_instance(),
    )
    _cite_real_images(overlay, {str(uid): image for uid, image in images.items()})
    return overlay


def _segment(number: int, index: int) -> hd.seg.SegmentDescription:
    name = CURVE_TYPES[index]
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=f"{name.capitalize()} (type {'I' * (index + 1)})",
        segmented_property_category=concepts.ABNORMAL_STRUCTURE,
        segmented_property_type=concepts.PATTERNS[name],
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            PRODUCT, codes.DCM.TimeCourseOfSignal, RELEASE
        ),
        display_color=hd.color.CIELabColor.from_rgb(*bytes.fromhex(CURVE_COLOURS[name][1:])),
    )


def _stand_in(uid: str, image: Source, grid: Grid, header: Dataset) -> Dataset:
    """A clean classic header for one frame: highdicom refuses many real ones."""

    def decimals(*values: float) -> list[DSfloat]:
        return [DSfloat(value, auto_format=True) for value in values]

    stand_in = deepcopy(header)
    stand_in.SOPClassUID, stand_in.SOPInstanceUID = MRImageStorage, uid
    stand_in.SeriesInstanceUID = image.instance.series_uid
    stand_in.FrameOfReferenceUID = next(iter(image.instance.frame_uids), None)
    stand_in.Modality = "MR"
    stand_in.Rows, stand_in.Columns = grid.shape[1:]
    stand_in.ImagePositionPatient = decimals(*image.frame.plane.position_mm)
    stand_in.ImageOrientationPatient = decimals(*grid.first.orientation)
    stand_in.PixelSpacing = decimals(*grid.first.pixel_mm)
    (stand_in.SliceThickness,) = (stand_in.SpacingBetweenSlices,) = decimals(grid.slice_mm)
    return stand_in


def _cite_real_images(overlay: Dataset, images: dict[str, Source]) -> None:
    cited = {}
    # highdicom shares one reference among the frames of a slice.
    overlay.PerFrameFunctionalGroupsSequence = list(
        map(deepcopy, overlay.PerFrameFunctionalGroupsSequence)
    )
    for groups in overlay.PerFrameFunctionalGroupsSequence:
        reference = groups.DerivationImageSequence[0].SourceImageSequence[0]
        instance, frame = images[reference.ReferencedSOPInstanceUID]
        whole = cited[instance.uid] = Dataset()
        whole.ReferencedSOPClassUID = instance.sop_class
        whole.ReferencedSOPInstanceUID = instance.uid
        reference.update(whole)
        if len(instance.frames) > 1:
            reference.ReferencedFrameNumber = frame.stamps.frame_index + 1
    overlay.ReferencedSeriesSequence[0].ReferencedInstanceSequence = list(cited.values())
    del overlay.SourceImageSequence  # optional, and the frames say the same
