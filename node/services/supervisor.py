"""Keeps one worker process alive, and charges its crashes and hangs to the study it held."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import structlog

from dcenode.models.errors import InputError
from dcenode.node.config.settings import Settings
from dcenode.node.services.stopping import Stop
from dcenode.node.services.upkeep import charge
from dcenode.node.store import leases
from dcenode.node.store.database import Database

# -P keeps the current folder out of the import path.
WORKER_COMMAND = (sys.executable, "-P", "-m", "dcenode.node.services.worker")

_POLL_S = 1
_SHORTEST_SILENCE_S = 10
_LONGEST_START_S = 600
_PAUSE_AFTER_FAILED_START_S = 10

log = structlog.get_logger()


class Supervisor:
    """For the main thread: Linux kills the worker when the thread that started it ends."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        stop: Stop,
        process_id: str,
        command: Sequence[str] = WORKER_COMMAND,
    ) -> None:
        self._database = database
        self._settings = settings
        self._stop = stop
        self._process_id = process_id
        self._command = command
        self._worker: subprocess.Popen[bytes] | None = None
        self._next_start = self._last_sign = 0.0
        self._longest_silence_s = max(2 * settings.timeouts.process_s, _SHORTEST_SILENCE_S)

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
            self._last_sign = time.monotonic()
            log.info("worker ready", pid=worker.pid)
        if problem and not self._stop.received:
            raise InputError(problem)

    def check(self) -> None:
        """Takes up to a second, unless a new worker has to start."""
        if worker := self._worker:
            self._watch(worker)
        else:
            self._stop.wait(_POLL_S)
        if (
            self._worker is None
            and not self._stop.received
            and time.monotonic() >= self._next_start
        ):
            try:
                self.start()
            except InputError as error:
                log.error("worker cannot start", cause=str(error))
                self._next_start = time.monotonic() + _PAUSE_AFTER_FAILED_START_S

    def stop(self) -> None:
        """A job that does not end in time keeps its lease, for the caller to give back."""
        if worker := self._worker:
            worker.terminate()
            with suppress(subprocess.TimeoutExpired):
                worker.wait(self._settings.jobs.drain_s)
            self._discard(worker)

    def _await_ready(self, worker: subprocess.Popen[bytes]) -> str | None:
        assert worker.stdin and worker.stdout
        # The URL goes by pipe, unmasked; any user could read it in a command line.
        settings = self._settings.model_dump(mode="json") | {
            "database": self._settings.database_url
        }
        order = json.dumps({"settings": settings, "process_id": self._process_id})
        with suppress(BrokenPipeError):
            worker.stdin.write(order.encode() + b"\n")
            worker.stdin.flush()
        deadline = time.monotonic() + _LONGEST_START_S
        while not self._stop.wait(_POLL_S, worker.stdout.fileno()):
            if self._stop.received or time.monotonic() > deadline:
                return "The worker did not become ready"
        if answer := worker.stdout.readline():
            problem: str | None = json.loads(answer)
            return problem
        return f"The worker {_ending(worker.wait())} while starting"

    def _watch(self, worker: subprocess.Popen[bytes]) -> None:
        assert worker.stdout
        database, signs = self._database, worker.stdout.fileno()
        if self._stop.wait(_POLL_S, signs):
            if os.read(signs, 65536):
                self._last_sign = time.monotonic()
                return
            with suppress(subprocess.TimeoutExpired):
                worker.wait(_POLL_S)  # it has closed the pipe, and is ending
        if self._stop.received:
            return
        if (status := worker.poll()) is not None:
            cause = f"the worker {_ending(status)}"
            culprits = leases.held(database, self._process_id)
        elif culprits := leases.held(database, self._process_id, ended_by=database.clock()):
            cause = f"it took more than {self._settings.jobs.timeout_s:g} s"
        elif leases.held(database, self._process_id):
            self._last_sign = time.monotonic()
            return
        elif time.monotonic() > self._last_sign + self._longest_silence_s:
            cause = f"it had no job, and was silent for {self._longest_silence_s:g} s"
        else:
            return
        worker.kill()
        worker.wait()
        log.error("worker lost", cause=cause)
        for lease in culprits:
            charge(database, lease, cause, self._settings.jobs.tries)
        leases.give_back(database, self._process_id, "The worker was replaced.")
        self._discard(worker)

    def _discard(self, worker: subprocess.Popen[bytes]) -> None:
        with suppress(BrokenPipeError), worker:  # closes its pipes and reaps it
            worker.kill()
        self._worker = None


def _ending(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
