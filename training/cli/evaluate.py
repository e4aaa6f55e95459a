"""`dcenode evaluate`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from dcenode.models.files import require_writable
from dcenode.models.methods.registry import (
    DEFAULT_METHOD,
    NetworkOptions,
    find_method,
)
from dcenode.training.cli.cohort_options import INPUT_PX, cohort_options, load_cohort, say_excluded

if TYPE_CHECKING:
    from dcenode.models.model import Model

_CV = click.Choice(["lopo", "patient-kfold", "slice-kfold"])
_TAKEN_WITH_A_MODEL = {
    "labels",
    "images",
    "labels_from_roi",
    "encoding",
    "config",
    "out",
    "model",
    "seed",
}
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.option("--out", type=_FOLDER, required=True, help="Folder for the results and the report.")
@click.option(
    "--method",
    "methods",
    multiple=True,
    help=f"Repeat it for several; size and kinetics always run.  [default: {DEFAULT_METHOD}]",
)
@click.option(
    "--model",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Test this trained model on the sheet's patients, in place of cross-validating.",
)
@click.option(
    "--paper",
    is_flag=True,
    help="Run the paper's whole experiment, on alexnet unless --backbone is given.",
)
@click.option("--cv", type=_CV, default="lopo", show_default=True, help="slice-kfold is leaky.")
@click.option("--folds", type=click.IntRange(2), default=10, show_default=True, help="For k-fold.")
@click.option("--network-cv", type=_CV, help="--cv for cnn-finetune and cnn-scratch alone.")
@click.option("--network-input-px", type=INPUT_PX, help="--input-px for those two alone.")
@cohort_options
@click.option("--cache", type=_FOLDER, help="Keeps features and folds.  [default: OUT/cache]")
@click.option("--jobs", type=click.IntRange(1), help="Folds at a time.  [default: one a core]")
@click.option("--cluster", metavar="ADDRESS", help="Run the folds on this Dask scheduler.")
def evaluate(
    labels: Path | None,
    images: Path | None,
    labels_from_roi: bool,
    encoding: str | None,
    config: Path | None,
    out: Path,
    methods: tuple[str, ...],
    model: Path | None,
    paper: bool,
    cv: str,
    folds: int,
    network_cv: str | None,
    network_input_px: int | None,
    backbone: str | None,
    weights: Path | None,
    combiner: str,
    input_px: int | None,
    epochs: int | None,
    learning_rate: float | None,
    sensitivity: float,
    seed: int,
    cache: Path | None,
    jobs: int | None,
    cluster: str | None,
) -> None:
    """Cross-validate methods, or test a model, on the lesions of a label sheet."""
    if paper and methods:
        raise click.UsageError("--paper runs every method, so it takes no --method.")
    if model:
        _refuse_training_options(click.get_current_context())
    require_writable(out)
    for name in methods:
        find_method(name)
    trained = _load_model(model) if model else None  # before the slow part
    cohort = load_cohort(labels, images, labels_from_roi, encoding, config)

    from dcenode.training.cache import Cache
    from dcenode.training.evaluation import experiment, run
    from dcenode.training.evaluation.output import write_outputs
    from dcenode.training.evaluation.summary import summarise
    from dcenode.training.evaluation.terminal import print_summary
    from dcenode.training.evaluation.trained_model import evaluate_model
    from dcenode.training.evaluation.workers import open_workers
    from dcenode.training.progress import showing_epochs

    if trained:
        results = evaluate_model(trained, cohort, seed)
        combiner = trained.decision.combiner or combiner
    else:
        backbone = backbone or ("alexnet" if paper else None)
        options = NetworkOptions(
            backbone, weights, input_px, network_input_px, epochs, learning_rate
        )
        with open_workers(jobs, cluster) as workers, showing_epochs():
            validation = cv, network_cv or cv, folds
            if paper:
                experiments = experiment.paper_plan(options, *validation)
            else:
                experiments = experiment.plan(methods or [DEFAULT_METHOD], options, *validation)
            results = run.evaluate(
                cohort,
                experiments,
                seed=seed,
                sensitivity=sensitivity,
                cache=Cache(cache or out / "cache"),
                workers=workers,
                loss_curves=paper,
            )
    say_excluded(exclusion for exclusion in results.excluded if exclusion.method)
    summary = summarise(results, combiner, paper=paper)
    written = write_outputs(summary, out, shlex.join(["dcenode", *sys.argv[1:]]))
    print_summary(summary)
    click.echo(f"Wrote {', '.join(map(str, written))}")


def _load_model(path: Path) -> "Model":
    from dcenode.models.model_file import load_model

    return load_model(path)


def _refuse_training_options(context: click.Context) -> None:
    for option in context.command.params:
        given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if given and option.name not in _TAKEN_WITH_A_MODEL:
            raise click.UsageError(f"--model is tested as it is, so it takes no {option.opts[0]}.")
