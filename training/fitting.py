"""Trains a model: the method on all patients, and its decision on held-out ones."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from dcenode.models.card import Protocols, TrainedOn, Validation
from dcenode.models.decision import Decision
from dcenode.models.kinetics import choose_phases
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Indices, Scores
from dcenode.models.methods.baselines import Size
from dcenode.models.methods.registry import DEFAULT_COMBINER, DEFAULT_SENSITIVITY
from dcenode.models.model import Model
from dcenode.training.evaluation.cross_validation import join_folds, make_folds
from dcenode.training.evaluation.results import operating_of
from dcenode.training.evaluation.statistics import estimates
from dcenode.training.features import FeatureTable
from dcenode.training.folds import each_fold, held_out_scores, patient_folds, require_calibratable
from dcenode.training.progress import duration, say, track
from dcenode.training.versions import versions

_Number = TypeVar("_Number", int, float)


def train_model(
    table: FeatureTable,
    combiner: str = DEFAULT_COMBINER,
    seed: int = 0,
    sensitivity: float = DEFAULT_SENSITIVITY,
) -> Model:
    method, layout, malignant = table.method, table.layout, table.malignant
    require_calibratable(table.patients, malignant)
    if (row_s := method.fit_seconds_per_row(table.rows)) is not None:
        say(f"Estimated time: about {duration(row_s * len(table.rows) * method.inner_folds)}.")
    # Split by rows, as an evaluation's inner folds are, so that both give the same model.
    patients = table.patients[layout.owner]
    folds = patient_folds(patients, malignant[layout.owner], method.inner_folds, seed)
    tests = each_fold(folds)
    held_out = held_out_scores(
        table.fitter,
        np.arange(len(table.rows)),
        malignant[layout.owner],
        track(tests, len(tests), "Calibrating"),
        seed,
    )
    chosen = combiner if method.per_slice else None
    lesions = [case.lesion for case in table.cases]
    trained_on = TrainedOn(
        patients=len(set(table.patients)),
        malignant=int(malignant.sum()),
        benign=int((~malignant).sum()),
        phantom=any(lesion.phantom for lesion in lesions),
        protocols=_protocols(lesions),
        lesion_hashes=sorted(case.fingerprint for case in table.cases),
        validation=_validate(table, folds, held_out, chosen, sensitivity, seed),
        seed=seed,
        versions=versions(),
    )
    return Model(
        method,
        method.fit_by_patient(table.rows, malignant[layout.owner], patients, seed),
        Decision.fit(chosen, held_out, layout, malignant, sensitivity),
        table.guard(np.ones_like(malignant)),
        trained_on,
    )


def _validate(
    table: FeatureTable,
    row_folds: Indices,
    held_out: Scores,
    combiner: str | None,
    sensitivity: float,
    seed: int,
) -> Validation:
    """Judges each fold by a decision from the other folds' scores, so nothing is fitted again."""
    folds = make_folds(table, row_folds, seed, leaky=False)
    results = [
        {"scores": held_out[fold.test], "held_out": held_out[fold.train], "seconds": np.zeros(())}
        for fold in folds
    ]
    outcome = join_folds(table, folds, results, sensitivity)
    lesion_folds = row_folds[table.layout.row_with_most(table.layout.area)]
    margins, size = outcome.margins[combiner], _size_margins(table, lesion_folds, seed)
    cohort = table.malignant, table.patients, seed
    return Validation(
        folds=len(folds),
        auc=estimates(margins, *cohort)["auc"],
        size_auc=estimates(size, *cohort)["auc"],
        auc_over_size=estimates(margins, *cohort, minus=size)["auc"],
        operating=operating_of(table, outcome, combiner, seed),
    )


def _size_margins(table: FeatureTable, folds: Indices, seed: int) -> Scores:
    rows = np.concatenate([Size().describe(case.lesion) for case in table.cases])
    fitter = Size().fold_fitter(rows, table.patients)
    scores = held_out_scores(fitter, np.arange(len(rows)), table.malignant, each_fold(folds), seed)
    return 2 * scores - 1


def _protocols(lesions: list[Lesion]) -> Protocols:
    delays_s = [
        lesion.times_s[phases.late] - lesion.times_s[phases.early]
        for lesion, phases in zip(lesions, map(choose_phases, lesions), strict=True)
        if lesion.times_s
    ]
    return Protocols(
        phases=_extremes(lesion.phases for lesion in lesions),
        pixel_mm=_extremes(step for lesion in lesions for step in lesion.spacing_mm[1:]),
        slice_mm=_extremes(lesion.spacing_mm[0] for lesion in lesions),
        early_to_late_s=_extremes(delays_s) if delays_s else None,
    )


def _extremes(values: Iterable[_Number]) -> tuple[_Number, _Number]:
    ordered = sorted(values)
    return ordered[0], ordered[-1]
