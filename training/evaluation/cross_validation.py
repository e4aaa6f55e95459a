"""Splits a feature table into folds, runs one fold, and joins the folds' results."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dcenode.models.combiners import SliceRates, combine
from dcenode.models.decision import Decision
from dcenode.models.methods.base import Arrays, Flags, FoldFitter, Indices, Scores
from dcenode.models.methods.registry import COMBINERS
from dcenode.training.features import FeatureTable
from dcenode.training.folds import each_fold, held_out_scores, patient_folds, require_both_classes

LOPO, PATIENT_KFOLD, SLICE_KFOLD = "lopo", "patient-kfold", "slice-kfold"
OTHER_PATIENTS = "other-patients"  # no split: a model that was trained elsewhere


@dataclass(frozen=True, eq=False)
class Fold:
    """All that a fit may know. The labels of the held-out rows are not in it."""

    train: Indices
    malignant: Flags  # of the training rows
    inner: Indices | None  # the training rows' own folds, for calibration
    test: Indices
    seed: int


@dataclass(frozen=True, eq=False)
class Outcome:
    """Out-of-fold results. Margins and probabilities are by combiner, with one for each lesion."""

    row_scores: Scores
    margins: dict[str | None, Scores]
    probabilities: dict[str | None, Scores]  # NaN where patients were not held out
    thresholds: dict[str | None, Scores]  # likewise
    sensitivity: float  # that the thresholds were set for
    withheld: Flags  # by the guard of the lesion's fold
    training_s: float  # of one fit, on average


def split(table: FeatureTable, cv: str, folds: int, seed: int) -> Indices:
    """A fold number for each row."""
    owner = table.layout.owner
    if cv == LOPO:
        return table.patients[owner]
    if cv == PATIENT_KFOLD:
        return patient_folds(table.patients, table.malignant, folds, seed)[owner]
    if cv == SLICE_KFOLD:
        # The leak itself: every slice is dealt out as if it were a patient.
        return patient_folds(np.arange(len(owner)), table.malignant[owner], folds, seed)
    raise ValueError(f"there is no cross-validation {cv!r}")


def make_folds(table: FeatureTable, row_folds: Indices, seed: int, *, leaky: bool) -> list[Fold]:
    patients, malignant = table.patients[table.layout.owner], table.malignant[table.layout.owner]
    folds = []
    for test in each_fold(row_folds):
        train = np.flatnonzero(~test)
        require_both_classes(patients[train], malignant[train], "the training side of a fold")
        inner = patient_folds(patients[train], malignant[train], table.method.inner_folds, seed)
        folds.append(
            Fold(train, malignant[train], None if leaky else inner, np.flatnonzero(test), seed)
        )
    return folds


def run_fold(fitter: FoldFitter, fold: Fold) -> Arrays:
    start = time.perf_counter()
    scores = np.asarray(fitter(fold.train, fold.malignant, fold.test, fold.seed), dtype=np.float64)
    result = {"scores": scores, "seconds": np.array(time.perf_counter() - start)}
    if fold.inner is not None:
        tests = each_fold(fold.inner)
        result["held_out"] = held_out_scores(fitter, fold.train, fold.malignant, tests, fold.seed)
    return result


def join_folds(
    table: FeatureTable, folds: Sequence[Fold], results: Sequence[Arrays], sensitivity: float
) -> Outcome:
    layout, malignant = table.layout, table.malignant
    combiners: Sequence[str | None] = COMBINERS if table.method.per_slice else [None]
    margins, probabilities, thresholds = (
        {combiner: np.full(len(malignant), np.nan) for combiner in combiners} for _ in range(3)
    )
    withheld, cases = np.zeros_like(malignant), table.cases
    row_scores = np.empty(len(layout.owner))
    for fold, result in zip(folds, results, strict=True):
        row_scores[fold.test] = result["scores"]
        if fold.inner is None:
            continue
        tested = np.isin(np.arange(len(malignant)), layout.owner[fold.test])
        train_layout, test_layout = layout.select(~tested), layout.select(tested)
        for combiner in combiners:
            decision = Decision.fit(
                combiner, result["held_out"], train_layout, malignant[~tested], sensitivity
            )
            found = decision.margins(result["scores"], test_layout)
            margins[combiner][tested] = found
            probabilities[combiner][tested] = decision.probabilities(found)
            thresholds[combiner][tested] = decision.threshold
        guard = table.guard(~tested)
        for index in np.flatnonzero(tested):
            withheld[index] = bool(guard.objection(cases[index].lesion, table.traits[index]))
    if folds[0].inner is None:
        rates = SliceRates.measure(row_scores, layout, malignant)
        margins = {name: combine(name, row_scores, layout, rates) for name in combiners}
    training_s = float(np.mean([result["seconds"] for result in results]))
    return Outcome(
        row_scores, margins, probabilities, thresholds, sensitivity, withheld, training_s
    )
