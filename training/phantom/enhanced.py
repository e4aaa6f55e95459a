"""Enhanced MR Image objects: many frames in one file, described by functional groups."""

from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import EnhancedMRImageStorage

from dcenode.training.phantom.classic import (
    add_scale_slope,
    rescale_header,
    scan_header,
    series_header,
)
from dcenode.training.phantom.encoding import save
from dcenode.training.phantom.enhanced_sequence import pulse_sequence, sequence_groups
from dcenode.training.phantom.exam import BREAST, Exam, coded, dataset, decimals
from dcenode.training.phantom.frames import Frame, WrittenFrame, ordered_frames
from dcenode.training.phantom.scans import Series
from dcenode.training.phantom.vendors import PHILIPS_CREATOR, Attributes, ImageKind

_FRAME_TYPES: dict[ImageKind, tuple[str, str, str, str]] = {
    "magnitude": ("ORIGINAL", "PRIMARY", "DYNAMIC", "NONE"),
    "phase": ("ORIGINAL", "PRIMARY", "DYNAMIC", "NONE"),
    "water": ("DERIVED", "PRIMARY", "DYNAMIC", "WATER"),
    "fat": ("DERIVED", "PRIMARY", "DYNAMIC", "FAT"),
    "subtraction": ("DERIVED", "PRIMARY", "DYNAMIC", "SUBTRACTION"),
    "mip": ("DERIVED", "PRIMARY", "DYNAMIC", "MAXIMUM"),
    "map": ("DERIVED", "PRIMARY", "PERFUSION", "QUANTITY"),
    "registered": ("DERIVED", "PRIMARY", "DYNAMIC", "RESAMPLED"),
    "diffusion": ("ORIGINAL", "PRIMARY", "DIFFUSION", "NONE"),
}
_DIMENSIONS = ("StackID", "InStackPositionNumber", "TemporalPositionIndex")
_PRIVATE_DIMENSION: Attributes = {
    "DimensionIndexPointer": Tag(0x20051011),
    "DimensionIndexPrivateCreator": PHILIPS_CREATOR,
    "FunctionalGroupPointer": Tag(0x2005140F),
    "FunctionalGroupPrivateCreator": "Philips MR Imaging DD 005",
    "DimensionDescriptionLabel": "Private ImageTypeMR",
}


def write_enhanced(exam: Exam, series: Series, folder: Path) -> list[WrittenFrame]:
    files: dict[int, list[Frame]] = {}
    for frame in ordered_frames(exam, series):
        per_phase = exam.layout.storage == "enhanced-per-phase"
        files.setdefault(frame.scan.phase if per_phase else 0, []).append(frame)
    written = []
    for number, frames in enumerate(files.values(), 1):
        image, path = _image(exam, series, frames, number), folder / f"{number:05}.dcm"
        pixels = np.stack([frame.stored(exam.dialect.signed_pixels) for frame in frames])
        save(image, path, exam.layout.transfer_syntax, pixels)
        uids = image.SeriesInstanceUID, image.SOPClassUID, image.SOPInstanceUID
        written += [WrittenFrame(frame, path, *uids, n) for n, frame in enumerate(frames, 1)]
    return written


def _image(exam: Exam, series: Series, frames: list[Frame], number: int) -> Dataset:
    classic = {scan: scan_header(exam, series, scan) for scan in series.scans}
    first = min(frames, key=lambda frame: frame.acquired_s)
    header = classic[first.scan]
    organization = {"DimensionOrganizationUID": exam.uid("dimensions", series.number)}
    frame_types = zip(*(_FRAME_TYPES[frame.scan.kind] for frame in frames), strict=True)
    image_type = [_common(list(values)) for values in frame_types]
    descriptions = [_description(frame.scan.kind) for frame in frames]
    return dataset(
        {
            **series_header(exam, series),
            **(pulse_sequence(header) if image_type[0] != "DERIVED" else {}),
            **exam.stamp("Content", first.acquired_s),
            **{key: _common([each[key] for each in descriptions]) for key in descriptions[0]},
        },
        SOPClassUID=EnhancedMRImageStorage,
        SOPInstanceUID=exam.uid("image", series.number, number),
        InstanceNumber=number,
        ImageType=image_type,
        AcquisitionNumber=header["AcquisitionNumber"],
        AcquisitionDateTime=_date_time(exam, first.acquired_s),
        AcquisitionDuration=exam.patient.protocol.scan_s,
        AcquisitionContextSequence=[],
        ContentQualification="RESEARCH",
        ResonantNucleus="1H",
        KSpaceFiltering="NONE",
        ApplicableSafetyStandardAgency="IEC",
        BurnedInAnnotation="NO",
        LossyImageCompression="00",
        PresentationLUTShape="IDENTITY",
        NumberOfFrames=len(frames),
        DimensionOrganizationSequence=[dataset(organization)],
        DimensionIndexSequence=[dataset({**organization, **item}) for item in _dimensions(exam)],
        SharedFunctionalGroupsSequence=[_shared_groups(header)],
        PerFrameFunctionalGroupsSequence=[
            _frame_groups(exam, series, frame, classic[frame.scan]) for frame in frames
        ],
    )


def _dimensions(exam: Exam) -> list[Attributes]:
    standard: list[Attributes] = [
        {"DimensionIndexPointer": Tag(key), "FunctionalGroupPointer": Tag("FrameContentSequence")}
        for key in _DIMENSIONS
    ]
    return [*standard, _PRIVATE_DIMENSION] if exam.layout.vendor == "philips" else standard


def _shared_groups(classic: Attributes) -> Dataset:
    measures = ("PixelSpacing", "SliceThickness", "SpacingBetweenSlices")
    return dataset(
        sequence_groups(classic),
        PixelMeasuresSequence=[dataset({key: classic[key] for key in measures})],
        PlaneOrientationSequence=[
            dataset(ImageOrientationPatient=classic["ImageOrientationPatient"])
        ],
        FrameAnatomySequence=[
            dataset(
                AnatomicRegionSequence=coded(BREAST), FrameLaterality=classic["Laterality"] or "B"
            )
        ],
    )


def _frame_groups(exam: Exam, series: Series, frame: Frame, classic: Attributes) -> Dataset:
    kind, position = frame.scan.kind, frame.scan.phase - series.first_phase + 1
    # Enhanced objects have no place for a dynamic's TriggerTime, and give each frame's own time.
    acquired_s = frame.scan.start_s if exam.layout.timing == "trigger" else frame.acquired_s
    groups = dataset(
        FrameContentSequence=[
            dataset(
                FrameAcquisitionDateTime=_date_time(exam, acquired_s),
                FrameReferenceDateTime=_date_time(exam, acquired_s),
                FrameAcquisitionDuration=1000 * exam.patient.protocol.scan_s,
                StackID="1",
                InStackPositionNumber=frame.index + 1,
                TemporalPositionIndex=position,
                DimensionIndexValues=[1, frame.index + 1, position],
            )
        ],
        PlanePositionSequence=[dataset(ImagePositionPatient=decimals(frame.position_mm))],
        PixelValueTransformationSequence=[dataset(rescale_header(frame))],
        MREchoSequence=[dataset(EffectiveEchoTime=classic["EchoTime"])],
        MRImageFrameTypeSequence=[dataset(_description(kind), FrameType=list(_FRAME_TYPES[kind]))],
    )
    if kind == "diffusion":
        groups.MRDiffusionSequence = [
            dataset(DiffusionBValue=classic["DiffusionBValue"], DiffusionDirectionality="ISOTROPIC")
        ]
    if exam.layout.vendor == "philips" or frame.rescale.scale_slope:
        # Philips keeps here what the standard has no group for.
        private = Dataset()
        if series.declared_phases:
            private.NumberOfTemporalPositions = series.declared_phases
        add_scale_slope(private, frame)
        if exam.layout.vendor == "philips":
            component = exam.dialect.image_types[kind].split("\\")[3]
            private.private_block(0x2005, PHILIPS_CREATOR, create=True).add_new(
                0x11, "CS", component
            )
            groups.FrameContentSequence[0].DimensionIndexValues += [1 + (kind in ("phase", "fat"))]
        groups.add_new(0x20050014, "LO", _PRIVATE_DIMENSION["FunctionalGroupPrivateCreator"])
        groups.add_new(0x2005140F, "SQ", [private])
    return groups


def _description(kind: ImageKind) -> Attributes:
    return {
        "PixelPresentation": "MONOCHROME",
        "VolumetricProperties": "VOLUME",
        "VolumeBasedCalculationTechnique": "MAX_IP" if kind == "mip" else "NONE",
        "ComplexImageComponent": "PHASE" if kind == "phase" else "MAGNITUDE",
        "AcquisitionContrast": "DIFFUSION" if kind == "diffusion" else "T1",
    }


def _common(values: list[str]) -> str:
    return values[0] if len(set(values)) == 1 else "MIXED"


def _date_time(exam: Exam, after_pre_contrast_s: float) -> str:
    return f"{exam.moment(after_pre_contrast_s):%Y%m%d%H%M%S.%f}"
