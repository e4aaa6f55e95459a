"""Orthanc routes studies to the node and takes the results, and OHIF draws them."""

import io
import os
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
from PIL import Image

from dcenode.node.report.page import CURVE_COLOURS, NOTICE
from dcenode.training.phantom.layout import Layout
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import SMALL_AXIAL
from dcenode.training.phantom.study import write_study

REPORT, KEY_IMAGES = "dcenode breast DCE report", "dcenode key images"
LABELS = "svg.svg-layer tspan"


@pytest.fixture(scope="module")
def site(shared_lab, start_orthanc, dcenode):
    cohort, model = shared_lab.new_path("cohort"), shared_lab.new_path("model")
    dcenode("phantom", cohort, "--size", "axial", "--patients", 30)
    dcenode("train", cohort / "labels.csv", "--method", "kinetics", "--out", model)
    node = shared_lab.serve("--destination", start_orthanc.dicom, "--model", model, "--settle", 1)
    orthanc = start_orthanc(route_to=node)

    def route(paths, key_images):
        study_uid = pydicom.dcmread(paths[0]).StudyInstanceUID
        orthanc.upload(paths)
        shared_lab.wait_for(lambda: orthanc.modalities(study_uid) == ["OT"] * key_images + ["SR"])
        return study_uid

    return SimpleNamespace(node=node, orthanc=orthanc, route=route)


@pytest.fixture
def two_lesions(shared_lab):
    def write(seed, **layout):
        patient = make_patient(seed, SMALL_AXIAL, labels=["malignant", "benign"])
        # OHIF takes numbered phases in one series for a 4-D volume, and then stops answering.
        layout = Layout(series="per-phase", **layout)
        return write_study(patient, shared_lab.new_path("study"), layout)

    return write


def screenshot(page, name):
    """Set DCENODE_TEST_SCREENSHOTS to a folder to look at them."""
    if folder := os.environ.get("DCENODE_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def label_with(page, text):
    page.locator(LABELS, has_text=text).first.wait_for(state="attached")
    return page.locator(LABELS).all_text_contents()


def viewport_has(page, colour):
    shown = Image.open(io.BytesIO(page.locator("[data-cy=viewport-pane]").screenshot()))
    distance = np.abs(np.asarray(shown.convert("RGB"), int) - list(bytes.fromhex(colour[1:])))
    return (distance.max(axis=2) < 12).sum() > 150


def test_the_ispy_outline_is_on_its_biggest_slice(site, open_in_ohif, real_data):
    ispy = real_data("ispy1-1002")
    paths = [path for name in ("series-3", "series-32100") for path in (ispy / name).iterdir()]
    page = open_in_ohif(site.route(paths, key_images=1), REPORT)
    labels = label_with(page, "Volume")
    screenshot(page, "ispy")
    outline = page.locator("svg.svg-layer polyline").first.bounding_box()
    pane = page.locator("[data-cy=viewport-pane]").bounding_box()
    mm = 200 / pane["height"]  # the image is 200 mm high, and nearly fills the pane

    # The phantom's model gives no probability for a patient, and the label says so.
    assert labels[:2] == ["Probability withheld for: 1.00 {lesion}", "Volume: 5.31 cm3"]
    assert re.search(r"I:\s*100\b", page.locator("[data-cy=viewport-pane]").inner_text())
    assert outline["height"] * mm == pytest.approx(22, abs=4)
    assert (
        outline["x"] + outline["width"] / 2 - pane["x"] - pane["width"] / 2
    ) * mm == pytest.approx(-2, abs=5)
    assert (
        outline["y"] + outline["height"] / 2 - pane["y"] - pane["height"] / 2
    ) * mm == pytest.approx(10, abs=5)


def test_each_lesion_shows_its_probability_and_key_image(site, open_in_ohif, two_lesions, wait_for):
    study_uid = site.route(two_lesions(101).paths, key_images=2)
    lesions = site.node.job(study_uid)["results"][0]["findings"]["lesions"]
    page = open_in_ohif(study_uid, REPORT)
    for number, lesion in enumerate(lesions):
        percent = float(f"{100 * lesion['probability']:.4g}")
        assert label_with(page, f"Probability of cancer: {percent:.2f} %")
        assert page.locator("svg.svg-layer polyline").count() > 0
        screenshot(page, f"phantom-{number + 1}")
        if number == 0:
            pane = page.locator("[data-cy=viewport-pane]").bounding_box()
            page.mouse.click(pane["x"] + pane["width"] - 28, pane["y"] + 16)  # the next outline

    page = open_in_ohif(study_uid, KEY_IMAGES)
    wait_for(lambda: all(viewport_has(page, colour) for colour in CURVE_COLOURS.values()))
    screenshot(page, "key-image")


def test_results_that_orthanc_routes_back_give_nothing_new(site, two_lesions, wait_for):
    study = two_lesions(102)
    site.route(study.paths, key_images=2)
    wait_for(lambda: site.node.job(study.study_uid)["instances"] == len(study.paths) + 3)

    assert len(site.node.job_when("done", study.study_uid)["results"]) == 1


def test_not_assessed_is_readable(site, open_in_ohif, two_lesions, edit, wait_for):
    study = two_lesions(103)
    edit(study.image_paths, BodyPartExamined="PROSTATE")
    page = open_in_ohif(site.route(study.paths, key_images=2), REPORT)
    page.locator("[data-cy=viewport-pane]").get_by_text(
        "its body part is PROSTATE"
    ).first.wait_for()
    screenshot(page, "not-assessed")

    assert "Not assessed" in page.locator("[data-cy=viewport-pane]").inner_text()
    page = open_in_ohif(study.study_uid, KEY_IMAGES)
    wait_for(lambda: viewport_has(page, NOTICE))
    screenshot(page, "not-assessed-key-image")


def test_not_assessed_beside_an_assessed_lesion(site, open_in_ohif, two_lesions, edit):
    study = two_lesions(104, roi_format="rtstruct")
    edit(study.roi_paths, lambda rois: delattr(rois.ROIContourSequence[1], "ContourSequence"))
    page = open_in_ohif(site.route(study.paths, key_images=2), REPORT)
    labels = label_with(page, "Volume")
    screenshot(page, "mixed")

    assert "Not assessed in this study: 1.00 {lesion}" in labels
    assert page.get_by_text("1 NOT ASSESSED").count() > 0
