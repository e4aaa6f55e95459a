"""Runs a step again and again in a thread of its own, whatever goes wrong in it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from dcenode.node.config.logs import loggable

_PAUSE_AFTER_ERROR_S = 2
_WAIT_FOR_STEP_S = 2

log = structlog.get_logger()


@contextmanager
def repeating(purpose: str, step: Callable[[], object], every_s: float) -> Iterator[None]:
    """`purpose` ends the log's "cannot ...". A step must be safe to cut off at any moment."""
    stopping = threading.Event()

    def run() -> None:
        while not stopping.is_set():
            try:
                step()
                stopping.wait(every_s)
            except Exception as error:  # noqa: BLE001 - a service must outlast any fault
                log.error(f"cannot {purpose}", cause=loggable(error))
                stopping.wait(_PAUSE_AFTER_ERROR_S)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(_WAIT_FOR_STEP_S)
