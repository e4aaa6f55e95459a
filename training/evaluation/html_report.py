"""One self-contained page that reads as the results section of a paper."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from dcenode.models.methods.base import Flags
from dcenode.training.cohort import Case
from dcenode.training.evaluation import cells, figures
from dcenode.training.evaluation.experiment import BASELINES
from dcenode.training.evaluation.records import label_name
from dcenode.training.evaluation.results import Results, Row
from dcenode.training.evaluation.summary import Summary, with_interval

_ERRORS_A_CLASS = 4


@dataclass(frozen=True)
class _Mistake:
    case: Case
    probability: float | None
    picture: str


def html_report(summary: Summary, record: dict[str, Any]) -> str:
    results = summary.results
    lead = summary.headline[0]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        summary=summary,
        cohort=results.cohort,
        volumes_cm3=np.percentile(
            [case.lesion.volume_mm3 / 1000 for case in results.cohort.cases], [25, 50, 75]
        ),
        record=record,
        lead=lead,
        against_baselines=[
            pair
            for pair in summary.differences
            if pair.first is lead and pair.second.method in BASELINES
        ],
        roc=figures.roc_figure(summary.headline, results.cohort.labels),
        calibration=figures.calibration_figure(lead, results.cohort.labels)
        if lead.operating
        else None,
        losses=figures.loss_figure(results.loss_curves) if results.loss_curves else None,
        wrong_labels=results.cohort.labels[_wrong(results, lead)].tolist(),
        mistakes=_worst_mistakes(results, lead),
        cells=cells,
        baselines=BASELINES,
        with_interval=with_interval,
        label_name=label_name,
    )


def _wrong(results: Results, row: Row) -> Flags:
    return np.asarray(row.scored & (row.called != results.cohort.labels))


def _worst_mistakes(results: Results, row: Row) -> list[_Mistake]:
    """The most confident misses, then the most confident false alarms."""
    wrong = _wrong(results, row)
    rightness = np.where(results.cohort.labels, row.margins, -row.margins)
    by_confidence = np.argsort(rightness, kind="stable")
    mistakes = []
    for kind in (wrong & results.cohort.labels, wrong & ~results.cohort.labels):
        for index in by_confidence[kind[by_confidence]][:_ERRORS_A_CLASS]:
            case, probability = results.cohort.cases[index], float(row.probabilities[index])
            picture = figures.lesion_figure(case.lesion)
            mistakes.append(_Mistake(case, None if np.isnan(probability) else probability, picture))
    return mistakes
