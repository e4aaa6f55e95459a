from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

from dcenode.models.errors import InputError
from dcenode.node.config.roles import Role
from dcenode.node.store import admin, leases, outbox, processes, results, silence
from dcenode.node.store import postgresql as backend
from dcenode.node.store.database import STORE_ERRORS, Database
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.schema import feeds, pauses

MINUTE = timedelta(minutes=1)
RESULT = results.NewResult(1, "fingerprint", {}, [results.NewOutput("report", "1.2.3", b"report")])


@pytest.fixture
def lease(parts, study):
    parts.send(*study().roi_paths)
    return leases.claim(parts.database, MINUTE)


def test_a_leased_job_is_given_to_no_one_else(parts, study, lease):
    parts.send(study().image_paths[0])
    parts.clock.advance(seconds=1)
    assert lease and leases.claim(parts.database, MINUTE) is None


def test_a_late_worker_cannot_finish_a_job_that_was_taken_back(parts, lease):
    leases.give_back(parts.database, "")
    assert leases.claim(parts.database, MINUTE)
    with pytest.raises(leases.LeaseLostError):
        results.finish(parts.database, parts.folder, lease, RESULT, {"A@host:1": ["report"]})
    assert parts.job()["results"] == outbox.pending(parts.database, "A@host:1") == []


def test_a_worker_that_thaws_cannot_replace_its_successors_file(
    parts, study, postgresql, monkeypatch
):
    url, later = postgresql(), results.NewOutput("report", "4.5.6", b"the successor's")

    class Freezing(DataFolder):
        def keep(self, staged, file):
            monkeypatch.undo()
            leases.give_back(other, "")  # waits until the server has ended the frozen writer
            result = replace(RESULT, outputs=[later])
            results.finish(other, parts.folder, leases.claim(other, MINUTE), result, {})
            super().keep(staged, file)

    with closing(Database(url, parts.clock)) as frozen, closing(Database(url)) as other:
        other.clock, parts.database = parts.clock, other
        parts.send(*study().roi_paths)
        lease = leases.claim(frozen, MINUTE)
        monkeypatch.setattr(backend, "SILENT_WRITER_S", 1)
        with pytest.raises(STORE_ERRORS):
            results.finish(frozen, Freezing(parts.folder.root), lease, RESULT, {})
        (result,) = results.newest_first(other, lease.job_id)
    assert (parts.folder.root / result.report_file).read_bytes() == later.content


def test_a_worker_outlives_a_failure_in_a_job_that_was_taken_back(parts, study):
    class Late:
        def predict(self, lesion):
            leases.give_back(parts.database, "")
            pause(parts, Role.WORK)
            raise ValueError

    parts.send(*study().paths)
    job = parts.work(after_s=5, classifier=Late())
    assert (job["state"], job["failures"]) == ("waiting", 0)


def test_a_result_that_cannot_be_kept_leaves_no_trace_in_the_queue(parts, lease):
    (parts.folder.root / "results").touch()
    with pytest.raises(OSError):
        results.finish(parts.database, parts.folder, lease, RESULT, {"A@host:1": ["report"]})
    assert parts.job()["results"] == outbox.pending(parts.database, "A@host:1") == []
    assert leases.held(parts.database) == [lease]


@pytest.mark.parametrize("sent", ["new", "repeated"])
def test_a_job_does_not_start_if_a_sender_returns_during_the_look(parts, study, lease, sent):
    if sent == "new":
        parts.send(study().image_paths[0])
    else:
        parts.begin_sending(*study().roi_paths)
    assert not leases.start(parts.database, lease)
    assert parts.job()["next_look_at"] and not leases.held(parts.database)


def test_objects_that_arrive_during_a_run_get_another_look(parts, study, lease):
    assert leases.start(parts.database, lease)
    parts.send(study().image_paths[0])
    assert parts.job()["state"] == "running"
    results.finish(parts.database, parts.folder, lease, RESULT, {})
    parts.clock.advance(seconds=1)
    assert leases.claim(parts.database, MINUTE).job_id == lease.job_id


def test_a_job_that_a_stop_interrupts_runs_again_at_no_cost_in_tries(parts, study):
    parts.send(*study().paths)
    assert leases.start(parts.database, leases.claim(parts.database, MINUTE))
    leases.give_back(parts.database, "")
    assert parts.job()["failures"] == 0
    assert parts.work()["state"] == "done"


def test_a_study_that_raises_fails_after_three_tries_and_can_be_retried(parts, study):
    class Faulty:
        @property
        def identity(self):
            raise ValueError("Doe^Jane")

        def predict(self, lesion):
            raise ValueError("Doe^Jane")

    parts.send(*study().paths)
    states = [parts.work(after_s=5, classifier=Faulty())["state"] for _ in range(3)]
    assert states == ["waiting", "waiting", "failed"]
    reason = parts.work(after_s=3600)["reason"]
    assert reason.startswith("Try 3 of 3 failed: ValueError") and "Doe" not in reason
    admin.retry_job(parts.database, "1")
    assert parts.work()["state"] == "done"
    with pytest.raises(InputError, match="Job 1 is done: there is nothing to retry"):
        admin.retry_job(parts.database, "1")


def living(parts, *roles, minutes=0.5):
    process = processes.Process(roles)
    processes.show_life(parts.database, process, minutes * MINUTE)
    return process.id


def pause(parts, name):
    with parts.database.write() as transaction:
        row = {"name": name, "since": transaction.now, "actor": "operator"}
        transaction.connection.execute(pauses.insert(), row)


def test_only_the_leases_of_the_dead_and_the_long_overdue_are_abandoned(parts, study):
    for seed in (1, 2):
        parts.send(*study(seed).roi_paths)
    brief, lasting = living(parts, Role.WORK), living(parts, Role.WORK, minutes=60)
    first, second = (leases.claim(parts.database, MINUTE, one) for one in (brief, lasting))
    leases.give_back(parts.database, "another process")
    leases.resume(parts.database, was_heard=True)
    assert leases.abandoned(parts.database) == [] and leases.start(parts.database, first)
    parts.clock.advance(seconds=90)
    assert leases.abandoned(parts.database) == [first]
    parts.clock.advance(seconds=31)
    assert set(leases.abandoned(parts.database)) == {first, second}


def test_the_long_dead_are_forgotten_and_a_duty_passes_on(parts):
    first, second = living(parts, Role.DELIVER), living(parts, Role.DELIVER, minutes=120)
    assert [processes.has_duty(parts.database, one, "duty") for one in (first, second)] == [1, 0]
    parts.clock.advance(minutes=61)
    assert [processes.has_duty(parts.database, one, "duty") for one in (second, first)] == [1, 0]
    processes.forget_dead(parts.database, has_ended=lambda _: False)
    with parts.database.read() as connection:
        remaining = {row.id for row in connection.execute(processes.processes.select())}
    assert second in remaining and first not in remaining


def test_no_job_is_claimed_while_work_is_paused(parts, study):
    parts.send(*study().roi_paths)
    pause(parts, Role.WORK)
    assert leases.claim(parts.database, MINUTE) is None
    with parts.database.write() as transaction:
        transaction.connection.execute(pauses.delete())
    assert leases.claim(parts.database, MINUTE)


@pytest.mark.parametrize(("minutes", "is_claimed"), [(60, True), (1, False)])
def test_a_dead_receivers_feed_never_lapses(parts, study, minutes, is_claimed):
    parts.send(*study().roi_paths)
    feed = {"job_id": 1, "association": "a", "process": living(parts, minutes=minutes)}
    with parts.database.write() as transaction:
        transaction.connection.execute(feeds.insert(), feed | {"last_object_at": transaction.now})
    parts.clock.advance(minutes=11)
    assert bool(leases.claim(parts.database, MINUTE)) == is_claimed


@pytest.mark.parametrize("receiver", ["listening", "paused", "dead"])
def test_silence_counts_only_while_a_receiver_listens(parts, study, receiver):
    parts.send(study().image_paths[0])
    sent_at = parts.clock.now
    with parts.database.write() as transaction:
        transaction.connection.execute(processes.processes.delete())
    living(parts, Role.RECEIVE, minutes=0.5 if receiver == "dead" else 60)
    living(parts, Role.WORK, minutes=60)
    if receiver == "paused":
        pause(parts, Role.RECEIVE)
    parts.clock.advance(seconds=40)
    silence.discount(parts.database, settle=MINUTE)
    quiet_since = leases.claim(parts.database, MINUTE).images_quiet_since
    assert quiet_since == (sent_at if receiver == "listening" else parts.clock.now)
