"""The worker process: loads the model once, then runs jobs until told to stop.

It reads its settings and its node's process id as one line of JSON. It answers with one line of
JSON: null when it is ready, or else the reason why it cannot start. From then on it writes a byte
about once a second between jobs, as a sign of life.
"""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from contextlib import closing
from typing import TYPE_CHECKING, TextIO

import structlog

from dcenode.models.errors import InputError
from dcenode.node.config.logs import configure_logs, loggable
from dcenode.node.config.settings import Settings
from dcenode.node.services.stopping import Stop, StopSignal
from dcenode.node.services.waiting import Waiter
from dcenode.node.store import leases
from dcenode.node.store.backend import Bell
from dcenode.node.store.database import STORE_ERRORS, open_database
from dcenode.node.store.folder import DataFolder

if TYPE_CHECKING:
    from dcenode.node.services.jobs import JobRunner

_SIGN_OF_LIFE_EVERY_S = 0.5
_PAUSE_AFTER_STORE_ERROR_S = 2
_PR_SET_PDEATHSIG = 1

log = structlog.get_logger()


def main() -> None:
    stop = StopSignal()
    configure_logs()
    if not (line := sys.stdin.readline()):
        return
    _die_with_parent()
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as answer:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # libraries may print
        order = json.loads(line)
        try:
            runner = _load_runner(Settings.model_validate(order["settings"]), order["process_id"])
        except (InputError, *STORE_ERRORS) as error:
            print(json.dumps(str(error).partition("\n")[0]), file=answer)
            return
        print(json.dumps(None), file=answer, flush=True)
        with closing(runner.database):
            _work(runner, stop, answer)


def _work(runner: "JobRunner", stop: Stop, supervisor: TextIO) -> None:
    database, last_sign, was_cut_off = runner.database, 0.0, False
    with closing(Waiter(database, Bell.ANY, stop)) as waiter:
        while not stop.received:
            if time.monotonic() > last_sign + _SIGN_OF_LIFE_EVERY_S:
                print(file=supervisor, flush=True)
                last_sign = time.monotonic()
            try:
                if was_cut_off:
                    leases.give_back(database, runner.process_id, "The queue could not be updated.")
                    was_cut_off = False
                looked_at = database.clock()
                if not runner.run_next():
                    waiter.wait(leases.next_due_at(database, looked_at))
            except STORE_ERRORS as error:
                log.error("cannot update the queue", cause=loggable(error))
                was_cut_off = True
                stop.wait(_PAUSE_AFTER_STORE_ERROR_S)


def _load_runner(settings: Settings, process_id: str) -> "JobRunner":
    """The slow imports come after the process is tied to its parent."""
    classifier = None
    if settings.model:
        from dcenode.models.model_file import load_model

        classifier = load_model(settings.model)
    from dcenode.node.services.jobs import JobRunner

    folder = DataFolder(settings.data)
    database = open_database(folder, settings.database_url)
    runner = JobRunner(database, folder, settings, classifier, process_id)
    runner.warm_up()
    return runner


def _die_with_parent() -> None:
    if sys.platform == "linux":  # works even while native code hangs and holds the interpreter
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    threading.Thread(target=_exit_at_end_of_input, daemon=True).start()


def _exit_at_end_of_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
