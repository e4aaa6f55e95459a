import json

import pytest
from matplotlib.image import imread

from dcenode.training.phantom.layout import LAYOUTS, Layout
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.study import write_study


@pytest.fixture
def study(tmp_path):
    return write_study(make_patient(1), tmp_path / "study", Layout(roi_tissue=True))


def test_the_ispy_tumour_as_json(dcenode, real_data):
    ispy = real_data("ispy1-1002")
    printed = dcenode("classify", ispy / "series-3", ispy / "series-32100", "--json").stdout
    (study,) = json.loads(printed)["studies"]
    (lesion,) = study["lesions"]

    assert study["not_assessed"] == []
    assert (lesion["name"], lesion["side"], lesion["voxels"]) == ("PE Tumor", "right", 4350)
    assert lesion["volume_mm3"] == pytest.approx(5310, abs=1)
    assert lesion["mean_signal"] == pytest.approx([65.2, 147.1, 137.7], abs=0.05)
    assert (lesion["curve_type"], lesion["prediction"], lesion["probability"]) == (
        "washout",
        None,
        None,
    )


def test_nifti_with_a_mask(dcenode, real_data):
    folder = real_data("breastdm") / "P001"
    command = ("classify", folder / "dce.nii.gz", "--mask", folder / "mask.nii.gz", "--json")
    done = dcenode(*command, "--times", "10,70,130,190,250,310,370,430,490")
    (lesion,) = json.loads(done.stdout)["studies"][0]["lesions"]

    assert (len(lesion["mean_signal"]), lesion["times_s"]) == (9, list(range(0, 540, 60)))
    assert "not 9 rising numbers" in dcenode(*command, "--times", "0,60", status=1).stderr


def test_mixed_studies_each_get_their_own_answer_and_files(dcenode, study, tmp_path):
    write_study(make_patient(2), tmp_path / "no-roi", Layout(roi_format="none"))
    other = write_study(make_patient(3), tmp_path / "no-images", Layout())
    for path in other.image_paths:
        path.unlink()
    (tmp_path / "notes.txt").write_text("hello")

    done = dcenode("classify", tmp_path, "--out", tmp_path / "out")

    assert "notes.txt: it is not a DICOM file" in done.stderr
    for text in ("curve-type rule", "(no_lesion_roi)", "(no_images)", "not a medical device"):
        assert done.stdout.count(text) == 1
    patterns = ("*-report-1.dcm", "*-key-image-1.dcm", "*-key-image-1.png", "*.json")
    assert [len(list((tmp_path / "out").glob(pattern))) for pattern in patterns] == [3] * 4


def test_report_prints_our_sr_and_names_any_other_file(dcenode, study, tmp_path):
    out = tmp_path / "out"
    dcenode("classify", study.folder, "--out", out)
    dcenode("classify", study.folder, "--out", out, "--object", "pdf")
    _, pdf, report = sorted(out.iterdir(), key=lambda file: file.name[16:].replace(".", "!"))
    printed = dcenode("report", report).stdout

    assert all(text in printed for text in (study.patient_id, "Revision: 1", "Volume: "))
    assert "is not a Structured Report" in dcenode("report", pdf, status=1).stderr


@pytest.mark.parametrize("command", ["classify", "inspect"])
def test_a_file_that_is_no_dicom_gives_one_line(dcenode, tmp_path, command):
    (tmp_path / "notes.txt").write_text("hello")
    done = dcenode(command, tmp_path / "notes.txt", status=1)

    assert done.stderr == f"Error: {tmp_path / 'notes.txt'} is not a DICOM file\n"


def test_an_roi_name_cannot_steer_the_terminal(dcenode, study, edit):
    name = "Mass\x1b[2J\nbenign"
    edit(
        study.roi_paths, lambda seg: [setattr(s, "SegmentLabel", name) for s in seg.SegmentSequence]
    )

    assert "Mass [2J benign" in dcenode("classify", study.folder).stdout


def test_the_config_steers_the_selection(dcenode, study, tmp_path):
    (tmp_path / "node.toml").write_text('[selection]\nignore_rois = ["lesion"]\n')

    assert (
        "no_lesion_roi"
        in dcenode("classify", study.folder, "--config", tmp_path / "node.toml").stdout
    )


def test_inspect_explains_and_draws(dcenode, tmp_path):
    patient = make_patient(1)
    study = write_study(patient, tmp_path / "study", LAYOUTS["siemens"])
    printed = dcenode("inspect", study.folder, "--png", tmp_path / "png", "--json").stdout
    (facts,) = json.loads(printed)["studies"]
    (used,) = (dynamic for dynamic in facts["dynamics"] if dynamic["used"])
    (roi,) = facts["rois"]
    picture = imread(facts["pictures"][0])

    assert (used["phases"], used["slices"]) == (4, 16)
    assert (used["series_uids"], used["times_s"]) == (list(study.series_uids), list(study.times_s))
    assert used["evidence"].startswith("AcquisitionTime")
    assert (roi["voxels"], roi["lesion"], roi["reason"]) == (
        patient.lesions[0].mask.sum(),
        True,
        None,
    )
    assert (
        (picture[..., 0] > 0.85) & (picture[..., 1] > 0.8) & (picture[..., 2] < 0.4)
    ).sum() > 100
    text = dcenode("inspect", study.folder).stdout
    assert "holds subtraction images" in text
    assert "has only one phase" in text


def test_inspect_also_draws_a_lesion_that_its_signal_refuses(dcenode, tmp_path):
    study = write_study(make_patient(1, injected=False), tmp_path / "study")
    (facts,) = json.loads(dcenode("inspect", study.folder, "--png", tmp_path, "--json").stdout)[
        "studies"
    ]

    assert facts["rois"][0]["code"] == "no_enhancement"
    assert imread(facts["pictures"][0]).std() > 0.1
