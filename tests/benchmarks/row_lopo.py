"""Leave-one-patient-out for `cnn-svm` on BreastDM, from its features to all six combiners' scores.

Both sides make six fits a fold: one, and five more for the calibration and Naive Bayes. The product
runs every fold, on all cores as `evaluate` does. The baseline would take minutes, so it runs a few
evenly spread folds, one after another, and its time is scaled up to all of them.
Random weights give features that are harder to separate, which slows both sides.
"""

import time
from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import SVC

from dcenode.models.methods.registry import DEFAULT_SENSITIVITY
from dcenode.training.cache import Cache
from dcenode.training.evaluation.batches import fold_work
from dcenode.training.evaluation.cross_validation import (
    LOPO,
    join_folds,
    make_folds,
    run_fold,
    split,
)
from dcenode.training.evaluation.experiment import Experiment
from dcenode.training.evaluation.workers import open_workers
from dcenode.training.features import describe_cohort
from tests.benchmarks import inputs
from tests.benchmarks.harness import Comparison, Figure, NotRun
from tests.benchmarks.networks import ALEXNET, RESNET, method_of, real_cohort

FOLDS_AND_REPEATS = {ALEXNET: (4, 1), RESNET: (8, 3)}
SOLVER_TOLERANCE = 1e-3  # libsvm's own, so two right answers can differ by about as much


def run(scratch):
    if not inputs.breastdm():
        yield NotRun("cnn-svm", inputs.NO_DATA)
        return
    for name, (folds, repeats) in FOLDS_AND_REPEATS.items():
        table = describe_cohort(method_of(name), real_cohort(), Cache(inputs.CACHE / "features"))
        trial = Trial(table, folds)
        label = f"{name}, {table.rows.shape[1]} features"
        yield Comparison(
            label, trial.baseline, trial.product, 20, warm_up=False, max_repeats=repeats
        )
        yield Figure(
            f"{name}, largest difference in score", trial.difference(), at_most=SOLVER_TOLERANCE
        )


class Trial:
    def __init__(self, table, baseline_folds):
        self.table, self.baseline_folds = table, baseline_folds

    def refit(self, train, malignant, test, seed):
        method = self.table.method
        machine = SVC(
            C=method.c,
            kernel="poly",
            degree=method.degree,
            gamma=1,
            coef0=1,
            class_weight="balanced",
        )
        pipeline = make_pipeline(Normalizer(), machine)
        pipeline.fit(self.table.rows[train].astype(float), malignant)
        return expit(pipeline.decision_function(self.table.rows[test].astype(float)))

    def baseline(self):
        folds = make_folds(self.table, split(self.table, LOPO, 0, 0), 0, leaky=False)
        some = [folds[i] for i in np.linspace(0, len(folds) - 1, self.baseline_folds, dtype=int)]
        start = time.perf_counter()
        results = [run_fold(self.refit, fold) for fold in some]
        self.expected = join_folds(self.table, some, results, DEFAULT_SENSITIVITY)
        return (time.perf_counter() - start) * len(folds) / len(some)

    def product(self):
        table = replace(self.table)  # without the last run's kernel matrix
        start = time.perf_counter()
        with open_workers(None, None) as workers:
            work = fold_work(Experiment(table.method), table, 0, Cache())
            results = work.finish(workers, Cache())
        self.found = join_folds(table, work.folds, results, DEFAULT_SENSITIVITY)
        return time.perf_counter() - start

    def difference(self):
        """Over the six combiners, for the patients whose folds the baseline ran."""
        expected, found = (list(side.margins.values()) for side in (self.expected, self.found))
        return np.nanmax(np.abs(np.subtract(expected, found)))
