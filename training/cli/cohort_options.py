"""The options that `train` and `evaluate` share, and the cohort that they name."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from dcenode.models.errors import InputError
from dcenode.models.methods.registry import (
    COMBINERS,
    DEFAULT_BACKBONE,
    DEFAULT_COMBINER,
    DEFAULT_SENSITIVITY,
)

if TYPE_CHECKING:
    from dcenode.training.cohort import Cohort, Exclusion

_Command = TypeVar("_Command", bound=Callable[..., Any])
INPUT_PX = click.IntRange(32, 1024)


def _sensitivity(text: str) -> float:
    value = float(text.removesuffix("%"))
    share = value / 100 if value > 1 else value
    if not 0.5 <= share < 1:
        raise ValueError(f"{text} is not from 0.5 up to, and short of, 1 (or 50 to 100)")
    return share


_OPTIONS = (
    click.argument("labels", type=click.Path(path_type=Path), required=False),
    click.option(
        "--images",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Folder of DICOM studies.  [default: the sheet's folder]",
    ),
    click.option(
        "--labels-from-roi",
        is_flag=True,
        help="Take labels from each ROI's name or description. LABELS is then the DICOM folder.",
    ),
    click.option("--encoding", help="Of a sheet that is neither Unicode nor Western, as cp1251."),
    click.option(
        "--config",
        type=click.Path(path_type=Path),
        help="The node's settings file, for its [selection] of series and ROIs.",
    ),
    click.option(
        "--backbone",
        help=f"alexnet or a timm name.  [default: DINOv2 for fusion, else {DEFAULT_BACKBONE}]",
    ),
    click.option(
        "--weights",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The backbone's pretrained weights, in place of a download.",
    ),
    click.option(
        "--combiner",
        type=click.Choice(COMBINERS),
        default=DEFAULT_COMBINER,
        show_default=True,
        help="How slice scores become the lesion's answer.",
    ),
    click.option(
        "--input-px",
        type=INPUT_PX,
        help="Network input.  [default: 112 for fusion, else the backbone's]",
    ),
    click.option(
        "--epochs",
        type=click.IntRange(1),
        help="For cnn-finetune and cnn-scratch.  [default: 75 and 100]",
    ),
    click.option(
        "--learning-rate",
        type=click.FloatRange(0, 10, min_open=True),
        help="For cnn-finetune and cnn-scratch.  [default: 1e-5 and 1e-2]",
    ),
    click.option(
        "--sensitivity",
        type=_sensitivity,
        metavar="SHARE",
        default=str(DEFAULT_SENSITIVITY),
        show_default=True,
        help="The share of cancers that the threshold is set to catch, as 0.9 or 90.",
    ),
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True),
)


def cohort_options(command: _Command) -> _Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def load_cohort(
    labels: Path | None,
    images: Path | None,
    labels_from_roi: bool,
    encoding: str | None,
    config: Path | None,
) -> "Cohort":
    from dcenode.node.config.settings import load_settings
    from dcenode.training.cohort_loading import cohort_from_rois, cohort_from_sheet
    from dcenode.training.progress import say

    selection = load_settings(config).selection
    if labels_from_roi:
        folder = labels or images
        if folder is None or (labels and images) or not folder.is_dir():
            raise InputError("--labels-from-roi takes one folder of DICOM studies and no sheet")
        cohort = cohort_from_rois(folder, selection)
    elif labels is None:
        raise click.UsageError("Give a label sheet, or a DICOM folder with --labels-from-roi.")
    else:
        cohort = cohort_from_sheet(labels, images, selection, encoding)
    say(f"Loaded {cohort.summary}.")
    say_excluded(cohort.excluded)
    return cohort


def say_excluded(excluded: "Iterable[Exclusion]") -> None:
    from dcenode.training.progress import say

    for out in excluded:
        lesion = ", ".join(filter(None, [out.patient, out.name]))
        say(f"Left out of {out.method or 'all methods'}: patient {lesion}: {out.reason}")
