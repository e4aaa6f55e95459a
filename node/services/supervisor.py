"""Keeps one worker process alive, and charges its crashes and hangs to the study it held."""

import json
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import structlog

from dcenode.models.errors import InputError
from dcenode.node.config.settings import Settings
from dcenode.node.services.stopping import StopSignal
from dcenode.node.store import leases
from dcenode.node.store.database import Database

# -P keeps the current folder out of the import path.
WORKER_COMMAND = (sys.executable, "-P", "-m", "dcenode.node.services.worker")

_POLL_S = 0.1
_LONGEST_START_S = 600
_PAUSE_AFTER_FAILED_START_S = 10

log = structlog.get_logger()


class Supervisor:
    """For the main thread: Linux kills the worker when the thread that started it ends."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        stop: StopSignal,
        command: Sequence[str] = WORKER_COMMAND,
    ) -> None:
        self._database = database
        self._settings = settings
        self._stop = stop
        self._command = command
        self._worker: subprocess.Popen[bytes] | None = None
        self._next_start = 0.0

    def start(self) -> None:
        """Returns when the worker is ready or the node is stopping."""
        self._worker = worker = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C reaches the node, which stops the worker in its turn
        )
        problem = self._await_ready(worker)
        if problem or self._stop.received:
            self._discard(worker)
        else:
            log.info("worker ready", pid=worker.pid)
        if problem and not self._stop.received:
            raise InputError(problem)

    def check(self) -> None:
        if worker := self._worker:
            self._watch(worker)
        if self._worker is None and time.monotonic() >= self._next_start:
            try:
                self.start()
            except InputError as error:
                log.error("worker cannot start", cause=str(error))
                self._next_start = time.monotonic() + _PAUSE_AFTER_FAILED_START_S

    def stop(self) -> None:
        """A job that does not end in time is run again at the next start."""
        if worker := self._worker:
            worker.terminate()
            with suppress(subprocess.TimeoutExpired):
                worker.wait(self._settings.jobs.drain_s)
            self._discard(worker)
        leases.take_back_all(self._database)

    def _await_ready(self, worker: subprocess.Popen[bytes]) -> str | None:
        assert worker.stdin and worker.stdout
        with suppress(BrokenPipeError):
            worker.stdin.write(self._settings.model_dump_json().encode() + b"\n")
            worker.stdin.flush()
        deadline = time.monotonic() + _LONGEST_START_S
        while not select.select([worker.stdout], [], [], _POLL_S)[0]:
            if self._stop.received or time.monotonic() > deadline:
                return "The worker did not become ready"
        if answer := worker.stdout.readline():
            problem: str | None = json.loads(answer)
            return problem
        return f"The worker {_ending(worker.wait())} while starting"

    def _watch(self, worker: subprocess.Popen[bytes]) -> None:
        if (status := worker.poll()) is not None:
            cause = f"the worker {_ending(status)}"
            culprits = leases.held(self._database)
        elif culprits := leases.held(self._database, ended_by=self._database.clock()):
            cause = f"it took more than {self._settings.jobs.timeout_s:g} s"
            worker.kill()
            worker.wait()
        else:
            return
        log.error("worker lost", cause=cause)
        for lease in culprits:
            with suppress(leases.LeaseLostError):  # it finished just before the kill
                state = leases.fail(self._database, lease, cause, self._settings.jobs.tries)
                log.error("try failed", job=lease.job_id, cause=cause, state=state)
        leases.take_back_all(self._database)
        self._discard(worker)

    def _discard(self, worker: subprocess.Popen[bytes]) -> None:
        with suppress(BrokenPipeError), worker:  # closes its pipes and reaps it
            worker.kill()
        self._worker = None


def _ending(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
