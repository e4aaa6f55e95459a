"""The report's figures, as images to embed."""

import base64
import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.stats import binomtest
from sklearn.metrics import roc_curve

from dcenode.models.crop import bounding_box
from dcenode.models.kinetics import choose_phases
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Flags
from dcenode.models.shape import biggest_slice, main_body
from dcenode.training.evaluation.experiment import BASELINES
from dcenode.training.evaluation.results import Row

_MARGIN_PX = 6
_LESIONS_A_GROUP = 20


def roc_figure(rows: Sequence[Row], malignant: Flags) -> str:
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.8", linewidth=0.8)
    for row in rows:
        false_rate, true_rate, _ = roc_curve(malignant[row.scored], row.margins[row.scored])
        label = f"{row.method}, AUC {row.auc:.2f}{', LEAKY' if row.experiment.leaky else ''}"
        style = "--" if row.method in BASELINES else "-"
        axes.plot(false_rate, true_rate, style, linewidth=1.3, label=label)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", aspect="equal")
    axes.legend(loc="lower left", bbox_to_anchor=(1.02, 0), frameon=False)
    return _embedded(figure, "svg")


def calibration_figure(row: Row, malignant: Flags) -> str:
    """The share of cancers in groups of like probability, over every lesion's probability."""
    probabilities, truth = row.probabilities[row.scored], malignant[row.scored]
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.8", linewidth=0.8, label="perfect calibration")
    count = np.clip(len(truth) // _LESIONS_A_GROUP, 2, 10)
    groups = np.array_split(probabilities.argsort(kind="stable"), count)
    means = [probabilities[group].mean() for group in groups]
    tests = [binomtest(int(truth[group].sum()), len(group)) for group in groups]
    axes.vlines(means, *np.transpose([test.proportion_ci(method="wilson") for test in tests]), lw=1)
    axes.plot(means, [test.statistic for test in tests], "o-", linewidth=1.3, label=row.method)
    for label, members, height in (("malignant", truth, 1.05), ("benign", ~truth, -0.05)):
        colour = "#b91c1c" if label == "malignant" else "0.3"
        ticks = probabilities[members], np.full(members.sum(), height)
        axes.plot(*ticks, "|", color=colour, alpha=0.6, label=f"{label} lesions")
    threshold = float(np.median(row.thresholds[row.scored]))
    axes.axvline(threshold, color="0.4", linestyle=":", label=f"threshold, {threshold:.2f}")
    axes.set(xlabel="Probability of malignancy", ylabel="Share that is malignant", aspect="equal")
    axes.legend(loc="lower left", bbox_to_anchor=(1.02, 0), frameon=False)
    return _embedded(figure, "svg")


def loss_figure(curves: Mapping[float, Sequence[float]]) -> str:
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.axhline(math.log(2), color="0.6", linewidth=0.8, linestyle=":", label="chance")
    for rate, losses in curves.items():
        label = f"rate {rate:g}{'' if math.isfinite(losses[-1]) else ' (diverged)'}"
        axes.plot(range(1, len(losses) + 1), losses, marker=".", label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Epoch", ylabel="Training loss")
    # One exploding run would flatten the others.
    axes.set_ylim(0, min(axes.get_ylim()[1], 3))
    axes.legend(loc="lower left", bbox_to_anchor=(1.02, 0), frameon=False)
    return _embedded(figure, "svg")


def lesion_figure(lesion: Lesion) -> str:
    """The biggest slice before contrast, early and late, on one scale, and the mean curve."""
    body, phases = main_body(lesion), choose_phases(lesion)
    index = biggest_slice(body)
    box = tuple(
        slice(max(0, axis.start - _MARGIN_PX), axis.stop + _MARGIN_PX)
        for axis in bounding_box(body[index])
    )
    frames = lesion.signal[[0, phases.early, phases.late], index][:, *box]
    # The padding closes an outline that touches the edge of the crop.
    outline = np.pad(body[index][box], 1)
    rows, columns = (np.arange(size) - 1 for size in outline.shape)
    figure = Figure(figsize=(5.2, 1.45))
    figure.subplots_adjust(left=0.01, right=0.92, bottom=0.14, top=0.85, wspace=0.08)
    *pictures, curve = figure.subplots(1, 4)
    for axes, frame, title in zip(pictures, frames, ("pre", "early", "late"), strict=True):
        aspect = lesion.spacing_mm[1] / lesion.spacing_mm[2]
        axes.contour(columns, rows, outline, [0.5], colors="#ffb000", linewidths=0.6)
        axes.imshow(frame, cmap="gray", vmin=frames.min(), vmax=frames.max(), aspect=aspect)
        axes.set_title(title, fontsize=8)
        axes.set_axis_off()
    curve.plot(lesion.signal[:, lesion.mask].mean(axis=1), marker=".", color="0.2", linewidth=1)
    curve.set_title("mean by phase", fontsize=8)
    curve.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    curve.yaxis.tick_right()
    curve.tick_params(labelsize=7)
    return _embedded(figure, "png")


def _embedded(figure: Figure, kind: str) -> str:
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=150)
    media_type = "image/svg+xml" if kind == "svg" else "image/png"
    return f"data:{media_type};base64,{base64.b64encode(image.getvalue()).decode()}"
