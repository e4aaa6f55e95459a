from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from dcenode.models.decision import Decision
from dcenode.models.methods.registry import COMBINERS, METHODS, TRAINED_NETWORKS
from dcenode.training.cache import Cache
from dcenode.training.cohort import Cohort
from dcenode.training.evaluation import batches
from dcenode.training.evaluation.cross_validation import (
    LOPO,
    join_folds,
    make_folds,
    run_fold,
    split,
)
from dcenode.training.evaluation.experiment import Experiment
from dcenode.training.evaluation.run import evaluate
from dcenode.training.features import describe_cohort
from dcenode.training.folds import each_fold, held_out_scores, patient_folds


def relabelled(cohort, labels):
    cases = zip(cohort.cases, labels.tolist(), strict=True)
    return Cohort(tuple(replace(case, malignant=label) for case, label in cases))


def changed_by_relabelling(cohort, experiment, monkeypatch):
    """Flips one patient's labels. Says whether her results changed, and whether anyone else's."""
    hers = cohort.patient_numbers == np.bincount(cohort.patient_numbers).argmax()
    assert hers.sum() == 2
    table = describe_cohort(experiment.method, cohort, Cache())
    folds = batches.split(table, experiment.cv, experiment.folds, 0)
    monkeypatch.setattr(batches, "split", lambda *_: folds)
    before, after = (
        np.nan_to_num(
            [
                [row.margins, row.probabilities, row.thresholds]
                for row in evaluate(one, [experiment]).rows
            ]
        )
        for one in (cohort, relabelled(cohort, cohort.labels ^ hers))
    )
    changed = (before != after).any(axis=(0, 1))
    return changed[hers].any(), changed[~hers].any()


@pytest.mark.parametrize("cv", ["lopo", "patient-kfold"])
@pytest.mark.parametrize("name", METHODS)
def test_a_held_out_patients_label_changes_none_of_her_scores(
    name, cv, phantom_cohort, quick_method, monkeypatch
):
    experiment = Experiment(quick_method(name), cv, folds=4)
    assert changed_by_relabelling(phantom_cohort(10), experiment, monkeypatch) == (False, True)


def test_the_same_check_catches_folds_of_slices(phantom_cohort, quick_method, monkeypatch):
    experiment = Experiment(quick_method("cnn-svm"), "slice-kfold", folds=4)
    assert changed_by_relabelling(phantom_cohort(10), experiment, monkeypatch) == (True, True)


@pytest.mark.parametrize("name", [name for name in METHODS if name not in TRAINED_NETWORKS])
def test_permuted_labels_score_at_chance(name, phantom_cohort, quick_method):
    table = describe_cohort(quick_method(name), phantom_cohort(42), Cache())
    owner, aucs = table.layout.owner, []
    for seed in range(20):
        labels = np.random.default_rng(seed).permutation(table.malignant)
        each_patient = each_fold(table.patients[owner])
        scores = held_out_scores(
            table.fitter, np.arange(len(owner)), labels[owner], each_patient, 0
        )
        margins = Decision.fit("biggest", scores, table.layout, labels).margins(
            scores, table.layout
        )
        aucs.append(roc_auc_score(labels, margins))
    assert 0.42 <= np.mean(aucs) <= 0.56


@pytest.mark.parametrize("folds", [2, 5, 100])
def test_folds_keep_patients_whole_and_spread_the_classes(phantom_cohort, folds):
    cohort = phantom_cohort(42)
    split = patient_folds(cohort.patient_numbers, cohort.labels, folds, seed=0)
    assert len(set(zip(cohort.patient_numbers, split, strict=True))) == 42
    assert len(set(split)) == min(folds, 42)
    assert all(len(set(cohort.labels[split != fold])) == 2 for fold in split)


def test_permuted_labels_score_at_chance_under_every_combiner(phantom_cohort, quick_method):
    """Naive Bayes fits rates and a prior in each fold, which could bias the pooled scores."""
    table = describe_cohort(quick_method("cnn-svm"), phantom_cohort(42), Cache())
    aucs = {combiner: [] for combiner in COMBINERS}
    for seed in range(20):
        labels = np.random.default_rng(seed).permutation(table.malignant)
        permuted = replace(table, cohort=relabelled(table.cohort, labels))
        folds = make_folds(permuted, split(permuted, LOPO, 0, 0), 0, leaky=False)
        outcome = join_folds(permuted, folds, [run_fold(table.fitter, one) for one in folds], 0.95)
        for combiner, found in aucs.items():
            found.append(roc_auc_score(labels, outcome.margins[combiner]))
    means = {combiner: np.mean(found) for combiner, found in aucs.items()}
    assert all(0.42 <= mean <= 0.56 for mean in means.values()), means
