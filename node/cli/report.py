"""`dcenode report`: one of our Structured Reports, for a person."""

from pathlib import Path

import click

from dcenode.models.errors import InputError
from dcenode.node.cli.reading import echo_lines


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def report(file: Path) -> None:
    """Print a Structured Report that dcenode wrote."""
    from dcenode.node.dicom.attributes import Attributes, parse_date
    from dcenode.node.dicom.content import report_text
    from dcenode.node.dicom.files import read_file, reading
    from dcenode.node.dicom.instance import PRODUCT

    with reading(file):
        dataset = read_file(file, pixels=False)
        header = Attributes(dataset)
        if header.text("Modality") != "SR":
            raise InputError(f"{file} is not a Structured Report")
        if header.text("ManufacturerModelName") != PRODUCT:
            raise InputError(f"{file} is a Structured Report that dcenode did not write")
        facts = {
            "Patient": f"{header.text('PatientName')}, id {header.text('PatientID')}",
            "Study": header.text("StudyInstanceUID"),
            "Accession": header.text("AccessionNumber"),
            "Revision": header.text("InstanceNumber"),
            "Made on": parse_date(header.text("ContentDate")),
        }
        text = report_text(dataset)
    echo_lines(
        [*(f"{name}: {fact}" for name, fact in facts.items() if fact), "", *text.split("\n")]
    )
