"""Runs `dcenode` commands as child processes that never outlive the demo."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dcenode.models.errors import InputError

# This interpreter's own dcenode, which need not be on PATH. -P ignores the current folder.
_DCENODE = (sys.executable, "-P", "-c", "from dcenode.node.cli.main import main; main()")
_STOP_S = 30


@contextmanager
def running(arguments: Sequence[str], log: Path) -> Iterator[subprocess.Popen[str]]:
    """Standard output is a pipe, and standard error goes to `log`."""
    # A site's settings must not steer the demo to its own addresses or data.
    environment = {
        name: value for name, value in os.environ.items() if not name.upper().startswith("DCENODE_")
    }
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*_DCENODE, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=environment,
            text=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            try:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_STOP_S)
            finally:  # a second Ctrl-C, too
                process.kill()


def failure(command: str, log: Path) -> InputError:
    last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
    cause = last_line.removeprefix("Error: ") or "it gave no reason"
    return InputError(f"`dcenode {command}` stopped: {cause} (its log is {log})")
