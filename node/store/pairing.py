"""Ties a PostgreSQL database to its data folder, so that no host works on the wrong one.

Both hold the same random mark. The database gets it first and confirms it last, so a start that is
cut off at any point can be repeated.
"""

import uuid
from pathlib import Path

import sqlalchemy as sa

from dcenode.models.errors import InputError
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.schema import duties

# Rows of `duties` that hold the mark in place of a process.
_OFFERED, _CONFIRMED = "mark offered to the data folder", "mark of the data folder"


def check_kind(folder: DataFolder, *, is_sqlite: bool) -> None:
    if is_sqlite and _marker(folder).exists():
        raise InputError(
            f"The queue of the data folder {folder.root} is on PostgreSQL: set `database`"
        )
    if not is_sqlite and folder.database.exists():
        raise InputError(
            f"The data folder {folder.root} has an SQLite queue: "
            "leave `database` out, or give PostgreSQL a new folder"
        )


def is_sound(connection: sa.Connection, folder: DataFolder) -> bool:
    return _found(folder) == _mark(connection, _CONFIRMED)


def check(connection: sa.Connection, folder: DataFolder, database_name: str) -> None:
    """Needs the write lock: another host may be halfway through marking the folder."""
    offered, confirmed = _mark(connection, _OFFERED), _mark(connection, _CONFIRMED)
    found = _found(folder)
    if found is None and confirmed:
        raise InputError(
            f"{folder.root} is not the data folder of {database_name}: "
            "is the shared storage mounted there?"
        )
    if found is not None and found != (confirmed or offered):
        raise InputError(
            f"The data folder {folder.root} belongs to another database than {database_name}"
        )


def offer(connection: sa.Connection) -> None:
    if not (_mark(connection, _OFFERED) or _mark(connection, _CONFIRMED)):
        connection.execute(duties.insert().values(name=_OFFERED, process=uuid.uuid4().hex))


def confirm(connection: sa.Connection, folder: DataFolder, database_name: str) -> None:
    """In a later transaction than the offer."""
    check(connection, folder, database_name)
    if mark := _mark(connection, _OFFERED):
        with folder.staged(f"{mark}\n".encode()) as staged:
            folder.keep(staged, _marker(folder).name)
        connection.execute(duties.update().where(duties.c.name == _OFFERED).values(name=_CONFIRMED))


def _marker(folder: DataFolder) -> Path:
    return folder.root / "queue.postgresql"


def _found(folder: DataFolder) -> str | None:
    return _marker(folder).read_text().strip() if _marker(folder).exists() else None


def _mark(connection: sa.Connection, name: str) -> str | None:
    mark: str | None = connection.scalar(sa.select(duties.c.process).where(duties.c.name == name))
    return mark
