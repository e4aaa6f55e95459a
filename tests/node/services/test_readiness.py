import pytest
import sqlalchemy as sa
from pydicom import dcmread, uid

from dcenode.node.services.recovery import recover
from dcenode.node.store import leases, processes
from dcenode.node.store.schema import instances

DAY_S = 24 * 3600


def outcome(job):
    return job["state"], len(job["results"])


@pytest.fixture
def keep_sending(parts, wait_for):
    """Leaves the association open, and returns once its objects are in the index."""

    def indexed():
        with parts.database.read() as connection:
            return connection.scalar(sa.select(sa.func.count()).select_from(instances))

    def send(*objects):
        total = indexed() + len(objects)
        association = parts.begin_sending(*objects)
        wait_for(lambda: indexed() == total)
        return association

    return send


def test_a_declared_dynamic_runs_without_settling(parts, study):
    parts.send(*study().paths)
    job = parts.work()
    assert outcome(job) == ("done", 1)
    assert len(job["results"][0]["findings"]["lesions"]) == 1


def test_an_undeclared_dynamic_waits_until_its_images_are_quiet(parts, study):
    written = study(declare_phases=False)
    parts.send(*written.roi_paths, *(path for phase in written.phase_paths[:3] for path in phase))
    assert "quiet for 60 s" in parts.work(after_s=50)["reason"]
    parts.send(*written.phase_paths[3])
    assert outcome(parts.work(after_s=59)) == ("waiting", 0)
    (result,) = parts.work(after_s=1)["results"]
    assert len(result["findings"]["lesions"][0]["mean_signal"]) == 4


def test_an_roi_days_after_the_images_starts_the_job_at_once(parts, study):
    written = study(declare_phases=False)
    parts.send(*written.image_paths)
    assert "ROI" in parts.work(after_s=3 * DAY_S)["reason"]
    parts.send(*written.roi_paths)
    assert outcome(parts.work(after_s=0)) == ("done", 1)


def test_time_while_the_node_was_down_is_not_quiet_time(parts, study, keep_sending):
    keep_sending(*study(declare_phases=False).paths)
    parts.clock.advance(hours=1)
    recover(parts.database, parts.folder)
    leases.resume(parts.database)
    assert outcome(parts.work(after_s=59)) == ("waiting", 0)
    assert outcome(parts.work(after_s=1)) == ("done", 1)


def test_no_job_starts_while_an_association_feeds_its_study(parts, study, keep_sending):
    association = keep_sending(*study().paths)
    parts.send(*study(seed=2).paths)
    assert outcome(parts.work(after_s=300)) == ("waiting", 0)
    assert outcome(parts.job("2")) == ("done", 1)
    association.close()
    assert outcome(parts.work(after_s=0)) == ("done", 1)


def test_an_association_that_never_closes_does_not_hold_a_study_for_ever(
    parts, study, keep_sending
):
    receiver = processes.Process(id=parts.receiver.process_id)
    processes.show_life(parts.database, receiver, 2 * leases.FEED_LAPSES_AFTER)
    keep_sending(*study().paths)
    assert outcome(parts.work(after_s=leases.FEED_LAPSES_AFTER.total_seconds())) == ("done", 1)


def test_a_study_without_an_roi_expires_and_a_later_roi_revives_it(parts, study):
    parts.send(*study().image_paths)
    assert outcome(parts.work(after_s=7 * DAY_S - 1)) == ("waiting", 0)
    assert outcome(parts.work(after_s=1)) == ("expired", 0)
    parts.send(*study().roi_paths)
    assert outcome(parts.work()) == ("done", 1)


@pytest.mark.parametrize("images", [slice(0), slice(1, None)], ids=["no images", "slice missing"])
def test_an_unfinished_study_is_not_assessed_at_the_deadline_then_revised(parts, study, images):
    parts.send(*study().roi_paths, *study().image_paths[images])
    assert outcome(parts.work(after_s=7 * DAY_S - 1)) == ("waiting", 0)
    (result,) = parts.work(after_s=1)["results"]
    assert result["findings"]["not_assessed"] and not result["findings"]["lesions"]
    parts.send(*study().image_paths)
    assert parts.work()["results"][1]["findings"]["lesions"]


@pytest.mark.parametrize("roi_first", [True, False])
def test_an_roi_filed_under_another_study_is_reported_with_its_images(parts, study, roi_first):
    roi = dcmread(study().roi_paths[0])
    roi.StudyInstanceUID = uid.generate_uid()
    transfers = [[roi], study().image_paths]
    for objects in transfers if roi_first else reversed(transfers):
        parts.send(*objects)
        parts.work()
    assert outcome(parts.job(roi.StudyInstanceUID)) == ("moved", 0)
    (report,) = parts.reports(study().study_uid)
    assert report.StudyInstanceUID == study().study_uid


def test_an_association_feeding_a_related_study_holds_the_job_too(parts, study, keep_sending):
    roi = dcmread(study().roi_paths[0])
    roi.StudyInstanceUID = uid.generate_uid()
    parts.send(*study().image_paths)
    association = keep_sending(roi)
    assert outcome(parts.work()) == ("waiting", 0)
    association.close()
    assert outcome(parts.work()) == ("done", 1)


def test_a_study_of_only_other_objects_says_so(parts, study):
    other = dcmread(study().roi_paths[0])
    other.SOPClassUID = uid.RawDataStorage
    del other.PerFrameFunctionalGroupsSequence
    parts.send(other)
    assert parts.work()["reason"] == "Neither an MR image nor an ROI object has arrived."


def test_waiting_opens_no_image_file(parts, study):
    parts.send(*study().image_paths)
    for file in parts.stored_files():
        file.unlink()
    job = parts.work()
    assert (job["state"], job["failures"]) == ("waiting", 0)


def test_summaries_of_another_release_are_read_again_from_the_files(parts, study):
    parts.send(*study().paths)
    with parts.database.write() as transaction:
        transaction.connection.execute(instances.update().values(summary_version=0, summary="old"))
    assert outcome(parts.work()) == ("done", 1)
    with parts.database.read() as connection:
        assert "old" not in set(connection.scalars(sa.select(instances.c.summary)))


def test_declared_phases_wait_for_a_pre_contrast_series_that_comes_after_them(parts, study, edit):
    written = study(seed=9, series="pre-apart", phase_numbers="none")
    posts = [path for phase in written.phase_paths[1:] for path in phase]
    edit(posts, NumberOfTemporalPositions=3)
    parts.send(*written.roi_paths, *posts)
    assert parts.work()["state"] == "waiting"

    parts.send(*written.phase_paths[0])
    (result,) = parts.work(after_s=60)["results"]
    assert len(result["findings"]["lesions"][0]["mean_signal"]) == 4


def test_a_study_filed_again_under_another_uid_is_reported_there_too(parts, study):
    parts.send(*study().paths)
    parts.work()
    for study_uid in ("1.2.3", "1.2.4"):
        refiled = list(map(dcmread, study().paths))
        for dataset in refiled:
            dataset.StudyInstanceUID = study_uid
        parts.send(*refiled)
        parts.work()

    for name in ("1", "2", "3"):
        job = parts.job(name)
        assert job["state"] == "done"
        assert len(job["results"][-1]["findings"]["lesions"]) == 1
