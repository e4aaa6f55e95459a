"""One 2-D image, described the same way whether its file is classic or multi-frame."""

import math
from dataclasses import dataclass, replace

from pydicom.datadict import keyword_for_tag

from dcenode.node.dicom.attributes import Attributes, Source, frame_attributes, seconds
from dcenode.node.dicom.contrast import Contrast, read_contrast
from dcenode.node.dicom.files import OverLimitError
from dcenode.node.dicom.geometry import Plane, read_plane

MAX_FRAMES = 20_000
_PHILIPS_SCALE_SLOPE = (0x2005, 0x0E, "Philips MR Imaging DD 001")
_SPACE_DIMENSIONS = {"InStackPositionNumber", "ImagePositionPatient"}


@dataclass(frozen=True, slots=True)
class Stamps:
    """Everything in a header that can tell when a frame was acquired."""

    acquired_s: float | None
    temporal_position: int | None
    trigger_s: float | None
    content_s: float | None
    acquisition_number: int | None
    series_number: int | None
    instance_number: int | None
    frame_index: int


@dataclass(frozen=True, slots=True)
class Frame:
    plane: Plane
    thickness_mm: float | None
    spacing_mm: float | None  # between slices, as stated
    contrast: Contrast
    stamps: Stamps
    declared_phases: int | None
    other_dimensions: tuple[int, ...]  # that set apart frames of one place and time
    slope: float  # signal = stored value x slope + intercept
    intercept: float


def read_frames(dataset: Source) -> tuple[Frame, ...]:
    """No frames unless each has its place in the patient."""
    dimensions = [
        keyword_for_tag(item.value("DimensionIndexPointer") or 0)
        for item in Attributes(dataset).items("DimensionIndexSequence")
    ]
    frames = []
    for index, attributes in enumerate(frame_attributes(dataset)):
        plane = read_plane(attributes)
        if plane is None:
            return ()
        if index == MAX_FRAMES:
            raise OverLimitError(f"has over {MAX_FRAMES:,} frames")
        slope, intercept = _rescale(attributes)
        frames.append(
            Frame(
                plane=plane,
                thickness_mm=attributes.number("SliceThickness"),
                spacing_mm=attributes.number("SpacingBetweenSlices"),
                contrast=read_contrast(attributes),
                stamps=_stamps(attributes, index),
                declared_phases=attributes.integer("NumberOfTemporalPositions"),
                other_dimensions=_other_dimensions(attributes, dimensions),
                slope=slope,
                intercept=intercept,
            )
        )
    return _without_idle_dimensions(frames)


def _stamps(frame: Attributes, index: int) -> Stamps:
    acquired = frame.text("FrameAcquisitionDateTime", "FrameReferenceDateTime")
    if not acquired and not frame.text("AcquisitionTime"):
        acquired = frame.text("AcquisitionDateTime")
    trigger_ms = frame.number("TriggerTime", "NominalCardiacTriggerDelayTime")
    offset_s = frame.number("TemporalPositionTimeOffset")
    return Stamps(
        acquired_s=seconds(acquired[:8], acquired[8:]) or frame.moment_s("Acquisition"),
        temporal_position=frame.integer("TemporalPositionIndex", "TemporalPositionIdentifier"),
        trigger_s=trigger_ms / 1000 if offset_s is None and trigger_ms is not None else offset_s,
        content_s=frame.moment_s("Content"),
        acquisition_number=frame.integer("FrameAcquisitionNumber", "AcquisitionNumber"),
        series_number=frame.integer("SeriesNumber"),
        instance_number=frame.integer("InstanceNumber"),
        frame_index=index,
    )


def _rescale(frame: Attributes) -> tuple[float, float]:
    slope = frame.number("RescaleSlope") or 1.0
    intercept = frame.number("RescaleIntercept") or 0.0
    # Philips scales each image for display, and its public rescale does not undo that.
    scale = frame.private_number(*_PHILIPS_SCALE_SLOPE, "<f")
    if scale and math.isfinite(scale):
        return 1 / scale, intercept / (slope * scale)
    return slope, intercept


def _other_dimensions(frame: Attributes, dimensions: list[str]) -> tuple[int, ...]:
    indices = frame.values("DimensionIndexValues")
    return tuple(
        int(index)
        for index, keyword in zip(indices, dimensions, strict=False)
        if keyword not in _SPACE_DIMENSIONS and "Time" not in keyword and "Temporal" not in keyword
    )


def _without_idle_dimensions(frames: list[Frame]) -> tuple[Frame, ...]:
    """Keeps the dimensions that tell whole volumes apart, where nothing else does.

    Others just count the frames or the phases, under a private name.
    """
    if not any(frame.other_dimensions for frame in frames):
        return tuple(frames)
    distinct = {
        (frame.plane, frame.contrast, frame.stamps.temporal_position or frame.stamps.acquired_s)
        for frame in frames
    }
    volumes = len(frames) / len({frame.plane for frame in frames})
    columns = zip(*(frame.other_dimensions for frame in frames), strict=False)
    kept = [
        position
        for position, indices in enumerate(columns)
        if len(distinct) < len(frames) and len(set(indices)) <= volumes
    ]
    return tuple(
        replace(frame, other_dimensions=tuple(frame.other_dimensions[i] for i in kept))
        for frame in frames
    )
