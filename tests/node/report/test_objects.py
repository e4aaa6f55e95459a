"""Every kind of object is valid, is filed by its images, and shows what it should."""

import subprocess
from dataclasses import replace
from itertools import count
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom.uid import ComprehensiveSRStorage

from dcenode.node.config.outputs import OBJECT_KINDS
from dcenode.node.dicom.content import report_text
from dcenode.node.dicom.instance import read_instance
from dcenode.node.dicom.loading import load_lesions
from dcenode.node.report.key_images import draw_key_images
from dcenode.node.report.objects import build_objects
from dcenode.node.report.page import HEIGHT, WIDTH, page_style
from dcenode.node.services.assess import assess_study
from dcenode.training.phantom.layout import Layout
from dcenode.training.phantom.lesion_spec import LesionSpec
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import AXIAL, PRONE, SMALL, SMALL_AXIAL
from dcenode.training.phantom.study import write_study

PIXELMED = Path("/usr/share/java/pixelmed.jar")
HOSTILE_NAME = "Mass <b>$\\frac{1}$</b> a\\b \x1b[2J 腫瘍 " + "W" * 1000


@pytest.fixture
def objects(survey, classifier, tmp_path):
    numbers = count()

    def build(*paths, kinds=OBJECT_KINDS, classifier=classifier, **options):
        saved = []
        for _, dataset in build_objects(assess_study(survey(*paths), classifier), kinds, **options):
            path = tmp_path / f"object-{next(numbers)}.dcm"
            dataset.save_as(path, enforce_file_format=True)
            saved.append(pydicom.dcmread(path))
        return saved

    return build


@pytest.fixture
def page_texts(survey, classifier):
    def draw(*paths, classifier=classifier):
        pages = []
        with page_style():
            for figure in draw_key_images(assess_study(survey(*paths), classifier), revision=2):
                for text in figure.texts:
                    left, bottom, right, top = text.get_window_extent().extents
                    assert 0 <= left <= right <= WIDTH, text
                    assert 0 <= bottom <= top <= HEIGHT, text
                pages.append(" | ".join(" ".join(t.get_text().split()) for t in figure.texts))
        return pages

    return draw


def without_second_outline(structures):
    del structures.ROIContourSequence[1].ContourSequence


def test_the_real_study_gives_valid_objects_of_every_kind(objects, real_data, validate):
    ispy = real_data("ispy1-1002")
    made = objects(ispy / "series-3", ispy / "series-32100")

    assert [dataset.Modality for dataset in made] == ["SR", "OT", "DOC", "SEG"]
    for dataset in made:
        validate(dataset)
    assert made[2].EncapsulatedDocument.startswith(b"%PDF")
    assert made[3].pixel_array.sum() == 4350


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("latin-1", "Fantôme^Größe"),
        ("cyrillic", "Фантомовская-Модельная^Синтетика^Первоначальновна"),
        ("japanese", "Phantom^1=模型^一\u3000号"),
    ],
)
def test_all_are_filed_under_the_same_patient_and_study(
    write, edit, objects, validate, character_set, name
):
    study = write(character_set=character_set, storage="enhanced")
    edit(study.paths, PatientName=name)
    image = pydicom.dcmread(study.image_paths[0])
    assert (str(image.PatientName), image.SpecificCharacterSet != "ISO_IR 192") == (name, True)

    for dataset in objects(study.folder):
        validate(dataset)
        for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "AccessionNumber"):
            assert str(dataset[keyword].value) == str(image[keyword].value)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("character_set", [None, "ISO_IR 192"])
def test_identifiers_in_a_wrong_character_set_go_back_byte_for_byte(
    write, edit, objects, character_set
):
    study = write()
    edit(study.paths, SpecificCharacterSet=character_set, PatientID="ID-12")
    for path in study.paths:
        path.write_bytes(path.read_bytes().replace(b"ID-12", b"ID\xdc12"))

    for dataset in objects(study.folder):
        assert dataset.get_item("PatientID").value == b"ID\xdc12 "


@pytest.mark.filterwarnings("ignore")
def test_absent_and_malformed_patient_attributes(write, edit, objects, validate):
    study = write()
    absent = dict.fromkeys(("PatientName", "AccessionNumber", "StudyID", "ReferringPhysicianName"))
    edit(study.paths, PatientSex="U", PatientBirthDate="00000000", StudyTime="12:30:00", **absent)

    for dataset in objects(study.folder):
        validate(dataset)
        assert not (dataset.PatientSex or dataset.PatientBirthDate or dataset.PatientName)
        assert (dataset.StudyTime, dataset.PatientID) == ("123000", study.patient_id)


@pytest.mark.filterwarnings("ignore")
def test_an_roi_name_stays_text(write, edit, objects, page_texts, validate):
    study = write(roi_format="rtstruct", character_set="utf-8")
    edit(study.roi_paths, without_second_outline)
    edit(
        study.roi_paths,
        lambda s: [setattr(r, "ROIName", HOSTILE_NAME) for r in s.StructureSetROISequence],
    )
    made = objects(study.folder)

    for dataset in made:
        validate(dataset)
    assert report_text(made[0]).count(HOSTILE_NAME.replace("\x1b", " ")) == 2
    assert all("Mass <b>$\\frac{1}$</b>" in page for page in page_texts(study.folder))


def test_pixelmed_accepts_every_kind_of_report(write, edit, objects, tool):
    if not PIXELMED.exists():
        pytest.skip("PixelMed is not installed")
    study = write(roi_format="rtstruct")
    (first,) = objects(study.folder, kinds=())
    edit(study.roi_paths, without_second_outline)
    (revised,) = objects(study.folder, kinds=(), classifier=None, predecessor=first, plain_sr=True)
    (not_assessed,) = objects(*study.roi_paths, kinds=())
    limits = [f"-Djdk.xml.xpath{name}Limit=0" for name in ("ExprOp", "ExprGrp", "TotalOp")]
    java = [tool("java"), *limits, "-cp", PIXELMED, "com.pixelmed.validate.DicomSRValidator"]

    assert revised.SOPClassUID == ComprehensiveSRStorage
    for report in (first, revised, not_assessed):
        said = subprocess.run([*java, report.filename], capture_output=True, text=True).stdout
        assert "Found Root Template TID_1500" in said
        assert "IOD validation complete" in said
        assert "Error:" not in said, said


def test_each_page_says_what_was_and_was_not_answered(write, edit, page_texts):
    study = write(roi_format="rtstruct")
    predicted, withheld = page_texts(study.folder)
    _, by_rule = page_texts(study.folder, classifier=None)
    edit(study.roi_paths, without_second_outline)
    beside, not_assessed = page_texts(study.folder)

    for text in ("LEFT BREAST", "88 %", "malignant", "threshold 40 %", "Appearance", "revision 2"):
        assert text in predicted
    assert "WITHHELD | Probability withheld: out of range" in withheld
    assert "Type I does not exclude cancer" in by_rule
    assert "1 more not assessed" in beside
    assert "NOT ASSESSED | The ROI is empty" in not_assessed
    for page in (predicted, withheld, by_rule, not_assessed):
        assert "not a medical device" in page


@pytest.mark.parametrize("orientation", [AXIAL, PRONE])
def test_the_left_breast_is_drawn_on_the_side_marked_left(survey, tmp_path, orientation):
    protocol = replace(SMALL_AXIAL, orientation=orientation)
    write_study(make_patient(8, protocol, lesions=[LesionSpec((55, -30, 0))]), tmp_path / "s")
    with page_style():
        (figure,) = draw_key_images(assess_study(survey(tmp_path / "s"), None), revision=1)
    overview = figure.axes[0]
    marks = {text.get_text(): text.get_position() for text in overview.texts}
    outline = overview.collections[0].get_paths()[0].vertices.mean(axis=0)
    middle = np.mean([overview.get_xlim(), overview.get_ylim()], axis=1)

    assert marks["L"][0] > marks["R"][0]
    assert marks["A"][1] > marks["P"][1]
    assert outline - middle == pytest.approx((55, -30), abs=1.5)


@pytest.mark.parametrize("storage", ["classic", "enhanced"])
def test_the_overlay_lies_on_the_lesion_and_is_never_taken_for_one(
    objects, survey, edit, tmp_path, storage
):
    protocol = replace(SMALL_AXIAL, orientation=PRONE)
    patient = make_patient(8, protocol, lesions=[LesionSpec((55, -30, 0), (12, 7, 9))], noise=0)
    study = write_study(patient, tmp_path / "s", Layout(storage=storage, frame_order="random"))
    _, overlay = objects(study.folder, kinds=["kinetic-map"])
    path = Path(overlay.filename)
    assert not read_instance(path).is_roi
    assert survey(study.folder, path).fingerprint == survey(study.folder).fingerprint
    assert [s.SegmentLabel for s in hd.seg.segread(path).SegmentSequence] == ["Washout (type III)"]

    edit([path], ManufacturerModelName="an editor")
    (loaded,) = load_lesions(survey(*study.image_paths, path))
    assert loaded.lesion.content_hash == patient.crops()[0].content_hash


def test_a_new_lesion_inside_an_old_one_does_not_take_its_tracking_uid(survey, edit, tmp_path):
    whole = LesionSpec((55, -10, 0), (12, 12, 12))
    first = write_study(
        make_patient(4, SMALL, lesions=[whole]), tmp_path / "a", Layout(roi_revision=1)
    )
    core = make_patient(4, SMALL, lesions=[replace(whole, radii_mm=(5, 5, 5), name="core")])
    added = write_study(core, tmp_path / "b", Layout(roi_references="none"))
    edit(added.roi_paths, FrameOfReferenceUID=first.frame_of_reference_uid)
    before = assess_study(survey(first.folder), None)
    after = assess_study(survey(first.folder, *added.roi_paths), None, [before.to_json()])

    assert [one.tracking_uid == before.lesions[0].tracking_uid for one in after.lesions] == [
        False,
        True,
    ]


def test_a_lesion_keeps_its_tracking_uid_when_it_is_drawn_again(survey, tmp_path):
    left, right = LesionSpec((55, -10, 0)), LesionSpec((-55, -10, 0))
    first = write_study(make_patient(4, SMALL, lesions=[left]), tmp_path / "first")
    redrawn = make_patient(4, SMALL, lesions=[right, replace(left, radii_mm=(6, 7, 6))])
    second = write_study(redrawn, tmp_path / "second")
    before = assess_study(survey(first.folder), None)
    after = assess_study(survey(second.folder), None, [{"lesions": []}, before.to_json()])

    assert [one.tracking_uid == before.lesions[0].tracking_uid for one in after.lesions] == [
        False,
        True,
    ]


def test_hundreds_of_rois_get_few_pages_that_say_so(write, edit, page_texts, monkeypatch):
    def add_empty_rois(structures):
        for number in range(10, 400):
            structures.StructureSetROISequence.append(pydicom.Dataset())
            structures.StructureSetROISequence[-1].ROINumber = number

    monkeypatch.setattr("dcenode.node.report.key_images.MOST_PICTURES", 3)
    study = write(roi_format="rtstruct")
    edit(study.roi_paths, add_empty_rois)

    assert ["NOT DRAWN: 389 more ROIs" in page for page in page_texts(study.folder)] == [True] * 3
