"""Classic MR Image objects, one a frame."""

from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.uid import MRImageStorage

from dcenode.models.crop import Affine
from dcenode.training.phantom.encoding import FileWriter
from dcenode.training.phantom.exam import Exam, dataset, decimals
from dcenode.training.phantom.frames import Frame, WrittenFrame, ordered_frames
from dcenode.training.phantom.scans import Scan, Series
from dcenode.training.phantom.vendors import PHILIPS_CREATOR, Attributes, ge_component


def write_classic(exam: Exam, series: Series, folder: Path) -> list[WrittenFrame]:
    writers = {
        scan: FileWriter(dataset(scan_header(exam, series, scan)), exam.layout.transfer_syntax)
        for scan in series.scans
    }
    series_uid = exam.uid("series", series.number)
    written = []
    for number, frame in enumerate(ordered_frames(exam, series), 1):
        path = folder / f"{number:05}.dcm"
        own = frame_header(exam, series, frame, number)
        writers[frame.scan].write(path, own, frame.stored(exam.dialect.signed_pixels)[None])
        written.append(WrittenFrame(frame, path, series_uid, MRImageStorage, own.SOPInstanceUID))
    return written


def series_header(exam: Exam, series: Series) -> Attributes:
    """What classic and enhanced objects have in common."""
    rows, columns = series.scans[0].pixels.shape[1:]
    return {
        **exam.header,
        "Modality": "MR",
        "SeriesInstanceUID": exam.uid("series", series.number),
        "SeriesNumber": series.number * exam.dialect.series_step,
        "SeriesDescription": series.description,
        **exam.stamp("Series", series.scans[0].start_s if exam.layout.has_times else 0),
        "BodyPartExamined": "BREAST",
        "PatientPosition": "HFP",
        "MagneticFieldStrength": 1.5,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "Rows": rows,
        "Columns": columns,
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": int(exam.dialect.signed_pixels),
    }


def grid_header(affine: Affine) -> Attributes:
    spacing_mm = np.linalg.norm(affine[:3, :3], axis=0)
    directions = (affine[:3, :3] / spacing_mm).T
    return {
        "ImageOrientationPatient": decimals(directions[[2, 1]], places=8),
        "PixelSpacing": decimals(spacing_mm[1:], places=8),
        "SliceThickness": decimals(spacing_mm[0]),
        "SpacingBetweenSlices": decimals(spacing_mm[0]),
    }


def scan_header(exam: Exam, series: Series, scan: Scan) -> Attributes:
    return {
        **series_header(exam, series),
        **grid_header(scan.affine),
        "SOPClassUID": MRImageStorage,
        "ImageType": exam.dialect.image_types[scan.kind].split("\\"),
        "MRAcquisitionType": "3D",
        "EchoNumbers": 1,
        "EchoTrainLength": 1,
        "ReceiveCoilName": "Breast",
        "ContrastBolusAgent": "Gd-DOTA" if series.scans[-1].phase else "",
        "WindowCenter": 600,
        "WindowWidth": 1200,
        **exam.dialect.sequence,
        **(ge_component(scan.kind) if exam.layout.vendor == "ge" else {}),
        **_phase_header(exam, series, scan),
        **scan.attributes,
    }


def frame_header(exam: Exam, series: Series, frame: Frame, number: int) -> Dataset:
    own = dataset(
        exam.stamp("Content", frame.acquired_s),
        SOPInstanceUID=exam.uid("image", series.number, number),
        InstanceNumber=number,
        ImagePositionPatient=decimals(frame.position_mm),
    )
    if exam.layout.timing != "content":
        own.update(dict(exam.stamp("Acquisition", frame.acquired_s)))
    if exam.layout.scaling != "none":
        own.update(dict(rescale_header(frame)))
    add_scale_slope(own, frame)
    return own


def rescale_header(frame: Frame) -> Attributes:
    return {
        "RescaleSlope": frame.rescale.slope,
        "RescaleIntercept": frame.rescale.intercept,
        "RescaleType": "US",
    }


def add_scale_slope(header: Dataset, frame: Frame) -> None:
    if frame.rescale.scale_slope:
        block = header.private_block(0x2005, PHILIPS_CREATOR, create=True)
        block.add_new(0x0D, "FL", 0.0)
        block.add_new(0x0E, "FL", frame.rescale.scale_slope)


def _phase_header(exam: Exam, series: Series, scan: Scan) -> Attributes:
    position = scan.phase - series.first_phase + 1
    header: dict[str, Any] = {"AcquisitionNumber": 1}
    match exam.layout.phase_numbers:
        case "temporal":
            header["TemporalPositionIdentifier"] = position
        case "acquisition":
            header["AcquisitionNumber"] = position
        case "ge":
            header["AcquisitionNumber"] = 2 if scan.phase else 0
    if series.declared_phases:
        header["NumberOfTemporalPositions"] = series.declared_phases
    if exam.layout.timing == "trigger":
        header["TriggerTime"] = decimals(1000 * (scan.start_s - series.scans[0].start_s))
    return header
