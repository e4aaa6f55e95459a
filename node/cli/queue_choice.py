"""The arguments and options that choose jobs."""

import functools
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import click

from dcenode.models.errors import InputError
from dcenode.node.cli.queue_place import Command

if TYPE_CHECKING:
    from dcenode.node.store.database import Database
    from dcenode.node.store.lookup import Choice

# As in the schema, which is too slow to import for --help.
STATES = ("waiting", "running", "sending", "done", "failed", "moved", "expired", "cancelled")

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_KEYS = ("names", "study", "accession", "patient", "states", "sender", "destination")


def moment(text: str) -> datetime:
    """A local date or time, or how long ago."""
    try:
        if ago := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: float(ago[1])})
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError("write a time such as 2026-03-01, 2026-03-01T14:30, 12h or 30d") from None


def _text(text: str) -> str:
    """A script's unset variable must not choose every job that lacks the value."""
    if not text.strip():
        raise ValueError("it is empty")
    text.encode()  # refuses bytes that are no text
    return text


def text_option(
    *names: str, metavar: str, help: str, multiple: bool = False
) -> Callable[[Command], Command]:
    return click.option(*names, type=_text, metavar=metavar, help=help, multiple=multiple)


def time_option(name: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, type=moment, metavar="TIME", help=help)


_LOOKUPS = (
    click.argument("names", nargs=-1, type=_text, metavar="[JOB]..."),
    text_option("--study", metavar="UID", help="Its Study Instance UID."),
    text_option("--accession", metavar="TEXT", help="Its accession number."),
    text_option("--patient", metavar="ID", help="Its patient id."),
)
_FILTERS = (
    click.option(
        "--state",
        "states",
        type=click.Choice(STATES),
        multiple=True,
        metavar="STATE",
        help=f"One of {', '.join(STATES)}; may be repeated.",
    ),
    time_option("--since", "Its last image or ROI came since: 2026-03-01, 12h or 30d ago."),
    time_option("--until", "Its last image or ROI came before."),
    text_option("--sender", metavar="AE", help="It has objects from AE, or AE@ADDRESS."),
    text_option(
        "--destination", metavar="AE", help="It has results for AE, AE@HOST:PORT or a URL."
    ),
)
all_option = click.option(
    "--all", "several", is_flag=True, help="Take every job that --accession or --patient finds."
)


def _choosing(
    options: tuple[Callable[[Command], Command], ...], keys: tuple[str, ...], command: Command
) -> Command:
    @functools.wraps(command)
    def with_choice(**given: Any) -> None:
        from dcenode.node.store.lookup import Choice

        choice = Choice(**{key: given.pop(key) for key in keys if key in given})
        command(choice=choice, **given)

    decorated: Command = with_choice
    for option in reversed(options):
        decorated = option(decorated)
    return decorated


def lookup_options(command: Command) -> Command:
    """Gives the command `choice`."""
    return _choosing(_LOOKUPS, _KEYS, command)


def filter_options(command: Command) -> Command:
    """Gives the command `choice`, which may also describe many jobs."""
    return _choosing((*_LOOKUPS, *_FILTERS), (*_KEYS, "since", "until"), command)


def one_job(database: "Database", choice: "Choice") -> int:
    if not choice.is_lookup or len(choice.names) > 1:
        raise click.UsageError("name one job: JOB, --study, --accession or --patient")
    return _found(database, choice, several=False, advice="Name one by its id")[0]


def some_jobs(database: "Database", choice: "Choice", several: bool) -> list[int]:
    if choice.is_empty:
        raise click.UsageError("name the jobs, or give a filter such as --state")
    return _found(database, choice, several, advice="Name them by id, or add --all")


def _found(database: "Database", choice: "Choice", several: bool, advice: str) -> list[int]:
    from dcenode.node.store.admin import find_jobs
    from dcenode.node.store.lookup import AmbiguousError

    try:
        return find_jobs(database, choice, several=several)
    except AmbiguousError as error:
        raise InputError(f"{error}. {advice}") from error
