"""One logfmt line an event, on standard error. Studies appear by job id only."""

import logging
import os
import sys
import traceback
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TextIO, cast

import structlog
from structlog.typing import EventDict

from dcenode.node.config.printable import printable


class _Stderr:
    """A log on a full disk loses lines, and stops nothing."""

    def write(self, line: str) -> None:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), line.encode())

    def flush(self) -> None:
        """Nothing is buffered."""


class _OwnMessages(logging.Handler):
    """Takes all that is logged by the standard library, and passes on only what the models say."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("dcenode."):
            structlog.get_logger().log(record.levelno, record.getMessage())


def configure_logs() -> None:
    # Libraries quote the values that they dislike, patient names among them.
    warnings.simplefilter("ignore")
    logging.basicConfig(handlers=[_OwnMessages()], force=True)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="%Y-%m-%dT%H:%M:%SZ", key="time"),
            _escape,
            structlog.processors.LogfmtRenderer(key_order=["time", "level", "event"]),
        ],
        logger_factory=structlog.WriteLoggerFactory(cast(TextIO, _Stderr())),
        cache_logger_on_first_use=True,
    )


def loggable(error: BaseException) -> str:
    """Its type and place, without its message, which may quote a patient's data."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if database_error := getattr(error, "orig", None):
        # PostgreSQL quotes values in the later lines, and in any line of a DataError.
        cause = str(database_error).partition("\n")[0]
        is_about_a_value = type(error).__name__ == "DataError"
        return f"database: {type(database_error).__name__ if is_about_a_value else cause}"
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return type(error).__name__ + place


def _escape(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {key: printable(str(value)) for key, value in event.items()}
