"""`dcenode model`."""

import json
from pathlib import Path

import click


@click.group()
def model() -> None:
    """Look into a trained model."""


@model.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
def show(file: Path, as_json: bool) -> None:
    """Print a model's card: cohort, protocol, results, calibration, threshold and hash."""
    from dcenode.models.model_file import load_model
    from dcenode.training.model_card import card_record, card_text

    loaded = load_model(file, ready=False)
    click.echo(json.dumps(card_record(loaded), indent=2) if as_json else card_text(loaded))
