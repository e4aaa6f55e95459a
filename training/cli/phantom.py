"""`dcenode phantom`: writes a synthetic cohort."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import click

from dcenode.training.phantom.layout import LAYOUTS, RoiFormat, TransferSyntax

_SIZES = ("paper", "small", "tiny", "axial", "modern")  # as `PROTOCOLS`, which is slow to import


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--patients", type=click.IntRange(min=1), default=42, show_default=True)
@click.option(
    "--seed", type=click.IntRange(0, 2**64 - 1), metavar="N", default=0, show_default=True
)
@click.option(
    "--size",
    type=click.Choice(_SIZES),
    default="paper",
    show_default=True,
    help="The matrix, slices and phases. The paper's takes 53 MB a patient, and tiny 0.7 MB.",
)
@click.option(
    "--layout",
    "layout_name",
    type=click.Choice(list(LAYOUTS)),
    default="per-phase",
    show_default=True,
    help="How the images are put into series and files.",
)
@click.option("--roi-format", type=click.Choice(get_args(RoiFormat)), help="[default: seg]")
@click.option(
    "--transfer-syntax",
    type=click.Choice(get_args(TransferSyntax)),
    default="explicit",
    show_default=True,
)
def phantom(
    folder: Path,
    patients: int,
    seed: int,
    size: str,
    layout_name: str,
    roi_format: RoiFormat | None,
    transfer_syntax: TransferSyntax,
) -> None:
    """Write a synthetic DICOM cohort and its label sheet.

    DIR must be new or empty. Results on phantoms prove plumbing, never accuracy.
    """
    from rich.console import Console
    from rich.progress import Progress

    from dcenode.training.phantom.cohort import write_cohort
    from dcenode.training.phantom.protocol import PROTOCOLS

    layout = LAYOUTS[layout_name]
    layout = replace(
        layout, roi_format=roi_format or layout.roi_format, transfer_syntax=transfer_syntax
    )
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Writing patients", total=patients)

        def count(written: int) -> None:
            progress.update(task, completed=written)
            if not console.is_terminal:
                click.echo(f"Patient {written} of {patients}", err=True)

        sheet = write_cohort(folder, patients, seed, PROTOCOLS[size], layout, on_patient=count)
    click.echo(f"Wrote the studies to {folder} and their labels to {sheet}")
