"""Opens the queue for an operator: never creates one, nor upgrades it under a running node."""

import fcntl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from dcenode.models.errors import InputError
from dcenode.node.store import pairing
from dcenode.node.store.database import Database, open_database
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.schema import REVISION, processes


class NoQueueError(InputError):
    """No node has run here yet."""


@dataclass(frozen=True)
class Found:
    name: str
    revision: str | None  # None before a node's first start
    in_older_use: bool = False

    def check_upgrade(self) -> None:
        if self.in_older_use:
            raise InputError(
                f"A node of an older release is using {self.name}, which this command would have "
                "to upgrade: stop that node first"
            )


class _AsItIs(Database):
    def _bring_up_to_date(self) -> None:
        self.revision = self._revision()


def look(folder: DataFolder, url: str | None) -> Found:
    """Changes nothing."""
    pairing.check_kind(folder, is_sqlite=url is None)
    if url is None and not folder.database.is_file():
        return Found(str(folder.database), None)
    with closing(_AsItIs(url or folder.database)) as database:
        is_older = database.revision is not None and database.revision < REVISION
        in_use = is_older and (_is_locked(folder) or _has_living_process(database))
        return Found(database.name, database.revision, in_use)


@contextmanager
def visit(folder: DataFolder, url: str | None) -> Iterator[Database]:
    """Under root, SQLite gives its journal files the database's owner."""
    found = look(folder, url)
    if found.revision is None:
        place, option = (found.name, "database") if url else (folder.root, "data")
        raise NoQueueError(
            f"There is no queue in {place}: name the node's with --{option} or --config"
        )
    found.check_upgrade()
    try:
        with closing(open_database(folder, url)) as database:
            yield database
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise InputError(f"Cannot use the database {found.name}: {cause}") from error


def _is_locked(folder: DataFolder) -> bool:
    """At the first revision, this was a node's only sign of life."""
    try:
        with (folder.root / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _has_living_process(database: Database) -> bool:
    with database.read() as connection:
        alive = sa.select(sa.exists().where(processes.c.alive_until > database.clock()))
        return sa.inspect(connection).has_table(processes.name) and bool(connection.scalar(alive))
