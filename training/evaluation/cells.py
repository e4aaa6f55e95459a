"""The text of a results table, the same in the terminal and in the report."""

from dcenode.training.evaluation.results import Row
from dcenode.training.evaluation.summary import Table, in_percent, with_interval

TEXT_COLUMNS = 3
_PERCENTAGES = {
    "ACC %": "accuracy",
    "ACC/patient %": "patient_accuracy",
    "SEN %": "sensitivity",
    "SPE %": "specificity",
}


def header(table: Table) -> list[str]:
    slices = ["Slice AUC", "Slice ACC %"] if table.per_slice else []
    return [
        "Method",
        "Combiner",
        "Validation",
        "n",
        "AUC (95 % CI)",
        *_PERCENTAGES,
        *slices,
        "Fit s",
    ]


def cells(table: Table, row: Row) -> list[str]:
    experiment = row.experiment
    slices = ["", ""] if table.per_slice else []
    if slices and row.slice_auc is not None and row.slice_accuracy is not None:
        slices = [f"{row.slice_auc:.2f}", f"{100 * row.slice_accuracy:.1f}"]
    return [
        row.method,
        row.combiner or "",
        ", ".join(filter(None, [experiment.validation, experiment.departures])),
        str(row.scored.sum()),
        with_interval(row.metrics["auc"]),
        *(f"{100 * row.metrics[name].value:.1f}" for name in _PERCENTAGES.values()),
        *slices,
        f"{row.training_s:.3f}" if row.training_s < 1 else f"{row.training_s:.0f}",
    ]


def operating_cells(row: Row) -> dict[str, str]:
    """By the column's title."""
    operating = row.operating
    assert operating
    slope = operating.calibration_slope
    return {
        "Method": row.method,
        "SEN (95 % CI)": in_percent(operating.sensitivity),
        "SPE (95 % CI)": in_percent(operating.specificity),
        "Calibration slope": with_interval(slope) if slope else "none",
        "Brier": f"{operating.brier_score:.3f}",
        "Withheld": str(row.withheld.sum()),
    }
