"""Opens the queue database, brings its schema up to date, and gives transactions."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from dcenode.models.errors import InputError
from dcenode.node.store.folder import PRIVATE_FILE, DataFolder
from dcenode.node.store.schema import REVISION, events

Clock = Callable[[], datetime]

# What a full or failing disk raises.
STORE_ERRORS = (OSError, sa.exc.OperationalError)

_BUSY_TIMEOUT_S = 30


def utc_now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Transaction:
    """The only writer for as long as it lasts. All that it writes bears one time."""

    connection: sa.Connection
    now: datetime

    def record(
        self, job_id: int | None, kind: str, detail: str | None = None, actor: str | None = None
    ) -> None:
        """Adds a line to the audit trail, and so to the job's history."""
        row = {"job_id": job_id, "at": self.now, "kind": kind, "detail": detail, "actor": actor}
        self.connection.execute(events.insert(), row)


class Database:
    def __init__(self, path: Path, clock: Clock = utc_now) -> None:
        self.clock = clock
        # SQLite gives its journal files the mode of the database.
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, PRIVATE_FILE))
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _BUSY_TIMEOUT_S, "isolation_level": None},
            max_overflow=-1,
            hide_parameters=True,  # they hold patient ids, and errors are logged
        )
        sa.event.listen(self._engine, "connect", _configure)
        # SQLite makes a second writer poll with long sleeps; threads can queue instead.
        self._writer = threading.Lock()
        try:
            self._bring_up_to_date(path)
        except sa.exc.DBAPIError as error:
            raise InputError(f"Cannot use the database {path}: {error.orig}") from error

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """One consistent view, which holds up no writer."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """On disk once the block has ended."""
        with self._writer, self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield Transaction(connection, self.clock())

    def close(self) -> None:
        self._engine.dispose()

    def _bring_up_to_date(self, path: Path) -> None:
        if self._revision() == REVISION:
            return
        from dcenode.node.store.migrations.upgrade import upgrade  # Alembic is slow to import

        upgrade(self._engine, path)

    def _revision(self) -> str | None:
        with self.read() as connection:
            if not sa.inspect(connection).has_table("alembic_version"):
                return None
            revision: str | None = connection.scalar(
                sa.text("SELECT version_num FROM alembic_version")
            )
            return revision


def open_database(folder: DataFolder, url: str | None = None) -> Database:
    return Database(folder.database)


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    # FULL, because in WAL mode any less may lose the last commits to a power cut.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
