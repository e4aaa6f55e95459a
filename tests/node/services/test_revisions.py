from pathlib import Path

import pytest
from pydicom import dcmread

from dcenode.node.config.outputs import OBJECT_KINDS
from dcenode.node.store import admin, results


def assert_revises(revision, predecessor):
    assert revision.SOPInstanceUID != predecessor.SOPInstanceUID
    assert revision.SeriesInstanceUID == predecessor.SeriesInstanceUID
    assert revision.InstanceNumber == predecessor.InstanceNumber + 1
    cited = revision.PredecessorDocumentsSequence[-1].ReferencedSeriesSequence[0]
    assert cited.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == predecessor.SOPInstanceUID


def measured(job, key):
    return [result["findings"]["lesions"][0][key] for result in job["results"]]


def test_a_late_phase_gives_a_revision(parts, study):
    written = study(declare_phases=False)
    parts.send(*written.roi_paths, *(path for phase in written.phase_paths[:3] for path in phase))
    parts.work(after_s=60)
    parts.send(*written.phase_paths[3])
    job = parts.work(after_s=60)
    assert [len(curve) for curve in measured(job, "mean_signal")] == [3, 4]
    assert_revises(*reversed(parts.reports()))


@pytest.mark.parametrize("keeps_its_uid", [False, True])
def test_a_changed_roi_gives_a_revision(parts, study, keeps_its_uid):
    first = study(roi_format="rtstruct")
    parts.send(*first.paths)
    parts.work()
    changed = dcmread(
        (first if keeps_its_uid else study(roi_format="rtstruct", roi_revision=1)).roi_paths[0]
    )
    del changed.ROIContourSequence[0].ContourSequence[0]
    parts.send(changed)
    before, after = measured(parts.work(), "voxels")
    assert after < before
    assert len(set(measured(parts.job(), "tracking_uid"))) == 1
    assert_revises(*reversed(parts.reports()))
    assert len(parts.stored_files()) == len(first.paths) + 1


@pytest.mark.parametrize("syntax", ["explicit", "implicit"])
def test_a_resend_gives_nothing_new(parts, study, syntax):
    parts.send(*study().paths)
    before = parts.work()
    parts.send(*study(transfer_syntax=syntax).paths)
    after = parts.work(after_s=60)
    assert (after["state"], after["results"]) == ("done", before["results"])


def test_under_one_uid_the_later_date_stands_and_else_the_later_arrival(parts, study):
    written = study(roi_format="rtstruct")
    whole, cut, older = (dcmread(written.roi_paths[0]) for _ in range(3))
    del cut.ROIContourSequence[0].ContourSequence[0]
    del older.ROIContourSequence[0].ContourSequence[-1]
    older.StructureSetDate = "19990101"
    parts.send(*written.image_paths)
    for roi in (whole, older, cut, whole):
        parts.send(roi)
        job = parts.work()

    first, second, third = measured(job, "voxels")
    assert first == third > second
    assert len(parts.stored_files()) == len(written.paths) + 2


def test_reprocessing_gives_one_revision(parts, study):
    parts.send(*study().paths)
    parts.work()
    admin.reprocess_job(parts.database, "1")
    parts.work()
    parts.send(*study(transfer_syntax="implicit").paths)

    assert len(set(measured(parts.work(), "tracking_uid"))) == 1
    assert_revises(*reversed(parts.reports()))


def test_deleting_the_last_lesion_withdraws_its_report(parts, study):
    written = study(roi_format="rtstruct")
    parts.send(*written.paths)
    parts.work()
    emptied = dcmread(written.roi_paths[0])
    emptied.StructureSetROISequence[0].ROIName = "Breast"
    emptied.RTROIObservationsSequence = []
    parts.send(emptied)

    assert parts.work()["results"][1]["findings"]["not_assessed"][0]["code"] == "no_lesion_roi"


def test_the_nodes_own_results_routed_back_change_nothing(parts, study):
    parts.configure(destinations=[{"address": "A@host:1", "objects": OBJECT_KINDS}])
    parts.send(*study().paths)
    before = parts.work()
    parts.send(*(dcmread(one["file"]) for one in before["results"][0]["objects"]))
    after = parts.job()
    assert after["instances"] == before["instances"] + len(OBJECT_KINDS)
    assert (after["state"], after["next_look_at"]) == (before["state"], None)
    assert [event["kind"] for event in after["events"][len(before["events"]) :]] == ["received"]


def test_a_revision_is_made_when_the_last_reports_file_is_gone(parts, study):
    parts.send(*study(roi_format="rtstruct").paths)
    Path(parts.work()["results"][0]["report_file"]).unlink()
    parts.send(*study(roi_format="rtstruct", roi_revision=1).roi_paths)
    revision = dcmread(parts.work()["results"][1]["report_file"])

    assert revision.InstanceNumber == 2
    assert "PredecessorDocumentsSequence" not in revision


def test_a_fingerprint_that_an_earlier_release_stored_still_matches(parts, study):
    parts.send(*study().paths)
    parts.work()

    assert results.newest_first(parts.database, 1)[0].fingerprint == (
        "1a1e3fd885ef952a5e90e469829a1c6b0777f86af283ddcdb59d514415378c54/0+0"
    )
