"""Small files that describe something enormous are refused, in a process with little memory."""

import json
import struct
import subprocess
import sys

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate, generate_frames
from pydicom.tag import Tag

from dcenode.node.dicom import limits
from dcenode.node.dicom.loading import LoadedLesion
from dcenode.node.dicom.reasons import Code
from dcenode.training.phantom.patient import make_patient

EMPTY_ITEM = b"\xfe\xff\x00\xe0" + struct.pack("<I", 0)
SIDE = 4096
CAPPED_READER = """
import json, resource, sys
from pathlib import Path
from dcenode.node.config.selection import Selection
from dcenode.node.dicom.folders import scan
from dcenode.node.dicom.loading import load_lesions
from dcenode.node.dicom.survey import survey_study

in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 600 * 2**20,) * 2)
reasons = {}
for name, paths in json.load(sys.stdin).items():
    (study,) = scan(map(Path, paths)).studies
    (entry,) = load_lesions(survey_study(study, Selection()))
    reasons[name] = entry.reason
print(json.dumps(reasons))
"""


def set_raw(dataset, keyword, vr, value):
    dataset[keyword] = RawDataElement(Tag(keyword), vr, len(value), value, 0, False, True)


def contours(structures):
    return structures.ROIContourSequence[0].ContourSequence


def set_points(contour, points_mm, repeats=1):
    text = "\\".join(f"{value:.2f}" for value in np.ravel(points_mm)).encode()
    text = b"\\".join([text] * repeats)
    set_raw(contour, "ContourData", "UN", text + b" " * (len(text) % 2))
    contour.NumberOfContourPoints = len(points_mm) * repeats


def many_contours(structures):
    set_raw(structures.ROIContourSequence[0], "ContourSequence", "SQ", EMPTY_ITEM * 250_000)


def many_points(structures):
    set_points(contours(structures)[0], [(1, 2, 3)], limits.MAX_CONTOUR_POINTS + 1)


def long_zigzag(structures):
    first = contours(structures)[0]
    start = np.array(first.ContourData[:3])
    set_points(first, [start, np.add(start, (9000, 0, 9000))], repeats=5000)


def many_wide_planes(structures):
    """Across the slices, so that each is filled on a fine grid of its own."""
    made = [pydicom.Dataset() for _ in range(100)]
    for height, contour in enumerate(made):
        contour.ContourGeometricType = "CLOSED_PLANAR"
        set_points(contour, [(-2000, -2000, height), (2000, -2000, height), (0, 2000, height)])
    structures.ROIContourSequence[0].ContourSequence = made


def huge_frames(count):
    def change(seg):
        groups = seg.PerFrameFunctionalGroupsSequence[0]
        seg.PerFrameFunctionalGroupsSequence = [groups] * count
        seg.Rows = seg.Columns = SIDE
        seg.NumberOfFrames = 1
        seg.compress(uid.JPEGLSLossless, np.full((SIDE, SIDE), 255, np.uint8))
        seg.PixelData = encapsulate([next(generate_frames(seg.PixelData))] * count)
        seg.NumberOfFrames = count

    return change


def test_enormous_rois_are_not_assessed(write, tmp_path):
    bombs = {
        "over 200,000 frames, contours and other items": ("rtstruct", many_contours),
        "over 2,000,000 points": ("rtstruct", many_points),
        "over 2,000,000 pixels long": ("rtstruct", long_zigzag),
        "spans over 268,435,456 pixels": ("rtstruct", many_wide_planes),
        "frames have over 2,147,483,648 pixels": ("seg-fractional", huge_frames(200)),
        "fills over 268,435,456 pixels": ("seg-fractional", huge_frames(100)),
    }
    studies = {kind: write(roi_format=kind) for kind in ("rtstruct", "seg-fractional")}
    cases = {}
    for number, (cause, (kind, change)) in enumerate(bombs.items()):
        dataset, path = pydicom.dcmread(studies[kind].roi_paths[0]), tmp_path / f"{number}.dcm"
        dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
        change(dataset)
        dataset.save_as(path)
        assert path.stat().st_size < 1_000_000
        cases[cause] = list(map(str, [*studies[kind].image_paths, path]))

    reader = [sys.executable, "-c", CAPPED_READER]
    reasons = json.loads(subprocess.check_output(reader, input=json.dumps(cases), text=True))

    assert [cause for cause in bombs if cause not in reasons[cause]] == [], reasons


@pytest.mark.parametrize("limit", ["MAX_CROP_VALUES", "MAX_MASK_PIXELS"])
def test_a_studys_lesions_share_their_room(write, load, monkeypatch, limit):
    study = write(make_patient(2, labels=("benign", "malignant")), roi_per_lesion=True)
    sizes = [
        one.lesion.signal.size if limit == "MAX_CROP_VALUES" else one.mask.filled.size
        for one in load(study.folder)
    ]
    monkeypatch.setattr(limits, limit, sum(sizes) - 1)
    first, second = load(study.folder)

    assert isinstance(first, LoadedLesion)
    assert second.code is Code.ROI_TOO_LARGE


@pytest.mark.parametrize("limit", ["MAX_DECODED_PIXELS", "MAX_SCENE_BLOCKS"])
def test_too_many_image_pixels_are_not_read(write, load, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 10_000)
    (entry,) = load(write(roi_format="rtstruct").folder)

    assert entry.code is Code.ROI_TOO_LARGE


@pytest.mark.parametrize(
    ("syntax", "marker", "place", "layout"),
    [
        ("jpeg-ls", b"\xff\xf7", 5, ">HH"),
        ("jpeg-lossless", b"\xff\xc3", 5, ">HH"),
        ("jpeg-2000", b"\xff\x51", 6, ">II"),
    ],
)
def test_a_frame_that_outgrows_its_header_is_not_decoded(
    write, load, syntax, marker, place, layout
):
    study = write(transfer_syntax=syntax, roi_format="rtstruct")
    for path in study.phase_paths[1]:
        content = bytearray(path.read_bytes())
        start = content.index(marker, content.index(b"\xe0\x7f\x10\x00"))
        struct.pack_into(layout, content, start + place, 9000, 9000)
        path.write_bytes(content)
    (entry,) = load(study.folder)

    assert entry.code is Code.UNREADABLE_PIXELS
    assert "a frame of another size" in entry.reason
