"""Runs experiments on a cohort: features, an estimate of the time, then the folds."""

from collections.abc import Iterable, Sequence

from dcenode.models.errors import InputError
from dcenode.models.methods.registry import DEFAULT_SENSITIVITY
from dcenode.training.cache import Cache
from dcenode.training.cohort import Cohort
from dcenode.training.evaluation.batches import (
    LOSS_CURVE_RATES,
    FoldWork,
    Work,
    fold_work,
    loss_curve_work,
)
from dcenode.training.evaluation.cross_validation import join_folds
from dcenode.training.evaluation.experiment import BASELINES, Experiment
from dcenode.training.evaluation.results import Results, rows_of
from dcenode.training.evaluation.workers import Workers
from dcenode.training.features import FeatureTable, describe_cohort
from dcenode.training.progress import duration, say


def evaluate(
    cohort: Cohort,
    experiments: Sequence[Experiment],
    *,
    seed: int = 0,
    sensitivity: float = DEFAULT_SENSITIVITY,
    cache: Cache | None = None,
    workers: Workers | None = None,
    loss_curves: bool = False,
) -> Results:
    """An experiment that the cohort cannot support is listed as not run, and the others go on."""
    cache, workers = cache or Cache(), workers or Workers()
    tables: dict[int, FeatureTable] = {}
    planned: dict[Experiment, FoldWork] = {}
    failed: dict[Experiment, InputError] = {}
    for experiment in experiments:
        method = experiment.method
        try:
            if id(method) not in tables:
                tables[id(method)] = describe_cohort(method, cohort, cache)
            planned[experiment] = fold_work(experiment, tables[id(method)], seed, cache)
        except InputError as error:
            failed[experiment] = error
    _require_any(experiments, failed)
    scratch = [work.table for run, work in planned.items() if run.method.name == "cnn-scratch"]
    curves = loss_curve_work(scratch[0], seed, cache) if loss_curves and scratch else None
    _say_estimate([*planned.values(), *filter(None, [curves])], workers)

    rows = []
    for experiment, work in planned.items():
        try:
            outcome = join_folds(work.table, work.folds, work.finish(workers, cache), sensitivity)
        except InputError as error:
            failed[experiment] = error
        else:
            rows += rows_of(experiment, work.table, outcome, seed)
    _require_any(experiments, failed)
    losses = (
        [result["losses"].tolist() for result in curves.finish(workers, cache)] if curves else []
    )
    return Results(
        cohort,
        seed,
        rows,
        excluded=[*cohort.excluded, *(out for table in tables.values() for out in table.excluded)],
        not_run={experiment.title: str(error) for experiment, error in failed.items()},
        loss_curves=dict(zip(LOSS_CURVE_RATES, losses, strict=False)),
    )


def _require_any(experiments: Sequence[Experiment], failed: dict[Experiment, InputError]) -> None:
    """Baselines alone are no result, unless they are all that was asked for."""
    wanted = [run for run in experiments if run.method.name not in BASELINES] or experiments
    if all(run in failed for run in wanted):
        raise failed[wanted[0]]


def _say_estimate(works: Iterable[Work], workers: Workers) -> None:
    total_s = 0.0
    for work in works:
        batch = work.batch
        seconds = batch.task_s * -(-len(batch.tasks) // workers.count_for(batch))
        total_s += seconds
        resumed = f", {len(work.done)} done earlier" if work.done else ""
        left = f", about {duration(seconds)}" if batch.tasks else ""
        say(f"  {batch.title}: {len(work.keys)} runs{resumed}{left}")
    say(f"Estimated time: about {duration(total_s)}. If stopped, the same command goes on.")
