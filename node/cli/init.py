"""`dcenode init`"""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

import click

from dcenode.models.errors import InputError
from dcenode.node.config import defaults
from dcenode.node.config.printable import printable

_PATH = click.Path(path_type=Path)
_READABLE_BY_GROUP = 0o640


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), default=defaults.CONFIG)
@click.option(
    "--data",
    type=_PATH,
    metavar="DIR",
    help=f"Files and queue.  [default: {defaults.DATA}, beside FILE]",
)
@click.option("--host", metavar="ADDRESS", help="To listen on; other than loopback needs --peer.")
@click.option("--port", type=int, help=f"To listen on.  [default: {defaults.PORT}]")
@click.option("--ae-title", metavar="AE", help=f"The node's own.  [default: {defaults.AE_TITLE}]")
@click.option(
    "--peer", "peers", multiple=True, metavar="AE@ADDRESS", help="Who may send; may be repeated."
)
@click.option(
    "--destination",
    "destinations",
    multiple=True,
    metavar="AE@HOST:PORT",
    help="Where results go, or a DICOMweb URL; may be repeated.",
)
@click.option("--model", type=_PATH, metavar="FILE", help="From `dcenode train`.")
@click.option("--group", metavar="NAME", help="Let this group read FILE, as a service needs.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def init(file: Path, group: str | None, force: bool, **options: object) -> None:
    """Write a commented config to FILE, by default dcenode.toml."""
    from dcenode.node.config.settings import load_settings
    from dcenode.node.config.template import config_text

    # The file's paths are relative to the file, and these were typed relative to here.
    given = {
        key: value.absolute() if isinstance(value, Path) else value
        for key, value in options.items()
        if value not in (None, ())
    }
    if any(map(_has_stray_bytes, given.values())):
        raise InputError("An option holds bytes that are not UTF-8, which TOML cannot")
    settings = load_settings(None, **given)
    chosen = {"data": defaults.DATA, "retention.days": defaults.NEW_RETENTION_DAYS} | given
    _write(file, config_text(chosen), group, force)

    config = f"--config {shlex.quote(str(file))}"
    edits = [
        *([] if settings.peers else ["host and peers, to let a PACS in"]),
        *([] if settings.destinations else ["destinations, to send the reports"]),
    ]
    for line in (
        f"Wrote {file}. It purges a study's images {defaults.NEW_RETENTION_DAYS} days after its "
        "job has finished (retention.days).",
        "Next:",
        *(f"  Set {edit}." for edit in edits),
        f"  dcenode doctor {config}",
        f"  dcenode serve {config}",
        f"  Send a study with its ROI to {settings.ae_title} on port {settings.port}.",
        f"  dcenode queue list {config}",
    ):
        click.echo(printable(line))


def _has_stray_bytes(value: object) -> bool:
    text = "".join(value) if isinstance(value, tuple) else str(value)
    return any("\ud800" <= character <= "\udfff" for character in text)


def _write(file: Path, text: str, group: str | None, force: bool) -> None:
    """Whole or not at all, and private from its first byte: it may hold passwords."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            descriptor, name = tempfile.mkstemp(dir=scratch)
            with os.fdopen(descriptor, "w", encoding="utf-8") as draft:
                draft.write(text)
            if group:
                shutil.chown(name, group=group)
                Path(name).chmod(_READABLE_BY_GROUP)
            (os.replace if force else os.link)(name, file)
    except LookupError as error:
        raise InputError(f"There is no group named {group!r}") from error
    except OSError as error:
        if isinstance(error, FileExistsError) and os.path.lexists(file):
            raise InputError(f"{file} exists: name another file, or add --force") from error
        raise InputError(f"Cannot write {file}: {error.strerror}") from error
