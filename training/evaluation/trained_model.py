"""Tests a trained model on other patients, with the answers that the node would give."""

import time
from dataclasses import replace

import numpy as np

from dcenode.models.errors import InputError
from dcenode.models.methods.base import Scores
from dcenode.models.methods.registry import NetworkOptions
from dcenode.models.model import Model
from dcenode.models.prediction import Withheld
from dcenode.training.cohort import Cohort, Exclusion
from dcenode.training.evaluation.cross_validation import LOPO, OTHER_PATIENTS
from dcenode.training.evaluation.experiment import PAPER_FOLDS, Experiment, plan
from dcenode.training.evaluation.operating import operating_point
from dcenode.training.evaluation.results import Results, Row
from dcenode.training.evaluation.run import evaluate
from dcenode.training.evaluation.statistics import estimates
from dcenode.training.progress import track


def evaluate_model(model: Model, cohort: Cohort, seed: int = 0) -> Results:
    """The baselines are cross-validated on the same patients, where there are enough of them."""
    new, overlap = _without_training_patients(model, cohort)
    start = time.perf_counter()
    probabilities, withheld = _answers(model, new)
    row = _row(model, new, probabilities, seed, seconds=time.perf_counter() - start)
    baselines = plan([], NetworkOptions(), LOPO, LOPO, PAPER_FOLDS)
    try:
        results = evaluate(new, baselines, seed=seed, sensitivity=model.decision.sensitivity)
    except InputError as error:
        results = Results(new, seed, [], list(new.excluded), {"the baselines": str(error)}, {})
    return replace(
        results,
        rows=[row, *results.rows],
        excluded=[*results.excluded, *withheld],
        model=model,
        overlapping_patients=overlap,
    )


def _without_training_patients(model: Model, cohort: Cohort) -> tuple[Cohort, int]:
    """One known lesion takes out all of its patient's."""
    hashes = set(model.trained_on.lesion_hashes)
    known = {case.patient for case in cohort.cases if case.fingerprint in hashes}
    if len(known) == cohort.patients:
        raise InputError(
            f"all {len(known)} patients overlap with the model's training data; test it on "
            "other patients, or see its cross-validated results with `dcenode model show`"
        )
    reason = "overlap with the training data: the model was trained on a lesion of this patient"
    out = [
        Exclusion(case.patient, case.name, reason) for case in cohort.cases if case.patient in known
    ]
    cases = tuple(case for case in cohort.cases if case.patient not in known)
    return Cohort(cases, (*cohort.excluded, *out)), len(known)


def _answers(model: Model, cohort: Cohort) -> tuple[Scores, list[Exclusion]]:
    probabilities, withheld = np.full(len(cohort.cases), np.nan), []
    for index, case in enumerate(track(cohort.cases, len(cohort.cases), "Scoring lesions")):
        answer = model.predict(case.lesion)
        if isinstance(answer, Withheld):
            reason = f"withheld: {answer.reason}"
            withheld.append(Exclusion(case.patient, case.name, reason, model.method.name))
        else:
            probabilities[index] = answer.probability
    answered = cohort.labels[~np.isnan(probabilities)]
    if len(set(answered)) < 2:
        why = (
            f"; the first of the other {len(withheld)} was {withheld[0].reason}" if withheld else ""
        )
        raise InputError(
            f"a test needs both classes, and the model answered for {answered.sum()} malignant "
            f"and {(~answered).sum()} benign lesions{why}"
        )
    return probabilities, withheld


def _row(model: Model, cohort: Cohort, probabilities: Scores, seed: int, seconds: float) -> Row:
    answered = ~np.isnan(probabilities)
    thresholds = np.full_like(probabilities, model.decision.threshold)
    margins = probabilities - thresholds
    return Row(
        Experiment(model.method, OTHER_PATIENTS),
        model.decision.combiner,
        margins=margins,
        called=margins >= 0,
        probabilities=probabilities,
        thresholds=thresholds,
        withheld=~answered,
        metrics=estimates(margins, cohort.labels, cohort.patient_numbers, seed),
        operating=operating_point(
            probabilities[answered],
            thresholds[answered],
            cohort.labels[answered],
            cohort.patient_numbers[answered],
            asked_sensitivity=model.decision.sensitivity,
            withheld_share=float(1 - answered.mean()),
            seed=seed,
        ),
        slice_auc=None,
        slice_accuracy=None,
        training_s=0.0,
        features_s=seconds,
    )
