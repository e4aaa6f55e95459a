from datetime import timedelta

import pytest

from dcenode.models.errors import InputError
from dcenode.node.store import admin, leases, outbox, results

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
    leases.take_back_all(parts.database)
    assert leases.claim(parts.database, MINUTE)
    with pytest.raises(leases.LeaseLostError):
        results.finish(parts.database, parts.folder, lease, RESULT, {"A@host:1": ["report"]})
    assert parts.job()["results"] == outbox.pending(parts.database, "A@host:1") == []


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


def test_a_restart_runs_an_interrupted_job_again_at_no_cost_in_tries(parts, study):
    parts.send(*study().paths)
    assert leases.start(parts.database, leases.claim(parts.database, MINUTE))
    leases.resume(parts.database)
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
