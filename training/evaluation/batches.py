"""Turns experiments into batches of fits, less those that an earlier run finished."""

from dataclasses import dataclass, replace
from timeit import Timer
from typing import TYPE_CHECKING, cast

import numpy as np

from dcenode.models.methods.base import Arrays, Flags, FoldFitter, Rows
from dcenode.training.cache import Cache, key_of
from dcenode.training.evaluation.cross_validation import Fold, make_folds, run_fold, split
from dcenode.training.evaluation.experiment import Experiment
from dcenode.training.evaluation.workers import Batch, Workers
from dcenode.training.features import FeatureTable

if TYPE_CHECKING:
    from dcenode.models.methods.cnn_trained import TrainedCnn

LOSS_CURVE_RATES = (1e-1, 1e-2, 1e-3, 1e-4)


@dataclass(frozen=True, eq=False)
class Work:
    """The fits of one experiment: those that are done, and a batch of the rest."""

    keys: list[str]
    done: dict[str, Arrays]
    batch: Batch

    def finish(self, workers: Workers, cache: Cache) -> list[Arrays]:
        results = self.done | workers.run(self.batch, cache)
        return [results[key] for key in self.keys]


@dataclass(frozen=True, eq=False)
class FoldWork(Work):
    table: FeatureTable
    folds: list[Fold]


def fold_work(experiment: Experiment, table: FeatureTable, seed: int, cache: Cache) -> FoldWork:
    row_folds = split(table, experiment.cv, experiment.folds, seed)
    folds = make_folds(table, row_folds, seed, leaky=experiment.leaky)
    keys = [key_of(table.key, experiment.cv, fold.test.tolist(), seed) for fold in folds]
    done = _cached(keys, cache)
    tasks = {key: fold for key, fold in zip(keys, folds, strict=True) if key not in done}
    fitter = table.fitter if tasks else None
    # The inner fits are a little smaller, and add up to one fit less than their number.
    fits = 1 if experiment.leaky else table.method.inner_folds
    task_s = fits * _fit_seconds(table, fitter, folds[0]) if fitter else 0.0
    on_gpu, in_threads = table.method.fits_on_gpu, table.method.fits_in_threads
    batch = Batch(experiment.title, run_fold, fitter, tasks, task_s, on_gpu, in_threads)
    return FoldWork(keys, done, batch, table, folds)


def loss_curve_work(table: FeatureTable, seed: int, cache: Cache) -> Work:
    """The paper's Figure 3: one network on all the lesions at each of `LOSS_CURVE_RATES`."""
    method = cast("TrainedCnn", table.method)
    keys = [key_of(table.key, "loss", rate, seed) for rate in LOSS_CURVE_RATES]
    done = _cached(keys, cache)
    tasks = {key: rate for key, rate in zip(keys, LOSS_CURVE_RATES, strict=True) if key not in done}
    task_s = method.fit_seconds_per_row(table.rows) * len(table.rows) if tasks else 0.0
    shared = _LossCurves(method, table.rows, table.malignant[table.layout.owner], seed)
    return Work(
        keys, done, Batch("loss curves", _losses, shared, tasks, task_s, table.method.fits_on_gpu)
    )


@dataclass(frozen=True, eq=False)
class _LossCurves:
    method: "TrainedCnn"
    rows: Rows
    malignant: Flags
    seed: int


def _losses(shared: _LossCurves, learning_rate: float) -> Arrays:
    method = replace(shared.method, learning_rate=learning_rate)
    return {"losses": np.array(method.train_network(shared.rows, shared.malignant, shared.seed)[1])}


def _cached(keys: list[str], cache: Cache) -> dict[str, Arrays]:
    return {key: result for key in keys if (result := cache.get(key)) is not None}


def _fit_seconds(table: FeatureTable, fitter: FoldFitter, fold: Fold) -> float:
    if (row_s := table.method.fit_seconds_per_row(table.rows)) is not None:
        return row_s * len(fold.train)
    timer = Timer(lambda: fitter(fold.train, fold.malignant, fold.test, fold.seed))
    # A quick fit is timed again, since its first run is mostly warming up.
    return first_s if (first_s := timer.timeit(1)) > 1 else timer.timeit(1)
