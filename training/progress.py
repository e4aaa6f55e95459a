"""Progress on standard error: a bar in a terminal, and an occasional line in a log."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track as track_with_bar

from dcenode.node.config.printable import printable

_Item = TypeVar("_Item")
_LINE_INTERVAL_S = 15


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    for unit, length_s in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds / length_s:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def track(items: Iterable[_Item], total: int, task: str) -> Iterator[_Item]:
    if sys.stderr.isatty():
        console = Console(stderr=True)
        yield from track_with_bar(items, escape(task), total, console=console, transient=True)
        return
    start = last_line = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if now - last_line >= _LINE_INTERVAL_S and done < total:
            left = duration((now - start) / done * (total - done))
            say(f"{task}: {done} of {total}, about {left} left")
            last_line = now


class _OccasionalLines(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._last_line = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if time.monotonic() - self._last_line >= _LINE_INTERVAL_S:
            say(record.getMessage())
            self._last_line = time.monotonic()


@contextmanager
def showing_epochs() -> Iterator[None]:
    """One fit of a network can take hours, so its epochs are progress too."""
    logger, handler = logging.getLogger("dcenode.models.methods"), _OccasionalLines()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
