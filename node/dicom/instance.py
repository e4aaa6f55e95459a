"""A small summary of one file's header: all that is needed to decide what the file is for."""

import io
import math
import re
from dataclasses import dataclass, replace
from mmap import ACCESS_READ, mmap
from pathlib import Path

from pydantic import TypeAdapter
from pydicom import uid
from pydicom.errors import InvalidDicomError

from dcenode.node.dicom.attributes import Attributes, frame_attributes, parse_date
from dcenode.node.dicom.elements import Elements, Encoded
from dcenode.node.dicom.files import MAX_FRAME_PIXELS, OverLimitError, UnreadableFileError, reading
from dcenode.node.dicom.frames import Frame, read_frames
from dcenode.node.dicom.header import END_OF_FRAGMENTS, Header, HeaderLimits, read_header
from dcenode.node.dicom.kinds import IMAGE_CLASSES, ROI_CLASSES, TRANSFER_SYNTAXES

SUMMARY_VERSION = 1  # raise it whenever the same file would give another summary
PRODUCT = "dcenode"  # the manufacturer and model name of our results
PHANTOM_MODEL_NAME = "dcenode phantom"

_ANY_FILE = HeaderLimits()
_ROI_DATES = ("StructureSet", "Content", "InstanceCreation", "Series")
_YEARS = {"D": 365.25, "W": 365.25 / 7, "M": 12, "Y": 1}


@dataclass(frozen=True, slots=True, kw_only=True)
class Instance:
    path: Path = Path()
    uid: str
    sop_class: str
    study_uid: str
    series_uid: str
    patient_id: str
    accession: str
    study_date: str
    modality: str
    series_number: int | None
    series_description: str
    frame_uids: tuple[str, ...]  # frames of reference
    referenced_uids: tuple[str, ...]  # the series and images that this was drawn on or made from
    body_part: str
    anatomy_text: str  # wherever else a header can name what was scanned
    laterality: str
    age_years: float | None
    drawn_s: float  # for an ROI object, by its own date and time; 0 if it gives none
    phantom: bool
    is_result: bool  # one of our own, which a PACS has routed back
    frames: tuple[Frame, ...]
    streamable: bool  # single frames can be decoded without reading the rest
    pixel_problem: str | None

    @property
    def is_roi(self) -> bool:
        return self.sop_class in ROI_CLASSES and not self.is_result

    @property
    def is_image(self) -> bool:
        return bool(self.frames)

    def to_json(self) -> str:
        return _JSON.dump_json(self, exclude={"path"}).decode()

    @classmethod
    def from_json(cls, text: str, path: Path) -> "Instance":
        return replace(_JSON.validate_json(text), path=path)


_JSON = TypeAdapter(Instance)


def read_instance(path: Path, limits: HeaderLimits = _ANY_FILE) -> Instance:
    with reading(path), path.open("rb") as file:
        if not file.seek(0, io.SEEK_END):
            raise InvalidDicomError
        with mmap(file.fileno(), 0, access=ACCESS_READ) as content:
            return _summary(content, path, limits)


def summarise(content: bytes, path: Path, limits: HeaderLimits) -> Instance:
    """For a file whose content is at hand."""
    with reading(path):
        return _summary(content, path, limits)


def _summary(content: Encoded, path: Path, limits: HeaderLimits) -> Instance:
    parsed = read_header(content, limits)
    dataset = parsed.elements
    header = Attributes(dataset)
    if parsed.meta.text("MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
        raise UnreadableFileError(path, "is a DICOMDIR, which only lists other files")
    for keyword in ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID"):
        if not header.text(keyword):
            raise UnreadableFileError(path, f"has no {keyword}")
    is_roi = header.text("SOPClassUID") in ROI_CLASSES
    if is_roi or header.text("SOPClassUID") in IMAGE_CLASSES:
        _check_decoded_size(header, limits.decoded_bytes)
    frames = () if is_roi else read_frames(dataset)
    first = next(frame_attributes(dataset))
    return Instance(
        path=path,
        uid=header.text("SOPInstanceUID"),
        sop_class=header.text("SOPClassUID"),
        study_uid=header.text("StudyInstanceUID"),
        series_uid=header.text("SeriesInstanceUID"),
        patient_id=header.text("PatientID"),
        accession=header.text("AccessionNumber"),
        study_date=header.text("StudyDate"),
        modality=header.text("Modality"),
        series_number=header.integer("SeriesNumber"),
        series_description=header.text("SeriesDescription"),
        frame_uids=_frame_uids(header),
        referenced_uids=_referenced_uids(dataset),
        body_part=header.text("BodyPartExamined"),
        anatomy_text=_anatomy_text(first),
        laterality=first.text("FrameLaterality", "ImageLaterality", "Laterality").upper(),
        drawn_s=next(filter(None, map(header.moment_s, _ROI_DATES)), 0) if is_roi else 0,
        age_years=_age_years(header),
        phantom=header.text("ManufacturerModelName") == PHANTOM_MODEL_NAME,
        is_result=header.text("ManufacturerModelName") == PRODUCT,
        frames=frames,
        streamable=len(frames) > 1 and parsed.is_seekable,
        pixel_problem=_pixel_problem(parsed, content, frames) if frames else None,
    )


def _check_decoded_size(header: Attributes, limit_bytes: float) -> None:
    sizes = ("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel")
    sample_bytes = math.ceil((header.integer("BitsAllocated") or 8) / 8)
    if math.prod(header.integer(size) or 1 for size in sizes) * sample_bytes > limit_bytes:
        raise OverLimitError(f"would decode to over {limit_bytes / 1_000_000:g} MB")


def _frame_uids(header: Attributes) -> tuple[str, ...]:
    found = [
        header.text("FrameOfReferenceUID"),
        *(
            i.text("FrameOfReferenceUID")
            for i in header.items("ReferencedFrameOfReferenceSequence")
        ),
        *(i.text("ReferencedFrameOfReferenceUID") for i in header.items("StructureSetROISequence")),
    ]
    return tuple(dict.fromkeys(filter(None, found)))


def _referenced_uids(dataset: Elements) -> tuple[str, ...]:
    header = Attributes(dataset)
    series = header.items("ReferencedSeriesSequence") + header.items(
        "ReferencedFrameOfReferenceSequence",
        "RTReferencedStudySequence",
        "RTReferencedSeriesSequence",
    )
    images = [
        *(image for one in series for image in one.items("ReferencedInstanceSequence")),
        *(image for one in series for image in one.items("ContourImageSequence")),
        *header.items("SourceImageSequence"),
        *(i for frame in frame_attributes(dataset) for i in frame.items("SourceImageSequence")),
    ]
    found = {one.text("SeriesInstanceUID") for one in series}
    found |= {image.text("ReferencedSOPInstanceUID") for image in images}
    return tuple(sorted(found - {""}))


def _anatomy_text(frame: Attributes) -> str:
    texts = (
        "BodyPartExamined",
        "StudyDescription",
        "SeriesDescription",
        "ProtocolName",
        "ReceiveCoilName",
        "PerformedProcedureStepDescription",
        "RequestedProcedureDescription",
    )
    codes = ("AnatomicRegionSequence", "ProcedureCodeSequence", "PerformedProtocolCodeSequence")
    return "\n".join(filter(None, (*map(frame.text, texts), *map(frame.code_meanings, codes))))


def _age_years(header: Attributes) -> float | None:
    if match := re.fullmatch(r"(\d{1,3})([DWMY])", header.text("PatientAge")):
        return int(match[1]) / _YEARS[match[2]] or None
    born, scanned = (parse_date(header.text(name)) for name in ("PatientBirthDate", "StudyDate"))
    years = int((scanned - born).days / _YEARS["D"]) if born and scanned else 0
    return years if 0 < years < 120 else None


def _pixel_problem(parsed: Header, content: Encoded, frames: tuple[Frame, ...]) -> str | None:
    """Finds a cut-off file from its length, so that pixels far from a lesion need no decoding."""
    header, syntax = Attributes(parsed.elements), parsed.syntax
    pixels = frames[0].plane.rows * frames[0].plane.columns
    if syntax not in TRANSFER_SYNTAXES:
        return f"is in a transfer syntax that is not supported ({syntax.name})"
    if pixels > MAX_FRAME_PIXELS:
        return f"has frames of over {MAX_FRAME_PIXELS:,} pixels"
    if (header.integer("SamplesPerPixel") or 1) > 1:
        return "is a colour image"
    if (header.integer("NumberOfFrames") or 1) != len(frames):
        return "describes another number of frames than it holds"
    if syntax.is_encapsulated:
        whole = END_OF_FRAGMENTS in content[len(content) - min(parsed.bytes_after, 2**16) :]
    else:
        bits = len(frames) * pixels * (header.integer("BitsAllocated") or 16)
        whole = parsed.bytes_after - parsed.pixel_head_bytes >= bits // 8
    return None if whole else "has truncated pixel data"
