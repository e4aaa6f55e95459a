"""What a process does about the others, and about its own end."""

import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from datetime import timedelta
from types import SimpleNamespace

import pytest

from dcenode.models.errors import InputError
from dcenode.node.services import upkeep, waiting
from dcenode.node.services.stopping import Stop
from dcenode.node.store import leases, processes
from dcenode.node.store.backend import Bell
from dcenode.node.store.occupancy import occupy

HOUR = timedelta(hours=1)
OCCUPANT = """
import pathlib, sys
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.occupancy import occupy

with occupy(DataFolder(pathlib.Path(sys.argv[1])), is_only_machine=True, is_whole=False) as held:
    print(held.process_id, flush=True)
    input()
"""


@contextmanager
def started(parts):
    with (
        occupy(parts.folder, is_only_machine=True, is_whole=True) as occupancy,
        upkeep.Upkeep(parts.database, parts.folder, parts.settings, occupancy).running(),
    ):
        yield occupancy.process_id


def start_job(parts, process_id, life=HOUR):
    processes.show_life(parts.database, processes.Process(id=process_id), life)
    parts.clock.advance(seconds=5)
    assert leases.start(parts.database, leases.claim(parts.database, HOUR, process_id))


def test_a_study_that_kills_the_whole_node_is_set_aside_but_a_stop_costs_no_try(parts, study):
    parts.send(*study().roi_paths)
    with started(parts) as process_id:
        start_job(parts, process_id)
    assert (parts.job()["state"], parts.job()["failures"]) == ("waiting", 0)
    for failures in (1, 2, 3):
        start_job(parts, f"killed {failures}")  # its row says alive, but it holds no lock
        with started(parts):
            assert parts.job()["failures"] == failures
    assert parts.job()["state"] == "failed" and "process or host died" in parts.job()["reason"]


def test_after_the_database_was_away_the_others_get_time_to_return(parts, study, monkeypatch):
    monotonic = SimpleNamespace(monotonic=lambda: parts.clock.now.timestamp())
    monkeypatch.setattr(upkeep, "time", monotonic)
    parts.send(*study().roi_paths)
    start_job(parts, "another host", life=timedelta(seconds=30))
    with occupy(parts.folder, is_only_machine=False, is_whole=True) as occupancy:
        this = upkeep.Upkeep(parts.database, parts.folder, parts.settings, occupancy)
        parts.clock.advance(minutes=5)
        states = []
        for _ in range(4):
            this.take_over()
            this.show_life()
            states.append(parts.job()["state"])
            parts.clock.advance(seconds=5)
    assert states == ["running", "running", "running", "waiting"]


@pytest.mark.parametrize("is_only_machine", [True, False])
def test_a_lock_shows_at_once_that_a_process_of_this_machine_has_died(parts, is_only_machine):
    command = [sys.executable, "-c", OCCUPANT, parts.folder.root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        its_id = other.stdout.readline().decode().strip()
        with (
            parts.folder.staged(b"the other is writing this") as staged,
            occupy(parts.folder, is_only_machine=is_only_machine, is_whole=True) as occupancy,
        ):
            assert staged.exists() and not occupancy.has_ended(its_id)
            other.kill()
            other.wait()
            assert occupancy.has_ended(its_id)
            assert occupancy.has_ended("on-another-machine") == is_only_machine


def test_a_second_machine_is_kept_off_an_sqlite_queue(parts, monkeypatch):
    monkeypatch.setattr("dcenode.node.store.occupancy._machine", lambda: "elsewhere")
    command = [sys.executable, "-c", OCCUPANT, parts.folder.root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        occupied = occupy(parts.folder, is_only_machine=True, is_whole=False)
        with pytest.raises(InputError, match="Another machine is using"), occupied:
            pass
        other.communicate(b"\n")


@pytest.mark.parametrize("cause", ["commit", "time", "stop"])
def test_a_wait_ends_without_polling(parts, monkeypatch, cause):
    monkeypatch.setattr(waiting, "_POLL_S", 3600)
    stop, until = Stop(), parts.clock.now + timedelta(seconds=0.01 if cause == "time" else 3600)
    with closing(waiting.Waiter(parts.database, Bell.ANY, stop)) as waiter:
        waiter.wait()  # begins to listen
        waiting_thread = threading.Thread(target=waiter.wait, args=[until], daemon=True)
        waiting_thread.start()
        if cause == "commit":
            with parts.database.write():
                pass
        elif cause == "stop":
            stop.set()
        waiting_thread.join(60)
        assert not waiting_thread.is_alive()
