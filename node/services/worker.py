"""The worker process: loads the model once, then runs jobs until told to stop.

It reads the settings as one line of JSON. It answers with one line of JSON: null when it is
ready, or else the reason why it cannot start.
"""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from typing import TYPE_CHECKING

import structlog

from dcenode.models.errors import InputError
from dcenode.node.config.logs import configure_logs, loggable
from dcenode.node.config.settings import Settings
from dcenode.node.services.stopping import StopSignal
from dcenode.node.store.database import STORE_ERRORS, Database
from dcenode.node.store.folder import DataFolder

if TYPE_CHECKING:
    from dcenode.node.services.jobs import JobRunner

_POLL_S = 0.05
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
        try:
            runner = _load_runner(Settings.model_validate_json(line))
        except (InputError, OSError) as error:
            print(json.dumps(str(error)), file=answer)
            return
        print(json.dumps(None), file=answer)
    while not stop.received:
        try:
            if not runner.run_next():
                time.sleep(_POLL_S)
        except STORE_ERRORS as error:
            log.error("cannot update the queue", cause=loggable(error))
            time.sleep(_PAUSE_AFTER_STORE_ERROR_S)
    runner.database.close()


def _load_runner(settings: Settings) -> "JobRunner":
    """The slow imports come after the process is tied to its parent."""
    classifier = None
    if settings.model:
        from dcenode.models.model_file import load_model

        classifier = load_model(settings.model)
    from dcenode.node.services.jobs import JobRunner

    folder = DataFolder(settings.data)
    return JobRunner(Database(folder.database), folder, settings, classifier)


def _die_with_parent() -> None:
    if sys.platform == "linux":  # works even while native code hangs and holds the interpreter
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    threading.Thread(target=_exit_at_end_of_input, daemon=True).start()


def _exit_at_end_of_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
