"""Writes an evaluation's three files."""

import json
from pathlib import Path

from dcenode.models.files import write_whole
from dcenode.training.evaluation.html_report import html_report
from dcenode.training.evaluation.records import predictions_csv, results_record
from dcenode.training.evaluation.summary import Summary


def write_outputs(summary: Summary, folder: Path, command: str = "") -> list[Path]:
    record = results_record(summary, command)
    contents = {
        folder / "results.json": json.dumps(record, indent=2, allow_nan=False).encode(),
        folder / "predictions.csv": predictions_csv(summary.results).encode(),
        folder / "report.html": html_report(summary, record).encode(),
    }
    for path, content in contents.items():
        write_whole(path, content)
    return list(contents)
