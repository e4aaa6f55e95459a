import subprocess
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from pydicom import dcmread, uid

from dcenode.models.errors import InputError
from dcenode.node.services.retention import Purger
from dcenode.node.store import index, leases, outbox, sweeping
from dcenode.node.store.database import Database
from dcenode.node.store.purging import purge_job, purgeable
from dcenode.node.store.schema import jobs

PACS = "PACS@host:1"
on_both = pytest.mark.parametrize("parts", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def parts(parts, request):
    if getattr(request, "param", "sqlite") == "sqlite":
        yield parts
    else:
        with closing(Database(request.getfixturevalue("postgresql")(), parts.clock)) as database:
            yield replace(parts, database=database)


def purge(parts, job_id=1, **options):
    return purge_job(parts.database, parts.folder, job_id, "operator", **options)


def purge_after(parts, **duration):
    parts.clock.advance(**duration)
    Purger(parts.settings, parts.database, parts.folder, "a process").purge_due()


def sizes(parts):
    return {file: file.stat().st_size for file in parts.folder.root.glob("*/*/*.dcm")}


def set_job(parts, **values):
    with parts.database.write() as transaction:
        transaction.connection.execute(jobs.update().values(**values))


def deliver(parts):
    for delivery in outbox.due(parts.database, PACS):
        outbox.mark_sent(parts.database, delivery)


@on_both
def test_a_delivered_study_loses_its_pixels_in_time_and_keeps_its_history(parts, study):
    parts.configure(retention={"days": 30}, destinations=[PACS])
    parts.send(*study().paths)
    parts.work()
    before = sizes(parts)
    purge_after(parts, days=31)
    with pytest.raises(InputError, match="undelivered"):
        purge(parts)
    deliver(parts)
    history = parts.job()
    purge_after(parts, days=29)
    assert sizes(parts) == before

    purge_after(parts, days=2)
    job, left = parts.job(), sizes(parts)
    assert sorted(dcmread(file).Modality for file in left) == ["SEG", "SR"]
    assert job["results"][0]["findings"] == history["results"][0]["findings"]
    *events, last = job["events"]
    freed = f"{len(before) - 2} objects, {sum(before.values()) - sum(left.values())} bytes"
    assert (events, last["kind"], last["detail"]) == (history["events"], "purged", freed)
    assert purgeable(parts.database, parts.clock()) == []

    parts.send(*parts.reports())  # routed back, which leaves the job as it is
    purge_after(parts, days=29)
    assert len(sizes(parts)) == 3
    purge_after(parts, days=2)
    assert sizes(parts) == left


def test_nothing_is_purged_unless_days_are_set_nor_ever_a_failed_job(parts, study):
    parts.send(study().image_paths[0])
    set_job(parts, state="expired", due_at=None)
    purge_after(parts, days=10_000)
    set_job(parts, state="failed")
    parts.configure(retention={"days": 1})
    purge_after(parts, days=2)
    assert purge(parts).objects == 1


@on_both
def test_a_study_of_other_objects_expires_and_leaves_no_file(parts, study):
    other = dcmread(study().roi_paths[0])
    other.SOPClassUID = uid.RawDataStorage
    del other.PerFrameFunctionalGroupsSequence
    parts.configure(retention={"days": 1})
    parts.send(other)
    with pytest.raises(InputError, match="it is waiting"):
        purge(parts)
    assert parts.work(after_s=7 * 24 * 3600)["state"] == "expired"
    purge_after(parts, days=2)
    assert list((parts.folder.root / "studies").iterdir()) == []


@on_both
@pytest.mark.parametrize("use", ["due", "leased", "fed", "related"])
def test_a_job_in_use_is_not_purged(parts, study, use):
    image, related = study().image_paths[0], dcmread(study().roi_paths[0])
    related.StudyInstanceUID = uid.generate_uid()
    parts.send(image, related)
    set_job(parts, state="cancelled", due_at=None)
    soon = parts.clock() + timedelta(days=1)
    assert purgeable(parts.database, soon) == [1, 2]
    if use == "fed":
        parts.begin_sending(image)
    else:
        changed = {"state": "waiting"} if use == "related" else {"due_at": parts.clock()}
        with parts.database.write() as transaction:
            which = jobs.c.id == (2 if use == "related" else 1)
            transaction.connection.execute(jobs.update().where(which).values(changed))
    if use == "leased":
        assert leases.claim(parts.database, timedelta(hours=1))

    assert purgeable(parts.database, soon) == []
    with pytest.raises(InputError, match="job 2" if use == "related" else "Try again later"):
        purge(parts)


@on_both
def test_a_purge_that_is_cut_off_is_ended_without_harm_to_new_objects(parts, study, monkeypatch):
    images, unlinked, unlink = study().image_paths[:4], [], Path.unlink
    parts.send(*images)
    set_job(parts, state="expired", due_at=None)

    def unlink_only_one(file):
        if unlinked:
            raise OSError("the power fails")
        unlinked.append(unlink(file))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="power"):
        patch.setattr(Path, "unlink", unlink_only_one)
        purge(parts)
    assert (parts.job()["instances"], len(parts.stored_files())) == (0, 3)

    association = parts.begin_sending(*images[:2])
    while_fed = parts.stored_files()
    purge_after(parts, seconds=1)
    assert parts.stored_files() == while_fed
    association.close()
    monkeypatch.setattr(sweeping, "_LONGEST_TURN_S", 0)
    purge_after(parts, seconds=1)
    kept = {dcmread(file).SOPInstanceUID for file in parts.stored_files()}
    assert kept == {dcmread(file).SOPInstanceUID for file in images[:2]}
    assert (parts.job()["instances"], sweeping.unswept(parts.database)) == (2, [])


@on_both
def test_an_erased_job_starts_afresh(parts, study):
    parts.configure(destinations=[{"address": PACS, "objects": ["report"]}])
    parts.send(*study().paths)
    parts.work()
    deliver(parts)
    purge(parts)
    assert purge(parts, everything=True).objects == 2
    assert (sizes(parts), parts.job()["results"]) == ({}, [])
    assert (parts.job()["patient_id"], parts.job()["accession"]) == ("", "")
    patient_id = dcmread(study().image_paths[0]).PatientID
    for file in filter(Path.is_file, parts.folder.root.rglob("*")):
        # By another process: closing a file here would drop SQLite's locks on it.
        assert subprocess.run(["grep", "-qF", patient_id, file]).returncode == 1, file

    parts.send(*study().image_paths)
    assert parts.job()["patient_id"] == patient_id
    assert parts.work()["results"] == []
    parts.send(*study().roi_paths)
    (result,) = parts.work()["results"]
    assert len(result["findings"]["lesions"]) == 1
    assert "PredecessorDocumentsSequence" not in parts.reports()[0]


def test_finding_what_is_due_takes_no_more_work_with_100_000_purged_jobs(parts):
    def steps():
        counted = []

        def count(connection, *_):
            connection.connection.set_progress_handler(lambda: counted.append(1), 1)

        with parts.database.read() as connection:
            engine = connection.engine
        sa.event.listen(engine, "before_cursor_execute", count)
        assert purgeable(parts.database, parts.clock() + timedelta(days=1)) == [1]
        sa.event.remove(engine, "before_cursor_execute", count)
        engine.dispose()
        return len(counted)

    with parts.database.write() as transaction:
        index.open_job(transaction, "1.2", "P", "A", "PACS")
    set_job(parts, state="done", due_at=None)
    alone = steps()
    with parts.database.write() as transaction:
        transaction.connection.exec_driver_sql(
            """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
            INSERT INTO jobs (study_uid, patient_id, accession, state, failures,
                              created_at, updated_at, last_arrival_at, purged_at)
            SELECT i, '', '', state, 0, created_at, created_at, created_at, created_at
            FROM n, jobs"""
        )
    assert steps() < 2 * alone
