"""`dcenode train`."""

from pathlib import Path

import click

from dcenode.models.errors import InputError
from dcenode.models.files import require_writable
from dcenode.models.methods.registry import (
    DEFAULT_METHOD,
    METHODS,
    NetworkOptions,
    build_method,
    find_method,
)
from dcenode.training.cli.cohort_options import cohort_options, load_cohort, say_excluded


@click.command()
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The model file to write.",
)
@click.option(
    "--method",
    default=DEFAULT_METHOD,
    show_default=True,
    help=f"One of {', '.join(METHODS)}.",
)
@cohort_options
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder that keeps features between runs.",
)
def train(
    labels: Path | None,
    images: Path | None,
    labels_from_roi: bool,
    encoding: str | None,
    config: Path | None,
    out: Path,
    method: str,
    backbone: str | None,
    weights: Path | None,
    combiner: str,
    input_px: int | None,
    epochs: int | None,
    learning_rate: float | None,
    sensitivity: float,
    seed: int,
    cache: Path | None,
) -> None:
    """Train a model on the lesions of a label sheet."""
    if labels and out.resolve() == labels.resolve():
        raise InputError("--out is the label sheet; give the model another name")
    require_writable(out.parent)
    find_method(method)
    cohort = load_cohort(labels, images, labels_from_roi, encoding, config)

    from dcenode.models.model_file import save_model
    from dcenode.training.cache import Cache
    from dcenode.training.evaluation.summary import with_interval
    from dcenode.training.features import describe_cohort
    from dcenode.training.fitting import train_model
    from dcenode.training.folds import require_calibratable
    from dcenode.training.model_card import cautions, threshold_text
    from dcenode.training.progress import showing_epochs

    require_calibratable(cohort.patient_numbers, cohort.labels)  # before the slow part
    options = NetworkOptions(
        backbone, weights, input_px, epochs=epochs, learning_rate=learning_rate
    )
    table = describe_cohort(build_method(method, options), cohort, Cache(cache))
    say_excluded(table.excluded)
    with showing_epochs():
        model = train_model(table, combiner, seed, sensitivity)
    save_model(model, out)

    trained_on = model.trained_on
    click.echo(
        f"Wrote {out}: {method} on {len(table.cases)} lesions of {trained_on.patients} patients. "
        f"AUC {with_interval(trained_on.validation.auc)} on held-out patients; "
        f"{threshold_text(model)}."
    )
    for caution in cautions(model):
        click.echo(caution)
