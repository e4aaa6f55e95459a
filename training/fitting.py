"""Trains a model: the method on all patients, and its decision on held-out ones."""

from collections.abc import Iterable

import numpy as np
from sklearn.metrics import roc_auc_score

from dcenode.models.decision import Decision
from dcenode.models.methods.base import Flags, FoldFitter, Indices, Scores
from dcenode.models.methods.registry import DEFAULT_COMBINER
from dcenode.models.model import Model, TrainedOn
from dcenode.training.features import FeatureTable
from dcenode.training.folds import patient_folds, require_both_classes
from dcenode.training.progress import duration, say, track
from dcenode.training.versions import versions


def held_out_scores(
    fitter: FoldFitter, rows: Indices, malignant: Flags, held_out: Iterable[Flags], seed: int
) -> Scores:
    """Scores each of `rows` by a fit on those outside its fold."""
    scores = np.empty(len(rows))
    for test in held_out:
        scores[test] = fitter(rows[~test], malignant[~test], rows[test], seed)
    return scores


def each_fold(folds: Indices) -> list[Flags]:
    return [folds == fold for fold in np.unique(folds)]


def train_model(table: FeatureTable, combiner: str = DEFAULT_COMBINER, seed: int = 0) -> Model:
    method, layout, malignant = table.method, table.layout, table.malignant
    require_both_classes(table.patients, malignant, "the cohort")
    if (row_s := method.fit_seconds_per_row(table.rows)) is not None:
        say(f"Estimated time: about {duration(row_s * len(table.rows) * method.inner_folds)}.")
    tests = each_fold(
        patient_folds(table.patients, malignant, method.inner_folds, seed)[layout.owner]
    )
    held_out = held_out_scores(
        table.fitter,
        np.arange(len(table.rows)),
        malignant[layout.owner],
        track(tests, len(tests), "Calibrating"),
        seed,
    )
    decision = Decision.fit(combiner if method.per_slice else None, held_out, layout, malignant)
    lesions = [case.lesion for case in table.cases]
    trained_on = TrainedOn(
        patients=len(set(table.patients)),
        malignant=int(malignant.sum()),
        benign=int((~malignant).sum()),
        phantom=any(lesion.phantom for lesion in lesions),
        phases=sorted({lesion.phases for lesion in lesions}),
        lesion_hashes=sorted(lesion.content_hash for lesion in lesions),
        held_out_auc=float(roc_auc_score(malignant, decision.margins(held_out, layout))),
        seed=seed,
        versions=versions(),
    )
    state = method.fit(table.rows, malignant[layout.owner], seed)
    return Model(method, state, decision, trained_on)
