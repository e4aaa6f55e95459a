"""`evaluate --method fusion` on BreastDM: with its cache, against its first run."""

import shutil

from tests.benchmarks import inputs
from tests.benchmarks.commands import command
from tests.benchmarks.harness import Comparison, NotRun


def run(scratch):
    if not (sheet := inputs.breastdm()):
        yield NotRun("fusion", inputs.NO_DATA)
        return
    again = command("evaluate", sheet, "--method", "fusion", "--out", scratch / "results")

    def first():
        shutil.rmtree(scratch / "results", ignore_errors=True)
        return again()

    yield Comparison("fusion, cached", first, again, speedup=3, warm_up=False, max_repeats=1)
