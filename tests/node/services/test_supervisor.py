"""No known study crashes or hangs the worker, so these run it with a fault in its assessment."""

import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest

from dcenode.models.errors import InputError
from dcenode.node.services.supervisor import Supervisor
from dcenode.node.store.database import utc_now

FAULTY_WORKER = """
import os, pathlib, sys, time
from dcenode.node.services import jobs, worker

study_uid, fault, hanging = sys.argv[1:]

def assess(*arguments, assess=jobs.assess_study):
    result = assess(*arguments)
    if result.to_json()["study_uid"] == study_uid:
        if fault == "crash":
            os.kill(os.getpid(), 9)
        pathlib.Path(hanging).touch()
        time.sleep(3600)
    return result

jobs.assess_study = assess
worker.main()
"""


@pytest.fixture
def supervise(parts, request):
    parts.database.clock = utc_now
    parts.configure(jobs={"tries": 2, "drain_s": 0.1})

    def start(*arguments):
        command, stop = [sys.executable, "-c", *arguments], SimpleNamespace(received=False)
        supervisor = Supervisor(parts.database, parts.settings, stop, command)
        request.addfinalizer(supervisor.stop)
        supervisor.start()
        return supervisor

    return start


@pytest.mark.parametrize(
    ("fault", "cause"), [("crash", "ended by signal 9"), ("hang", "took more than 900 s")]
)
def test_a_study_that_crashes_or_hangs_the_worker_fails_and_the_next_goes_on(
    parts, study, supervise, wait_for, tmp_path, fault, cause
):
    hanging = tmp_path / "hanging"
    supervisor = supervise(FAULTY_WORKER, study().study_uid, fault, hanging)
    parts.send(*study().paths)
    parts.send(*study(seed=2).paths)

    def both_have_ended():
        if hanging.exists():
            hanging.unlink()
            # Only the search for overdue leases sees the later time.
            times = iter([utc_now() + timedelta(seconds=901)])
            parts.database.clock = lambda: next(times, utc_now())
        supervisor.check()
        return (parts.job("1")["state"], parts.job("2")["state"]) == ("failed", "done")

    wait_for(both_have_ended)
    assert parts.job("1")["reason"].startswith("Try 2 of 2 failed")
    assert cause in parts.job("1")["reason"]


def test_a_job_that_outlasts_the_drain_is_left_due(parts, study, supervise, wait_for, tmp_path):
    supervisor = supervise(FAULTY_WORKER, study().study_uid, "hang", tmp_path / "hanging")
    parts.send(*study().paths)
    wait_for((tmp_path / "hanging").exists)
    supervisor.stop()
    job = parts.job()
    assert (job["state"], job["failures"]) == ("waiting", 0) and job["next_look_at"]


def test_a_worker_that_dies_while_starting_is_one_line(supervise):
    with pytest.raises(InputError, match=r"^The worker exited with status 3 while starting$"):
        supervise("raise SystemExit(3)")
