"""What every queue command has: where the queue is, who is asking, and how answers are printed."""

import functools
import json
import os
import pwd
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dcenode.node.config import defaults
from dcenode.node.config.printable import printable

if TYPE_CHECKING:
    from dcenode.node.config.settings import Settings
    from dcenode.node.store.database import Database
    from dcenode.node.store.folder import DataFolder

Command = Callable[..., None]
Queue = tuple["Database", "DataFolder"]


@dataclass(frozen=True)
class Place:
    config: Path | None
    data: Path | None
    database: str | None

    @functools.cached_property
    def settings(self) -> "Settings":
        from dcenode.node.config.settings import load_settings

        return load_settings(self.config, data=self.data, database=self.database)

    @contextmanager
    def to_change(self) -> Iterator[Queue]:
        """Checks the whole config, since a mistyped key could lead to another queue."""
        with _visit(self.settings.data, self.settings.database_url) as queue:
            yield queue

    @contextmanager
    def to_read(self) -> Iterator[Queue]:
        from dcenode.node.config.location import quick_location
        from dcenode.node.store.visiting import NoQueueError

        if location := quick_location(self.config, data=self.data, database=self.database):
            with suppress(NoQueueError), _visit(*location) as queue:
                yield queue
                return
        with self.to_change() as queue:  # says what is wrong
            yield queue


@contextmanager
def _visit(data: Path, url: str | None) -> Iterator[Queue]:
    from dcenode.node.store.folder import DataFolder
    from dcenode.node.store.visiting import visit

    folder = DataFolder(data)
    with visit(folder, url) as database:
        yield database, folder


def place_options(command: Command) -> Command:
    """Gives the command `place` and `as_json`."""
    path = click.Path(path_type=Path)

    @click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
    @click.option("--config", type=path, metavar="FILE", help="The node's config.")
    @click.option(
        "--data", type=path, metavar="DIR", help=f"Its data folder.  [default: {defaults.DATA}]"
    )
    @click.option("--database", metavar="URL", help="Its PostgreSQL database, if it has one.")
    @functools.wraps(command)
    def with_place(
        config: Path | None, data: Path | None, database: str | None, **rest: object
    ) -> None:
        command(place=Place(config, data, database), **rest)

    return with_place


def operator() -> str:
    """ACCOUNT@HOST; under sudo, followed by the account that it runs as."""
    try:
        account = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        account = f"uid {os.getuid()}"
    caller = os.environ.get("SUDO_USER") or account
    as_whom = "" if caller == account else f" as {account}"
    return printable(f"{caller}@{os.uname().nodename}{as_whom}")


def echo_json(whole: Mapping[str, object]) -> None:
    """A list's items get a line each: `indent` would take ten times as long."""

    def text(value: object) -> str:
        if isinstance(value, list) and value:
            return "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
        return json.dumps(value)

    members = (f"  {json.dumps(key)}: {text(value)}" for key, value in whole.items())
    click.echo("{\n" + ",\n".join(members) + "\n}", color=True)  # JSON has no escapes to strip


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def note_standstill(database: "Database") -> None:
    from dcenode.node.store.overview import activity, standstill

    for sentence in standstill(activity(database)):
        note(sentence)
