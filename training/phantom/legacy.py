"""Legacy Converted Enhanced MR: a classic series that an archive packed into one file."""

from pathlib import Path

import numpy as np
from highdicom.legacy import LegacyConvertedEnhancedMRImage
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian

from dcenode.training.phantom.classic import frame_header, scan_header
from dcenode.training.phantom.encoding import save
from dcenode.training.phantom.exam import Exam, dataset, make_repeatable
from dcenode.training.phantom.frames import WrittenFrame, ordered_frames
from dcenode.training.phantom.scans import Series


def write_legacy(exam: Exam, series: Series, folder: Path) -> list[WrittenFrame]:
    signed = exam.dialect.signed_pixels
    sources, frames_by_uid = [], {}
    for number, frame in enumerate(ordered_frames(exam, series), 1):
        source = dataset(scan_header(exam, series, frame.scan))
        source.update(frame_header(exam, series, frame, number))
        source.ImageLaterality = source.pop("Laterality").value or "B"
        source.add_new("PixelData", "OW", frame.stored(signed).tobytes())
        source.file_meta = FileMetaDataset(dataset(TransferSyntaxUID=ExplicitVRLittleEndian))
        sources.append(source)
        frames_by_uid[source.SOPInstanceUID] = frame
    image = LegacyConvertedEnhancedMRImage(
        sources,
        series_instance_uid=sources[0].SeriesInstanceUID,
        series_number=sources[0].SeriesNumber,
        sop_instance_uid=exam.uid("converted", series.number),
        instance_number=1,
    )
    make_repeatable(image, exam.uid("dimensions", series.number))
    image.update(dict(exam.stamp("InstanceCreation", series.scans[-1].start_s + 600)))
    frames = [
        frames_by_uid[groups.ConversionSourceAttributesSequence[0].ReferencedSOPInstanceUID]
        for groups in image.PerFrameFunctionalGroupsSequence
    ]
    del image.PixelData, image.ReferencedSeriesSequence  # the classic files are not kept
    path = folder / "00001.dcm"
    save(image, path, exam.layout.transfer_syntax, np.stack([f.stored(signed) for f in frames]))
    uids = image.SeriesInstanceUID, image.SOPClassUID, image.SOPInstanceUID
    return [WrittenFrame(frame, path, *uids, number) for number, frame in enumerate(frames, 1)]
