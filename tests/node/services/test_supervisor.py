"""No known study crashes or hangs the worker, so these run it with a fault in its assessment."""

import os
import sys
from datetime import timedelta

import pytest

from dcenode.models.errors import InputError
from dcenode.node.services.stopping import Stop
from dcenode.node.services.supervisor import Supervisor
from dcenode.node.store import leases
from dcenode.node.store.database import utc_now
from dcenode.node.store.schema import jobs

FAULTY_WORKER = """
import os, pathlib, sys, time
from dcenode.node.services import jobs, worker

study_uid, fault, hanging = sys.argv[1:]

def assess(*arguments, assess=jobs.assess_study, **options):
    result = assess(*arguments, **options)
    if result.to_json()["study_uid"] == study_uid:
        if fault == "crash":
            os.kill(os.getpid(), 9)
        pathlib.Path(hanging).touch()
        time.sleep(3600)
    return result

jobs.assess_study = assess
jobs.JobRunner.warm_up = lambda self: None
worker.main()
"""


@pytest.fixture
def supervise(parts, request):
    parts.database.clock = utc_now
    parts.configure(jobs={"tries": 2, "drain_s": 0.1})

    def start(*arguments):
        command = [sys.executable, "-c", *arguments]
        supervisor = Supervisor(parts.database, parts.settings, Stop(), "this", command)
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
            with parts.database.write() as transaction:
                overdue = jobs.update().where(jobs.c.id == 1).values(leased_until=transaction.now)
                transaction.connection.execute(overdue)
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
    leases.give_back(parts.database, "this")
    job = parts.job()
    assert (job["state"], job["failures"]) == ("waiting", 0) and job["next_look_at"]


def test_an_idle_worker_that_hangs_is_replaced_and_no_other_hosts_job_is_charged(
    parts, study, supervise, wait_for, tmp_path, monkeypatch
):
    monkeypatch.setattr("dcenode.node.services.supervisor._SHORTEST_SILENCE_S", 0)
    parts.configure(timeouts={"process_s": 0.1})
    parts.send(*study().roi_paths)
    others = leases.claim(parts.database, timedelta(0), "another host")
    starts = tmp_path / "starts"
    stuck = "import os, sys; print(os.getpid(), file=open(sys.argv[1], 'a'), flush=True); input()"
    supervisor = supervise(f"{stuck}; print('null', flush=True); input()", starts)
    wait_for(lambda: supervisor.check() or len(starts.read_text().split()) == 2)
    with pytest.raises(ProcessLookupError):
        os.kill(int(starts.read_text().split()[0]), 0)
    assert leases.held(parts.database, "another host") == [others]


def test_a_worker_that_dies_while_starting_is_one_line(supervise):
    with pytest.raises(InputError, match=r"^The worker exited with status 3 while starting$"):
        supervise("raise SystemExit(3)")
