"""Ten times the lesions: `fusion` on tiny phantoms, 67 lesions as in the paper and then 670."""

import shutil

from dcenode.models.methods.registry import NetworkOptions, build_method
from dcenode.training.cache import Cache
from dcenode.training.cohort_loading import cohort_from_sheet
from dcenode.training.features import describe_cohort
from dcenode.training.fitting import train_model
from dcenode.training.phantom.cohort import PAPER_PATIENTS, write_cohort
from dcenode.training.phantom.protocol import TINY
from tests.benchmarks import inputs
from tests.benchmarks.commands import command
from tests.benchmarks.harness import Comparison, timed


def run(scratch):
    sheets = [sheet_of(PAPER_PATIENTS), sheet_of(10 * PAPER_PATIENTS)]
    cache = scratch / "cache"

    def train(sheet):
        def side():
            shutil.rmtree(cache / sheet.parent.name, ignore_errors=True)
            options = ["--cache", cache / sheet.parent.name, "--out", scratch / "model"]
            return command("train", sheet, *options)()

        return side

    label = "train: loading, features and fit"
    yield Comparison(label, *map(train, sheets), ceiling=10, warm_up=False, max_repeats=1)
    method = build_method("fusion", NetworkOptions())
    tables = [
        describe_cohort(method, cohort_from_sheet(sheet), Cache(cache / sheet.parent.name))
        for sheet in sheets
    ]
    features = [lambda table=table: table.features_s for table in tables]
    yield Comparison("its features alone", *features, ceiling=10, warm_up=False, max_repeats=1)
    yield Comparison("its fit alone", *(timed(train_model, table) for table in tables), ceiling=10)


def sheet_of(patients):
    folder = inputs.cached(f"tiny-{patients}", lambda new: write_cohort(new, patients, 0, TINY))
    return folder / "labels.csv"
