"""What the commands that read files have in common."""

import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from dcenode.node.config.printable import printable

if TYPE_CHECKING:
    from rich.console import Console

    from dcenode.node.dicom.folders import Scan

Item = TypeVar("Item")

paths_argument = click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
config_option = click.option(
    "--config", type=click.Path(path_type=Path), help="The node's TOML file, for its settings."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")


def with_progress(items: Sequence[Item], description: str) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return items
    from rich.progress import track

    return track(items, description, console=_terminal(), transient=True)


@cache
def _terminal() -> "Console":
    """Bars can nest only on one console."""
    from rich.console import Console

    return Console(stderr=True)


def scan_paths(paths: Sequence[Path]) -> "Scan":
    from dcenode.node.dicom.folders import scan

    return scan(paths, lambda files: with_progress(files, "Reading headers"))


def echo_lines(lines: Iterable[str], *, err: bool = False) -> None:

    for line in lines:
        click.echo(printable(line), err=err)


def skipped_files(found: "Scan") -> list[dict[str, str]]:
    return [{"path": str(path), "reason": reason} for path, reason in found.skipped.items()]


def skipped_file_lines(found: "Scan", most: int) -> list[str]:
    lines = [f"Skipped {path}: it {reason}." for path, reason in found.skipped.items()]
    rest = [f"Skipped {len(lines) - most} more; --json lists them."] if len(lines) > most else []
    return lines[:most] + rest
