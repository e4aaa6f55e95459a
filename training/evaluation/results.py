"""What an evaluation found."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_auc_score

from dcenode.models.card import Estimate, Operating
from dcenode.models.methods.base import Flags, Scores
from dcenode.models.model import Model
from dcenode.training.cohort import Cohort, Exclusion
from dcenode.training.evaluation.cross_validation import Outcome
from dcenode.training.evaluation.experiment import Experiment
from dcenode.training.evaluation.operating import operating_point
from dcenode.training.evaluation.statistics import estimates
from dcenode.training.features import FeatureTable


@dataclass(frozen=True, eq=False)
class Row:
    """One experiment under one combiner. Arrays follow the cohort, with NaN for no score."""

    experiment: Experiment
    combiner: str | None
    margins: Scores
    called: Flags  # malignant, as `metrics` counts it
    probabilities: Scores
    thresholds: Scores
    withheld: Flags
    metrics: dict[str, Estimate]
    operating: Operating | None  # None for a leaky row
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
    model: Model | None = None  # the trained one under test
    overlapping_patients: int = 0  # left out because it was trained on them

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
            first.called,
            second.called,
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
    cohort, rows = table.cohort, []
    for combiner, own_margins in outcome.margins.items():
        margins = along_cohort(own_margins)
        probabilities = along_cohort(outcome.probabilities[combiner])
        thresholds = along_cohort(outcome.thresholds[combiner])
        own_cut = table.method.has_own_cut or experiment.leaky
        called = margins >= 0 if own_cut else probabilities >= thresholds
        rows.append(
            Row(
                experiment,
                combiner,
                margins=margins,
                called=called,
                probabilities=probabilities,
                thresholds=thresholds,
                withheld=along_cohort(outcome.withheld.astype(np.float64)) == 1,
                metrics=estimates(
                    margins, cohort.labels, cohort.patient_numbers, seed, called=called
                ),
                operating=None
                if experiment.leaky
                else operating_of(table, outcome, combiner, seed),
                slice_auc=slice_auc,
                slice_accuracy=slice_accuracy,
                training_s=outcome.training_s,
                features_s=table.features_s,
            )
        )
    return rows


def operating_of(
    table: FeatureTable, outcome: Outcome, combiner: str | None, seed: int
) -> Operating:
    return operating_point(
        outcome.probabilities[combiner],
        outcome.thresholds[combiner],
        table.malignant,
        table.patients,
        asked_sensitivity=outcome.sensitivity,
        withheld_share=float(outcome.withheld.mean()),
        seed=seed,
    )
