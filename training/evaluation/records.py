"""An evaluation for programs and spreadsheets: results.json and predictions.csv."""

import csv
import io
import math
import platform
import sys
from dataclasses import asdict
from typing import Any

import numpy as np
from joblib import cpu_count

from dcenode.models.card import Estimate, Operating
from dcenode.training.evaluation.cross_validation import LOPO, OTHER_PATIENTS
from dcenode.training.evaluation.results import Difference, Results, Row
from dcenode.training.evaluation.statistics import RESAMPLES
from dcenode.training.evaluation.summary import Summary
from dcenode.training.versions import versions

_CSV_COLUMNS = (
    *("patient", "study", "lesion", "sheet_row", "label"),
    *(
        "method",
        "backbone",
        "combiner",
        "cv",
        "folds",
        "leaky",
        "score",
        "prediction",
        "probability",
        "threshold",
        "withheld",
    ),
)


def results_record(summary: Summary, command: str) -> dict[str, Any]:
    results = summary.results
    cohort = results.cohort
    return {
        "cohort": {
            "patients": cohort.patients,
            "lesions": len(cohort.cases),
            "malignant": cohort.malignant,
            "phantom": cohort.phantom,
        },
        "model": asdict(results.model.identity) if results.model else None,
        "overlapping_patients": results.overlapping_patients,
        "notices": summary.notices,
        "rows": [_row(row) for row in results.rows],
        "differences": [_difference(difference) for difference in summary.differences],
        "findings": [
            {"claim": finding.claim, "verdict": finding.verdict, **_difference(finding.difference)}
            for finding in summary.findings
        ],
        "loss_curves": [
            {"learning_rate": rate, "losses": [x if math.isfinite(x) else None for x in losses]}
            for rate, losses in results.loss_curves.items()
        ],
        "excluded": [asdict(exclusion) for exclusion in results.excluded],
        "not_run": results.not_run,
        "command": command,
        "seed": results.seed,
        "resamples": RESAMPLES,
        "settings": {row.method: row.experiment.method.settings() for row in results.rows},
        "versions": versions(),
        "hardware": _hardware(),
    }


def predictions_csv(results: Results) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_CSV_COLUMNS)
    for row in results.rows:
        method = [*_identity(row).values(), "yes" if row.experiment.leaky else "no"]
        for index in np.flatnonzero(row.scored):
            case, margin = results.cohort.cases[index], float(row.margins[index])
            calibrated = float(row.probabilities[index]), float(row.thresholds[index])
            writer.writerow(
                [
                    *map(_inert, (case.patient, case.study, case.name)),
                    case.row,
                    label_name(case.malignant),
                    *method,
                    margin,
                    label_name(row.called[index]),
                    *(None if math.isnan(value) else value for value in calibrated),
                    "yes" if row.withheld[index] else "no",
                ]
            )
    return text.getvalue()


def label_name(malignant: bool) -> str:
    return "malignant" if malignant else "benign"


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _identity(row: Row) -> dict[str, str | int | None]:
    return {
        "method": row.method,
        "backbone": row.experiment.method.backbone_name,
        "combiner": row.combiner,
        "cv": row.experiment.cv,
        "folds": None if row.experiment.cv in (LOPO, OTHER_PATIENTS) else row.experiment.folds,
    }


def _row(row: Row) -> dict[str, Any]:
    experiment = row.experiment
    return {
        **_identity(row),
        "leaky": experiment.leaky,
        "departures": experiment.departures or None,
        "lesions": int(row.scored.sum()),
        **_metrics(row.metrics),
        "at_threshold": _operating(row.operating) if row.operating else None,
        "slice_auc": row.slice_auc,
        "slice_accuracy": row.slice_accuracy,
        "training_s": row.training_s,
        "features_s": row.features_s,
    }


def _operating(operating: Operating) -> dict[str, Any]:
    slope = operating.calibration_slope
    return {
        "asked_sensitivity": operating.asked_sensitivity,
        **_metrics({"sensitivity": operating.sensitivity, "specificity": operating.specificity}),
        "calibration_slope": slope.value if slope else None,
        "calibration_slope_ci": [slope.low, slope.high] if slope else None,
        "brier_score": operating.brier_score,
        "withheld_share": operating.withheld_share,
    }


def _difference(difference: Difference) -> dict[str, Any]:
    first, second = _identity(difference.first), _identity(difference.second)
    return {"first": first, "second": second, **_metrics(difference.metrics)}


def _metrics(metrics: dict[str, Estimate]) -> dict[str, Any]:
    values = {name: estimate.value for name, estimate in metrics.items()}
    return values | {f"{name}_ci": [found.low, found.high] for name, found in metrics.items()}


def _hardware() -> str:
    # Without a network among the methods, torch was never loaded and no GPU was used.
    torch = sys.modules.get("torch")
    gpu = torch.cuda.get_device_name() if torch and torch.cuda.is_available() else "no GPU used"
    return f"{platform.system()} {platform.machine()}, {cpu_count()} cores, {gpu}"
