"""The one-pass header reader, against pydicom."""

import struct
from pathlib import Path

import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcenode.node.dicom import elements
from dcenode.node.dicom.files import UnreadableFileError
from dcenode.node.dicom.header import HeaderLimits, read_header
from dcenode.node.dicom.instance import summarise

SAMPLES = Path(pydicom.__file__).parent / "data"
UNDEFINED = 0xFFFFFFFF
IDENTITY = b"".join(
    struct.pack("<HHL", group, number, 4) + b"1.2\0"
    for group, number in ((8, 0x16), (8, 0x18), (0x20, 0x0D))
)

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_alike(ours, theirs):
    tags = [tag for tag in theirs.keys() if tag.group]  # noqa: SIM118 - converts no value
    assert sorted(ours.places) == sorted(tags)
    for tag in tags:
        if tag.is_private or tag.element == 0 or tag.group == 0x7FE0:
            continue
        element, value = theirs[tag], ours.value(tag)
        if element.VR == "SQ":
            for item, their_item in zip(value or [], element.value, strict=True):
                assert_alike(item, their_item)
        elif len(ours.raw(tag)) > 1024:
            assert value is None
        elif " or " not in pydicom.datadict.DicomDictionary.get(tag, [""])[0]:
            assert value == (None if element.is_empty else element.value), element


def compare(paths):
    compared = 0
    for path in paths:
        if path.read_bytes()[128:132] == b"DICM":
            theirs = pydicom.dcmread(path, stop_before_pixels=True)
            assert_alike(read_header(path.read_bytes(), HeaderLimits()).elements, theirs)
            compared += 1
    return compared


def test_pydicoms_own_samples_read_alike():
    """Big endian, deflated, UN sequences, missing VRs and every character set among them."""
    broken = ("truncated", "badVR")
    paths = [*SAMPLES.glob("test_files/*.dcm"), *SAMPLES.glob("charset_files/*.dcm")]
    assert compare(p for p in paths if not any(word in p.name for word in broken)) > 60


@pytest.mark.parametrize("name", ["dynamic-mr", "ispy1-1002", "roi-writers"])
def test_real_files_read_alike(real_data, name):
    first_of_each_folder = {path.parent: path for path in sorted(real_data(name).rglob("*.dcm"))}
    assert compare(first_of_each_folder.values()) >= 3


def nested(depth, is_defined):
    content = b""
    for _ in range(depth):
        if is_defined:
            item = struct.pack("<HHL", 0xFFFE, 0xE000, len(content)) + content
            content = struct.pack("<HHL", 0x40, 0xA730, len(item)) + item
        else:
            heads = struct.pack("<HHLHHL", 0x40, 0xA730, UNDEFINED, 0xFFFE, 0xE000, UNDEFINED)
            content = heads + content + struct.pack("<HHLHHL", 0xFFFE, 0xE00D, 0, 0xFFFE, 0xE0DD, 0)
    return IDENTITY + content


@pytest.mark.parametrize("is_defined", [False, True])
def test_nesting_is_limited(is_defined):
    limits = HeaderLimits(nesting=32)
    assert summarise(nested(32, is_defined), Path("x"), limits).uid == "1.2"
    for depth in (33, 3000):
        with pytest.raises(UnreadableFileError, match="nested over 32 deep"):
            summarise(nested(depth, is_defined), Path("x"), limits)


@pytest.mark.parametrize(
    "content",
    [
        struct.pack("<HHLHH2sH4s", 0xFFFE, 0xE000, 10, 9, 0x1001, b"LO", 4, b"text"),
        b"bytes that are no items.",
    ],
    ids=["an item that is longer than it says", "no items"],
)
@pytest.mark.parametrize("vr", [b"SQ", b"OB"])
def test_what_follows_a_malformed_value_of_undefined_length_is_read(content, vr):
    before = struct.pack("<HH2sH4s", 8, 0x16, b"UI", 4, b"1.2")
    value = struct.pack("<HH2sHL", 9, 0x1000, vr, 0, UNDEFINED) + content
    after = struct.pack("<HHLHH2sH2s", 0xFFFE, 0xE0DD, 0, 0x10, 0x20, b"LO", 2, b"P1")
    assert read_header(before + value + after, HeaderLimits()).elements.value(0x00100020) == "P1"


def test_the_number_of_elements_and_items_is_limited(monkeypatch):
    monkeypatch.setattr(elements, "MAX_ELEMENTS", 1000)
    monkeypatch.setattr(elements, "MAX_ITEMS", 100)
    sequence = struct.pack("<HHL", 0x40, 0xA730, UNDEFINED)
    for flood in (bytes(8000), sequence + struct.pack("<HHL", 0xFFFE, 0xE000, 0) * 1000):
        with pytest.raises(UnreadableFileError, match=r"over (1,000 elements|100 sequence items)"):
            summarise(IDENTITY + flood, Path("x"), HeaderLimits())


@given(st.randoms(use_true_random=True))
def test_damage_gives_a_summary_or_one_kind_of_error(rng):
    for name in ("MR_small.dcm", "rtstruct.dcm", "liver_1frame.dcm", "MR_small_bigendian.dcm"):
        content = bytearray((SAMPLES / "test_files" / name).read_bytes()[:5000])
        for _ in range(rng.randint(1, 30)):
            content[rng.randrange(len(content))] = rng.choice([0, 255, rng.randrange(256)])
        try:
            instance = summarise(bytes(content), Path(name), HeaderLimits())
        except UnreadableFileError as error:
            assert error.problem
        else:
            assert instance.from_json(instance.to_json(), Path(name)).uid == instance.uid
