"""Nothing that follows a purge may repeat, withdraw or cut down a good report."""

from dataclasses import replace

import pytest
from pydicom import dcmread, uid

from dcenode.models.errors import InputError
from dcenode.node.store import admin
from dcenode.node.store.purging import purge_job
from dcenode.training.phantom.layout import Layout
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import TINY
from dcenode.training.phantom.study import write_study

WEEK_S = 7 * 24 * 3600


@pytest.fixture
def parts(parts):
    parts.configure(settle_s=0)
    return parts


@pytest.fixture(scope="module")
def two_lesions(tmp_path_factory):
    """Its headers do not say how many phases there are, so three of four look whole."""
    protocol = replace(TINY, slices=8, spacing_mm=(6, 2, 2))
    patient = make_patient(1, protocol, labels=("malignant", "benign"))
    layout = Layout(declare_phases=False, roi_per_lesion=True)
    return write_study(patient, tmp_path_factory.mktemp("two") / "study", layout)


def purge(parts, job_id=1, **options):
    parts.clock.advance(days=30)
    purge_job(parts.database, parts.folder, job_id, "operator", **options)
    parts.clock.advance(days=1)


def report_and_purge(parts, *objects):
    parts.send(*objects)
    parts.work()
    purge(parts)


def lesions(job):
    """How many each revision assesses and does not assess."""
    findings = (result["findings"] for result in job["results"])
    return [(len(one["lesions"]), len(one["not_assessed"])) for one in findings]


def refiled(path, study_uid):
    dataset = dcmread(path)
    dataset.StudyInstanceUID = study_uid
    return dataset


def test_whatever_comes_again_gives_no_new_report(parts, two_lesions):
    written = two_lesions
    report_and_purge(parts, *written.paths)
    for again in (written.image_paths[:1], written.roi_paths, written.image_paths[:24]):
        parts.send(*again)
        assert parts.work()["state"] == "done"
        assert lesions(parts.work(after_s=WEEK_S)) == [(2, 0)]
        purge(parts)
        assert len(parts.stored_files()) == 2
    parts.send(*written.paths)
    job = parts.work()
    assert (job["state"], lesions(job)) == ("done", [(2, 0)])


def test_a_second_lesion_waits_for_all_the_images_and_joins_the_first(parts, two_lesions):
    first, second = two_lesions.roi_paths
    report_and_purge(parts, *two_lesions.image_paths, first)
    parts.send(second, *two_lesions.image_paths[:24])
    assert "purged" in parts.work()["reason"]
    job = parts.work(after_s=WEEK_S)
    assert (job["state"], lesions(job)) == ("expired", [(1, 0)])

    purge(parts)
    parts.send(*two_lesions.image_paths)
    job = parts.work()
    assert lesions(job) == [(1, 0), (2, 0)]
    before, after = (result["findings"]["lesions"] for result in job["results"])
    assert before[0] in after
    assert "PredecessorDocumentsSequence" in parts.reports()[1]


def test_reprocessing_waits_for_the_images(parts, study):
    report_and_purge(parts, *study().paths)
    admin.reprocess_job(parts.database, "1")
    assert parts.work(after_s=WEEK_S - 1)["state"] == "waiting"
    assert lesions(parts.work(after_s=1)) == [(1, 0)]
    parts.send(*study().image_paths)
    assert lesions(parts.work()) == [(1, 0), (1, 0)]


def test_a_phase_that_was_never_here_still_gives_a_revision(parts, two_lesions):
    report_and_purge(parts, *two_lesions.roi_paths, *two_lesions.image_paths[:24])
    parts.send(*two_lesions.image_paths)
    assert lesions(parts.work()) == [(2, 0), (2, 0)]


def test_not_assessed_is_not_said_twice(parts, study):
    parts.send(*study().roi_paths, *study().image_paths[1:])
    parts.work(after_s=WEEK_S)
    purge(parts)
    parts.send(study().image_paths[5])
    assert lesions(parts.work(after_s=WEEK_S)) == [(0, 1)]
    parts.send(*study().image_paths)
    assert lesions(parts.work()) == [(0, 1), (1, 0)]


def test_an_roi_that_was_edited_under_its_uid_can_come_again(parts, study):
    written = study(roi_format="rtstruct")
    edited = dcmread(written.roi_paths[0])
    del edited.ROIContourSequence[0].ContourSequence[0]
    report_and_purge(parts, *written.paths, edited)
    parts.send(edited, *written.image_paths)
    job = parts.work()
    assert (job["state"], lesions(job)) == ("done", [(1, 0)])


def test_a_deleted_lesion_is_withdrawn_without_its_images(parts, study):
    written = study(roi_format="rtstruct")
    report_and_purge(parts, *written.paths)
    emptied = dcmread(written.roi_paths[0])
    emptied.StructureSetROISequence[0].ROIName = "Breast"
    emptied.RTROIObservationsSequence = []
    parts.send(emptied)
    assert parts.work()["results"][1]["findings"]["not_assessed"][0]["code"] == "no_lesion_roi"


def test_lesions_filed_under_another_study_outlast_the_purge_of_both(parts, two_lesions):
    first, second = (refiled(path, "1.2.3") for path in two_lesions.roi_paths)
    report_and_purge(parts, *two_lesions.image_paths, first)
    purge(parts, 2)
    parts.send(two_lesions.image_paths[0])
    assert lesions(parts.work(after_s=WEEK_S)) == [(1, 0)]
    with pytest.raises(InputError, match="report of job 1"):
        purge(parts, 2, everything=True)
    purge(parts)

    parts.send(second)
    parts.work(after_s=WEEK_S)
    assert (parts.job("2")["state"], parts.job("2")["results"]) == ("expired", [])
    parts.send(*two_lesions.image_paths)
    assert lesions(parts.work()) == [(1, 0), (2, 0)]
    assert parts.job("2")["state"] == "moved"


def test_an_roi_does_not_pass_to_a_later_visit_in_the_same_frame_of_reference(parts, study):
    written = study(roi_format="rtstruct", roi_references="none")
    report_and_purge(parts, *written.paths)
    visit = [refiled(path, "1.2.3") for path in written.image_paths]
    for image in visit:
        image.SeriesInstanceUID, image.SOPInstanceUID = "1.2.3.4", uid.generate_uid()
    parts.send(*visit)
    parts.work()
    assert "no lesion ROI" in parts.job("2")["reason"]

    parts.send(*study(roi_format="rtstruct", roi_references="none", roi_revision=1).roi_paths)
    parts.work()
    assert "filed with job 1" in parts.job("2")["reason"]
    parts.send(*written.image_paths)
    assert lesions(parts.work()) == [(1, 0), (1, 0)]
    assert parts.job("2")["results"] == []
