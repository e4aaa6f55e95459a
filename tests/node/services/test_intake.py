import pytest
from pydicom import Dataset, dcmread

from dcenode.node.net.objects import Failure, RefusedError


@pytest.fixture
def image(study):
    return study().image_paths[0]


def test_an_object_is_stored_byte_for_byte_and_an_identical_resend_adds_nothing(parts, image):
    parts.send(image, image)
    parts.send(image)
    assert [file.read_bytes()[128:] for file in parts.stored_files()] == [image.read_bytes()[128:]]
    assert parts.job()["instances"] == 1
    assert not list((parts.folder.root / "incoming").iterdir())


@pytest.mark.parametrize("syntax", ["implicit", "deflated", "rle"])
def test_an_image_resent_in_another_encoding_is_the_same_image(parts, study, image, syntax):
    parts.send(image, study(transfer_syntax=syntax).image_paths[0])
    assert [file.read_bytes()[128:] for file in parts.stored_files()] == [image.read_bytes()[128:]]


def test_an_image_that_the_pacs_has_annotated_is_the_same_image(parts, image):
    annotated = dcmread(image)
    annotated.NameOfPhysiciansReadingStudy = "Reader^First"
    parts.send(image, annotated)
    assert len(parts.stored_files()) == 1


@pytest.mark.parametrize("keyword", ["PixelData", "ImagePositionPatient", "PatientID"])
def test_an_image_with_other_content_under_the_same_uid_is_refused(parts, image, keyword):
    other = dcmread(image)
    changes = {"PixelData": other.PixelData[::-1], "ImagePositionPatient": [1, 2, 3]}
    setattr(other, keyword, changes.get(keyword, "someone else"))
    with pytest.raises(RefusedError) as raised:
        parts.send(image, other)
    assert raised.value.status == Failure.DUPLICATE_INSTANCE
    assert [file.read_bytes()[128:] for file in parts.stored_files()] == [image.read_bytes()[128:]]
    assert [event["kind"] for event in parts.job()["events"]] == ["opened", "refused", "received"]


def test_a_whole_copy_supersedes_a_truncated_one_and_both_are_kept(parts, image):
    truncated = dcmread(image)
    truncated.PixelData = truncated.PixelData[:100]
    parts.send(truncated, image)
    assert len(parts.stored_files()) == 2
    assert parts.job()["instances"] == 1
    assert "superseded" in [event["kind"] for event in parts.job()["events"]]


def test_an_object_without_a_study_is_refused(parts, image):
    orphan = dcmread(image)
    del orphan.StudyInstanceUID
    with pytest.raises(RefusedError, match=r"^The object has no StudyInstanceUID$"):
        parts.send(orphan)
    assert parts.stored_files() == []


def test_an_object_that_cannot_be_written_is_refused_and_not_indexed(parts, study, image):
    parts.send(image)
    (study_folder,) = (parts.folder.root / "studies").iterdir()
    study_folder.rename(study_folder.with_name("aside"))
    study_folder.touch()
    with pytest.raises(RefusedError) as raised:
        parts.send(study().image_paths[1])
    assert raised.value.status == Failure.OUT_OF_RESOURCES
    assert parts.job()["instances"] == 1


def test_a_document_changed_under_its_uid_is_kept_too(parts, image):
    document = dcmread(image)
    del document.PixelData, document.ImagePositionPatient
    document.SOPClassUID = "1.2.840.10008.5.1.4.1.1.104.1"
    for content in (b"%PDF first", b"%PDF later"):
        document.add_new("EncapsulatedDocument", "OB", content)
        parts.send(document)
    kept = {dcmread(file).EncapsulatedDocument for file in parts.stored_files()}
    assert kept == {b"%PDF first", b"%PDF later"}


@pytest.mark.parametrize("syntax", ["deflated", "rle"])
def test_other_pixels_are_noticed_in_each_encoding(parts, study, syntax):
    first, second = map(dcmread, study(transfer_syntax=syntax).image_paths[3:5])
    parts.send(first)
    first.NameOfPhysiciansReadingStudy = "Reader^First"
    parts.send(first)
    first.PixelData = second.PixelData
    with pytest.raises(RefusedError, match="other content"):
        parts.send(first)
    assert len(parts.stored_files()) == 1


def test_a_header_too_big_to_index_is_refused(parts, image):
    flood = dcmread(image)
    flood.PerFrameFunctionalGroupsSequence = [Dataset() for _ in range(20_001)]
    with pytest.raises(RefusedError, match="over 20,000 frames"):
        parts.send(flood)
    del flood.PerFrameFunctionalGroupsSequence[10_000:]
    flood.ImageType = flood.ScanningSequence = ["A"] * 500
    with pytest.raises(RefusedError, match="too big to index"):
        parts.send(flood)
    assert parts.stored_files() == []
