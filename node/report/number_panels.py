"""The figures on a key image: the verdict, its reasons, the measurements and the curves."""

import numpy as np
from scipy.special import logit

from dcenode.models.kinetics import CURVE_TYPES
from dcenode.models.prediction import ModelIdentity, Prediction, Withheld
from dcenode.node.report import wording
from dcenode.node.report.page import (
    ALERT,
    CALM,
    CURVE_COLOURS,
    INK,
    MUTED,
    NOTICE,
    RULE,
    Page,
    Place,
)
from dcenode.node.report.result import LesionResult

_PAD = 22
_NUMERALS = {"persistent": "I", "plateau": "II", "washout": "III"}
_SLOPES = {"persistent": "↗", "plateau": "→", "washout": "↘"}


def draw_verdict(
    page: Page, place: Place, result: LesionResult, model: ModelIdentity | None
) -> None:
    left, top, width, _ = place
    inner, room = left + _PAD, width - 2 * _PAD
    if result.prediction and model:
        page.panel(place, "Probability of cancer")
        _draw_probability(page, (inner, top + 44, room, 0), result.prediction, model.threshold)
        _draw_contributions(page, (inner, top + 250, room, 0), result.prediction)
        _draw_slice_scores(page, (inner, top + 440, room, 100), result, result.prediction)
    elif isinstance(result.verdict, Withheld):
        page.panel(place, "Probability of cancer")
        page.text(inner, top + 54, "WITHHELD", 40, NOTICE, bold=True)
        reason = wording.no_probability(result) or ""
        page.text(inner, top + 140, reason, 15, within=(room, 11))
        page.text(inner, top + 500, wording.NOT_BENIGN, 15, NOTICE, within=(room, 2))
    else:
        curve_type = result.kinetics.curve_type
        page.panel(place, "Curve-type rule")
        headline = f"Type {_NUMERALS[curve_type]}" if curve_type else "No curve type"
        page.text(inner, top + 54, headline, 40, bold=True)
        page.text(inner, top + 140, wording.curve_reading(result), 16, within=(room, 9))
        page.text(
            inner, top + 500, wording.no_probability(result) or "", 15, NOTICE, within=(room, 2)
        )


def _draw_probability(page: Page, place: Place, prediction: Prediction, threshold: float) -> None:
    left, top, width, _ = place
    colour = ALERT if prediction.label == "malignant" else CALM
    page.text(left, top, wording.percent(prediction.probability), 52, colour, bold=True)
    page.text(left + width, top + 2, "predicted", 14, MUTED, align="right")
    page.text(left + width, top + 28, prediction.label, 22, colour, bold=True, align="right")
    page.box((left, top + 100, width, 22), RULE)
    page.box((left, top + 100, width * prediction.probability, 22), colour)
    mark = left + width * threshold
    page.box((mark - 2, top + 90, 4, 44), INK)
    label = f"threshold {wording.percent(threshold)}"
    page.text(np.clip(mark, left + 65, left + width - 65), top + 140, label, 13, align="center")


def _draw_contributions(page: Page, place: Place, prediction: Prediction) -> None:
    left, top, width, _ = place
    if not prediction.contributions:
        return
    middle, reach = left + 0.64 * width, 0.22 * width
    page.text(middle - 10, top, "← benign", 12, CALM, align="right")
    page.text(middle + 10, top, "malignant →", 12, ALERT)
    page.text(left, top, "Reasons (log odds)", 12, MUTED)
    # With the model's starting point, the bars add up to the probability.
    log_odds = float(logit(np.clip(prediction.probability, 1e-9, 1 - 1e-9)))
    reasons = {
        "Base rate": log_odds - sum(prediction.contributions.values()),
        **prediction.contributions,
    }
    largest = max(1.0, *map(abs, reasons.values()))
    step = min(34, 145 / len(reasons))
    for row, (name, odds) in enumerate(reasons.items()):
        y, length = top + 34 + row * step, reach * odds / largest
        page.text(left, y, name, 14)
        page.box((middle + min(0, length), y, abs(length), 20), ALERT if odds > 0 else CALM)
        page.text(left + width, y, f"{odds:+.1f}" if abs(odds) >= 0.05 else "0", 14, align="right")
    page.box((middle - 1, top + 26, 2, step * len(reasons) + 4), MUTED)


def _draw_slice_scores(
    page: Page, place: Place, result: LesionResult, prediction: Prediction
) -> None:
    left, top, width, height = place
    if not prediction.slice_scores:
        return
    page.text(left, top, "Score of each slice (not calibrated)", 12, MUTED)
    axes = page.axes((left + 24, top + 30, width - 24, height - 26))
    numbers = list(map(result.slice_number, prediction.slice_scores))
    axes.bar(numbers, list(prediction.slice_scores.values()), color=MUTED)
    axes.set(ylim=(0, 1), yticks=[0, 1], xticks=sorted({min(numbers), max(numbers)}))


def draw_measurements(page: Page, place: Place, result: LesionResult) -> None:
    left, top, width, _ = place
    kinetics, motion = result.kinetics, result.motion

    def signed(percent: float | None) -> str:
        return "none" if percent is None else f"{percent:+.0f} %"

    shift = (
        f"{motion.largest_shift_mm:.1f} mm, corrected" if motion.largest_shift_mm else "none found"
    )
    rows = {
        "Volume": f"{result.lesion.volume_mm3 / 1000:.3g} cm³",
        "Long and short axis": f"{result.long_axis_mm:.0f} by {result.short_axis_mm:.0f} mm",
        "Initial enhancement": signed(kinetics.initial_enhancement_percent),
        "Delayed change": signed(kinetics.delayed_change_percent),
        "Curve type": f"{_NUMERALS[kinetics.curve_type]}, {kinetics.curve_type}"
        if kinetics.curve_type
        else "none",
        "Motion": "not correctable" if motion.untrusted else shift,
    }
    page.panel(place, "Measurements (kinetics of the most suspicious region)")
    for row, (name, value) in enumerate(rows.items()):
        page.text(left + _PAD, top + 50 + 36 * row, name, 15, MUTED)
        page.text(left + width - _PAD, top + 50 + 36 * row, value, 15, bold=True, align="right")


def draw_shares(page: Page, place: Place, result: LesionResult) -> None:
    """Also the legend of the kinetic map."""
    left, top, width, _ = place
    page.panel(place, "Voxels that enhance by over 50 %")
    if result.kinetics.shares is None:
        page.text(left + 14, top + 60, "No shares.", 13, MUTED)
        return
    for row, name in enumerate(CURVE_TYPES):
        share, y, room = result.kinetics.shares[name], top + 52 + 72 * row, width - 2 * _PAD
        page.box((left + _PAD, y, 20, 20), CURVE_COLOURS[name])
        page.text(left + _PAD + 30, y, f"{_NUMERALS[name]}  {name} {_SLOPES[name]}", 15)
        page.text(left + width - _PAD, y, f"{100 * share:.0f} %", 15, bold=True, align="right")
        page.box((left + _PAD, y + 32, room, 12), RULE)
        page.box((left + _PAD, y + 32, room * share, 12), CURVE_COLOURS[name])


def draw_curves(page: Page, place: Place, result: LesionResult) -> None:
    left, top, width, height = place
    kinetics, lesion = result.kinetics, result.motion.lesion
    page.panel(place, "Enhancement over time")
    axes = page.axes((left + 78, top + 48, width - 100, height - 104))
    steps = np.array(lesion.times_s) / 60 if lesion.times_s else np.arange(lesion.phases)
    colour = CURVE_COLOURS[kinetics.curve_type] if kinetics.curve_type else INK
    curves = (
        (np.array(kinetics.region_signal), "o-", colour, "most suspicious region"),
        (lesion.signal[:, lesion.mask].mean(axis=1), "s--", MUTED, "whole lesion"),
    )
    for signal, style, ink, label in curves:
        if signal[0] > 0:
            axes.plot(steps, 100 * (signal / signal[0] - 1), style, color=ink, lw=2.2, label=label)
    for name, phase in {"late": kinetics.phases.late, "early": kinetics.phases.early}.items():
        axes.axvline(steps[phase], color=RULE, zorder=0)
        if name == "early" or phase != kinetics.phases.early:
            axes.text(
                steps[phase],
                1.02,
                name,
                color=MUTED,
                ha="center",
                transform=axes.get_xaxis_transform(),
            )
    axes.set_xlabel("minutes from pre-contrast" if lesion.times_s else "phase (times unknown)")
    axes.set(ylabel="%", ymargin=0.1, xticks=axes.get_xticks() if lesion.times_s else steps)
    axes.set_xlim(-0.03 * steps[-1], 1.03 * steps[-1])
    axes.legend(loc="best")
