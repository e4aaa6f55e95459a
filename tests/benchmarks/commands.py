"""Runs the installed command as a user would, start-up included."""

import subprocess
import sys
from pathlib import Path

from tests.benchmarks.harness import Side, timed


def command(*arguments) -> Side:
    def run():
        words = [Path(sys.executable).with_name("dcenode"), *map(str, arguments)]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return timed(run)
