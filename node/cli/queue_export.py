"""`dcenode queue export`"""

import csv
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dcenode.models.errors import InputError
from dcenode.node.cli.queue_choice import filter_options, one_job
from dcenode.node.cli.queue_place import Place, echo_json, note, operator, place_options
from dcenode.node.cli.queue_text import Record, counted
from dcenode.node.cli.reading import with_progress
from dcenode.node.config.printable import printable

if TYPE_CHECKING:
    from dcenode.node.store.lookup import Choice

_IDENTIFIERS = ("patient_id", "accession")
_COLUMNS = (
    *("job", "study_uid", "state", "revision", "reported_at", "name", "tracking_uid", "side"),
    *("voxels", "volume_mm3", "long_axis_mm", "short_axis_mm", "initial_enhancement_percent"),
    *("delayed_change_percent", "curve_type", "no_curve_type_reason", "prediction", "probability"),
    *("withheld", "not_assessed", "phantom", "model_method", "model_sha256"),
)
# Where a spreadsheet may begin a cell: in some countries it splits lines at semicolons.
_FORMULA_START = re.compile(r'(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')


@click.command()
@filter_options
@place_options
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="A new folder, for one job."
)
@click.option(
    "--csv",
    "sheet",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A new file, with a row for each lesion of every job that fits.",
)
@click.option("--identifiers", is_flag=True, help="Add patient id and accession number to --csv.")
def export(
    place: Place,
    as_json: bool,
    choice: "Choice",
    out: Path | None,
    sheet: Path | None,
    identifiers: bool,
) -> None:
    """Copy one job out, or write many findings as CSV."""
    if out and not sheet and not identifiers:
        _export_job(place, as_json, choice, out)
    elif sheet and not out:
        _export_findings(place, as_json, choice, sheet, identifiers)
    else:
        raise click.UsageError("give --out DIR, or --csv FILE with or without --identifiers")


def _export_job(place: Place, as_json: bool, choice: "Choice", out: Path) -> None:
    from dcenode.node.store.exporting import export_job

    with place.to_change() as (database, folder):
        job_id = one_job(database, choice)
        done = export_job(
            database, folder, job_id, out, operator(), lambda all_: with_progress(all_, "Copying")
        )
    if done["purged_at"]:
        note(f"Job {job_id} has been purged, so the export may lack the images of its results.")
    if as_json:
        echo_json(done)
        return
    files = counted(sum(done["files"].values()), "file")
    click.echo(printable(f"Wrote {files} and job.json to {out}. They hold patient data."))
    if "received" not in done["files"]:
        return
    config = ["--config", str(place.config)] if place.config else []
    command = shlex.join(["dcenode", "classify", str(out), *config])
    click.echo(
        printable(f"With the node's model and settings, this assesses them again: {command}")
    )


def _export_findings(
    place: Place, as_json: bool, choice: "Choice", sheet: Path, identifiers: bool
) -> None:
    from dcenode.node.store import exporting
    from dcenode.node.store.admin import find_jobs
    from dcenode.node.store.folder import PRIVATE_FILE

    columns = (*_COLUMNS, *_IDENTIFIERS) if identifiers else _COLUMNS
    with place.to_change() as (database, _):
        ids = find_jobs(database, choice, several=True)
        try:
            descriptor = os.open(sheet, os.O_CREAT | os.O_EXCL | os.O_WRONLY, PRIVATE_FILE)
        except OSError as error:
            raise InputError(f"Cannot create {sheet}: {error.strerror}") from error
        exported, rows, is_whole = [], 0, False
        try:
            # Without the byte order mark, Excel misreads UTF-8.
            with os.fdopen(descriptor, "w", encoding="utf-8-sig", newline="") as file:
                writer = csv.writer(file)
                writer.writerow(columns)
                for result in exporting.newest_findings(
                    database, ids, lambda all_: with_progress(all_, "Writing")
                ):
                    exported.append(result["id"])
                    for row in _rows(result):
                        writer.writerow([_inert(row.get(column)) for column in columns])
                        rows += 1
            exporting.record_findings_export(database, exported, identifiers, operator())
            is_whole = True
        finally:
            if not is_whole:
                sheet.unlink()
    if as_json:
        echo_json({"file": str(sheet.absolute()), "jobs": len(exported), "rows": rows})
    else:
        size = f"{counted(rows, 'row')} of {counted(len(exported), 'job')}"
        click.echo(printable(f"Wrote {size} to {sheet}."))


def _rows(result: Record) -> Iterator[Record]:
    """What was not assessed has a row too, so that silence cannot pass for benign."""
    findings = result["findings"]
    model = findings.get("model") or {}
    study = {**result, "job": result["id"], "reported_at": result["created_at"]}
    study |= {f"model_{key}": model.get(key) for key in ("method", "sha256")}
    for lesion in findings["lesions"]:
        yield study | lesion
    for entry in findings["not_assessed"]:
        yield study | {"name": entry["name"], "not_assessed": entry["reason"]}


def _inert(value: object) -> object:
    if not isinstance(value, str):
        return value
    return _FORMULA_START.sub(r"\1'", value if value.isprintable() else printable(value))
