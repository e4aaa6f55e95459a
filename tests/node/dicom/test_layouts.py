"""One phantom patient must come back the same however her files are written."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from dcenode.models.model_file import load_model
from dcenode.models.prediction import Prediction
from dcenode.node.config.selection import Selection
from dcenode.node.dicom.folders import scan
from dcenode.node.dicom.loading import LoadedLesion, load_lesions
from dcenode.node.dicom.reasons import Code, NotAssessed
from dcenode.node.dicom.survey import survey_study
from dcenode.training.phantom.anatomy import breast_centre_mm
from dcenode.training.phantom.cohort import write_cohort
from dcenode.training.phantom.kinetics import PERSISTENT
from dcenode.training.phantom.layout import (
    LAYOUTS,
    CharacterSet,
    Decoy,
    Layout,
    RoiFormat,
    RoiGrid,
    Storage,
    TransferSyntax,
    Vendor,
)
from dcenode.training.phantom.lesion_spec import LesionSpec
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import PRONE, TINY, Protocol, tilted
from dcenode.training.phantom.study import write_study

# Oblique and prone, with oblong pixels, and frames that do not end on a byte in a binary SEG.
PROTOCOL = Protocol((94, 53), 9, (4, 1.8, 2.1), TINY.times_s, tilted(PRONE, (9, 4, 7)))
ROI_FORMATS = [name for name in get_args(RoiFormat) if name != "none"]
JITTER_S = 3


def load(paths):
    studies = scan(paths).studies
    return [entry for study in studies for entry in load_lesions(survey_study(study, Selection()))]


def parametrize(layouts):
    return pytest.mark.parametrize("layout", layouts.values(), ids=list(layouts))


@pytest.fixture(scope="module")
def patient():
    left, right = (breast_centre_mm(PROTOCOL, side) for side in ("left", "right"))
    ring = LesionSpec(left, (13, 11, 12), shape="ring", margin_mm=0.5)
    ragged = LesionSpec(right, (8, 9, 7), PERSISTENT, "benign", irregularity=0.9, heterogeneity=0.6)
    return make_patient(5, PROTOCOL, lesions=[ring, ragged])


@pytest.fixture(scope="module")
def model(dcenode, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    sheet = write_cohort(folder / "cohort", patients=16, protocol=TINY)
    network = ["--backbone", "test_resnet.r160_in1k", "--input-px", 48]
    dcenode("train", sheet, *network, "--out", folder / "model")
    return load_model(folder / "model")


@pytest.fixture(scope="module")
def predictions(patient, model):
    made = {truth.side: model.predict(truth) for truth in patient.crops()}
    assert all(isinstance(prediction, Prediction) for prediction in made.values())
    assert made["left"].probability != made["right"].probability
    return made


@pytest.fixture
def check(patient, model, predictions, tmp_path):
    """Writes the patient in a layout, loads her again and compares everything with the truth."""

    def round_trip(layout, choose_paths=lambda study: [study.folder]):
        written = write_study(patient, tmp_path, layout)
        entries = load(choose_paths(written))
        assert [entry for entry in entries if not isinstance(entry, LoadedLesion)] == []
        lesions = sorted((entry.lesion for entry in entries), key=lambda lesion: str(lesion.side))
        assert [lesion.side for lesion in lesions] == ["left", "right"]
        for lesion, truth in zip(lesions, patient.crops(), strict=True):
            np.testing.assert_array_equal(lesion.mask, truth.mask)
            np.testing.assert_array_equal(lesion.signal, truth.signal)
            assert lesion.spacing_mm == pytest.approx(truth.spacing_mm, abs=1e-5)
            assert (lesion.age_years, lesion.phantom) == (patient.age_years, True)
            slack_s = JITTER_S if layout.timing == "jitter" else 0.01
            assert lesion.times_s == (
                written.times_s and pytest.approx(written.times_s, abs=slack_s)
            )
            prediction, expected = model.predict(lesion), predictions[truth.side]
            assert prediction.label == expected.label
            assert prediction.probability == pytest.approx(expected.probability, abs=1e-6)

    return round_trip


@parametrize(LAYOUTS)
def test_every_named_layout(check, layout):
    check(layout)


@pytest.mark.parametrize("storage", ["classic", "enhanced"])
@pytest.mark.parametrize("syntax", get_args(TransferSyntax))
def test_every_transfer_syntax(check, syntax, storage):
    vendor = "ge" if storage == "classic" else "siemens"  # signed and unsigned pixels
    check(Layout(vendor=vendor, storage=storage, transfer_syntax=syntax))


@pytest.mark.parametrize("character_set", get_args(CharacterSet))
def test_every_character_set(check, character_set):
    check(Layout(character_set=character_set))


@pytest.mark.parametrize("name", ["ge", "siemens", "anonymised", "enhanced-per-phase"])
@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_files_with_some_sent_twice(check, name, seed):
    rng = np.random.default_rng(seed)
    check(LAYOUTS[name], lambda study: rng.permutation(study.paths + study.paths[::7]).tolist())


@pytest.mark.parametrize("vendor", get_args(Vendor))
@pytest.mark.parametrize("decoy", get_args(Decoy))
def test_every_decoy_of_every_vendor(check, decoy, vendor):
    check(Layout(vendor=vendor, decoys=(decoy,)))


@pytest.mark.parametrize("storage", get_args(Storage))
def test_all_decoys_at_once(check, storage):
    left_out = {"unregistered", "dixon"} if storage == "legacy-enhanced" else {"unregistered"}
    decoys = tuple(decoy for decoy in get_args(Decoy) if decoy not in left_out)
    check(Layout(storage=storage, decoys=decoys, scaling="per-frame", frame_order="random"))


@parametrize(
    {
        "echoes beside another pre-contrast scan": Layout(
            storage="enhanced", decoys=("mask-scan", "echoes")
        ),
        "enhanced files numbered at random, without times": Layout(
            storage="enhanced-per-phase", frame_order="random", timing="flattened"
        ),
        "converted, with acquisition numbers alone": replace(
            LAYOUTS["constant-time"], storage="legacy-enhanced"
        ),
        "converted, with content times alone": replace(
            LAYOUTS["ge-content-time"], storage="legacy-enhanced"
        ),
        "drawn on the subtraction of a registered copy": Layout(
            decoys=("unregistered",), roi_on="subtraction"
        ),
    }
)
def test_options_together(check, layout):
    check(layout)


def test_instance_numbers_do_not_overrule_the_content_times_of_dixon_images(patient, tmp_path):
    layout = replace(LAYOUTS["ge-content-time"], series="pre-apart", frame_order="reversed")
    write_study(patient, tmp_path, replace(layout, decoys=("dixon",)))
    for entry, truth in zip(load([tmp_path]), patient.crops(), strict=True):
        # The content time of a derived image is weak evidence, so refusing is right too.
        assert isinstance(entry, NotAssessed) or np.array_equal(entry.lesion.signal, truth.signal)


def test_a_dynamic_that_cannot_be_settled_is_not_replaced_by_its_copy(patient, tmp_path):
    """highdicom's conversion drops the words WATER and FAT, so nothing tells the two apart."""
    write_study(
        patient, tmp_path, Layout(storage="legacy-enhanced", decoys=("dixon", "registered"))
    )
    assert [type(entry) for entry in load([tmp_path])] == [NotAssessed] * 2


@pytest.mark.parametrize("phases", [[1], [0, 1], [1, 2, 3]], ids=str)
def test_a_dynamic_that_is_partly_there_is_not_replaced_by_its_copy(patient, tmp_path, phases):
    study = write_study(patient, tmp_path, Layout(decoys=("unregistered",)))
    arrived = [path for phase in phases for path in study.phase_paths[phase]]
    entries = load([*arrived, *study.decoy_paths, *study.roi_paths])
    assert [type(entry) for entry in entries] == [NotAssessed] * 2


@pytest.mark.parametrize("storage", get_args(Storage)[1:])
@pytest.mark.parametrize("name", ["philips", "pre-apart", "ambl", "on-subtraction"])
def test_layouts_in_every_kind_of_object(check, name, storage):
    check(replace(LAYOUTS[name], storage=storage, roi_format="rtstruct"))


@parametrize(
    {
        f"{roi_format} {grid}": Layout(roi_format=roi_format, roi_grid=grid)
        for roi_format in ROI_FORMATS
        for grid in get_args(RoiGrid)
        # Contours have no grid to mend a wrong origin by: they would simply be somewhere else.
        if roi_format.startswith("seg") or grid != "half-pixel"
    }
)
def test_every_roi_format_on_every_grid(check, layout):
    check(layout)


@pytest.mark.parametrize("roi_format", ["seg", "seg-labelmap", "rtstruct"])
@parametrize(
    {
        "tissue": Layout(roi_tissue=True),
        "an object each": Layout(roi_tissue=True, roi_per_lesion=True),
        "no references": Layout(roi_references="none", decoys=("subtraction", "diffusion")),
        "stale references": Layout(roi_references="stale", series="per-phase"),
        "another study": Layout(roi_quirks=("other-study",)),
        "a duplicate": Layout(roi_quirks=("duplicate",)),
    }
)
def test_rois_as_real_writers_leave_them(check, layout, roi_format):
    check(replace(layout, roi_format=roi_format))


@pytest.mark.parametrize(
    "quirk", ["tissue-codes", "no-codes", "many-sources", "shuffled", "bit-flags"]
)
def test_odd_segmentations(check, quirk):
    check(Layout(roi_quirks=(quirk,)))


@pytest.mark.parametrize("quirk", ["specks", "open-contour"])
def test_contours_that_enclose_nothing_add_nothing(check, quirk):
    check(Layout(roi_format="rtstruct", roi_quirks=(quirk,)))


def test_an_empty_roi_is_reported_and_loses_no_other(patient, tmp_path):
    write_study(patient, tmp_path, Layout(roi_format="rtstruct", roi_quirks=("empty-roi",)))
    *loaded, empty = load([tmp_path])
    assert empty.code == Code.EMPTY_ROI
    for entry, truth in zip(loaded, patient.crops(), strict=True):
        np.testing.assert_array_equal(entry.lesion.mask, truth.mask)
