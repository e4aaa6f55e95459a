"""What an evaluation found."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_auc_score

from dcenode.models.methods.base import Flags, Scores
from dcenode.training.cohort import Cohort, Exclusion
from dcenode.training.evaluation.cross_validation import Outcome
from dcenode.training.evaluation.experiment import Experiment
from dcenode.training.evaluation.statistics import Estimate, estimates
from dcenode.training.features import FeatureTable


@dataclass(frozen=True, eq=False)
class Row:
    """One experiment under one combiner. Arrays follow the cohort, with NaN for no score."""

    experiment: Experiment
    combiner: str | None
    margins: Scores
    probabilities: Scores
    metrics: dict[str, Estimate]
    slice_auc: float | None
    slice_accuracy: float | None
    training_s: float
    features_s: float

    @property
    def method(self) -> str:
        return self.experiment.method.name

    @property
    def auc(self) -> float:
        return self.metrics["auc"].value

    @property
    def scored(self) -> Flags:
        return ~np.isnan(self.margins)

    @property
    def title(self) -> str:
        details = (self.combiner, self.experiment.validation, self.experiment.departures)
        return f"{self.method} ({', '.join(filter(None, details))})"


@dataclass(frozen=True, eq=False)
class Difference:
    """The first row's metrics less the second's, on the lesions that both scored."""

    first: Row
    second: Row
    metrics: dict[str, Estimate]


@dataclass(frozen=True, eq=False)
class Results:
    cohort: Cohort
    seed: int
    rows: list[Row]
    excluded: list[Exclusion]
    not_run: dict[str, str]  # an experiment's title, and why
    loss_curves: dict[float, list[float]]  # by learning rate

    def of(self, *methods: str) -> list[Row]:
        """The rows of each method's first experiment."""
        firsts = {row.method: row.experiment for row in reversed(self.rows)}
        return [row for name in methods for row in self.rows if row.experiment is firsts.get(name)]

    def headline(self, combiner: str) -> list[Row]:
        """One row a method, under a combiner that was chosen before the results were seen."""
        methods = dict.fromkeys(row.method for row in self.rows)
        return [row for row in self.of(*methods) if row.combiner in (combiner, None)]

    def difference(self, first: Row, second: Row) -> Difference | None:
        """None unless the lesions that both scored hold both classes."""
        if len(set(self.cohort.labels[first.scored & second.scored])) < 2:
            return None
        metrics = estimates(
            first.margins,
            self.cohort.labels,
            self.cohort.patient_numbers,
            self.seed,
            second.margins,
        )
        return Difference(first, second, metrics)


def rows_of(experiment: Experiment, table: FeatureTable, outcome: Outcome, seed: int) -> list[Row]:
    def along_cohort(values: Scores) -> Scores:
        spread = np.full(len(table.cohort.cases), np.nan)
        spread[table.scored] = values
        return spread

    slice_auc = slice_accuracy = None
    if table.method.per_slice:
        truth = table.malignant[table.layout.owner]
        slice_auc = float(roc_auc_score(truth, outcome.row_scores))
        slice_accuracy = float(((outcome.row_scores >= 0.5) == truth).mean())
    return [
        Row(
            experiment,
            combiner,
            margins=along_cohort(margins),
            probabilities=along_cohort(outcome.probabilities[combiner]),
            metrics=estimates(margins, table.malignant, table.patients, seed),
            slice_auc=slice_auc,
            slice_accuracy=slice_accuracy,
            training_s=outcome.training_s,
            features_s=table.features_s,
        )
        for combiner, margins in outcome.margins.items()
    ]
