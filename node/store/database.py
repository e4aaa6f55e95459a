"""Opens the queue database, brings its schema up to date, and gives transactions."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from dcenode.models.errors import InputError
from dcenode.node.store import pairing
from dcenode.node.store.backend import Backend, Bell, Ear
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.schema import REVISION, events
from dcenode.node.store.sqlite import Sqlite

Clock = Callable[[], datetime]

# What a full or failing disk raises, or a server that is away or has ended a silent writer.
STORE_ERRORS = (OSError, sa.exc.OperationalError, sa.exc.InternalError, sa.exc.InterfaceError)


def utc_now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Transaction:
    """The only writer for as long as it lasts. All that it writes bears one time."""

    connection: sa.Connection
    now: datetime
    bells: set[Bell] = field(default_factory=lambda: {Bell.ANY})

    def record(
        self, job_id: int | None, kind: str, detail: str | None = None, actor: str | None = None
    ) -> None:
        """Adds a line to the audit trail, and so to the job's history."""
        row = {"job_id": job_id, "at": self.now, "kind": kind, "detail": detail, "actor": actor}
        self.connection.execute(events.insert(), row)
        self.bells.add(Bell.HISTORY)


class Database:
    def __init__(self, location: Path | str, clock: Clock | None = None) -> None:
        """Takes an SQLite file's path or a PostgreSQL URL."""
        self._backend = Sqlite(location) if isinstance(location, Path) else _postgresql(location)
        self.name = self._backend.name  # holds no password
        self.clock = clock or self._backend.now
        # SQLite makes a second writer poll with long sleeps; threads can queue instead.
        self._writer = threading.Lock()
        try:
            self._bring_up_to_date()
        except sa.exc.DBAPIError as error:
            self.close()
            cause = str(error.orig).partition("\n")[0].removeprefix("connection failed: ")
            raise InputError(f"Cannot use the database {self.name}: {cause}") from error

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """One consistent view, which holds up no writer."""
        with self._backend.engine.connect() as connection:
            self._backend.begin_reading(connection)
            yield connection

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """On disk once the block has ended. PostgreSQL ends one that is silent for 10 s."""
        with self._writer, self._backend.engine.connect() as connection:
            self._backend.begin_writing(connection)
            transaction = Transaction(connection, self.clock())
            yield transaction
            self._backend.commit(connection, transaction.bells)

    def listen(self, bell: Bell) -> Ear:
        return self._backend.listen(bell)

    def scrub(self) -> None:
        self._backend.scrub()

    def close(self) -> None:
        self._backend.engine.dispose()

    def _bring_up_to_date(self) -> None:
        if self._revision() == REVISION:
            return
        from dcenode.node.store.migrations.upgrade import upgrade  # Alembic is slow to import

        upgrade(self._backend)

    def _revision(self) -> str | None:
        with self.read() as connection:
            if not sa.inspect(connection).has_table("alembic_version"):
                return None
            revision: str | None = connection.scalar(
                sa.text("SELECT version_num FROM alembic_version")
            )
            return revision


def open_database(folder: DataFolder, url: str | None = None) -> Database:
    """SQLite in the folder, or PostgreSQL. Refuses a folder that belongs to another database."""
    pairing.check_kind(folder, is_sqlite=url is None)
    if url is None:
        return Database(folder.database)
    database = Database(url)
    try:
        with database.read() as connection:
            is_sound = pairing.is_sound(connection, folder)
        if not is_sound:
            with database.write() as transaction:
                pairing.check(transaction.connection, folder, database.name)
    except InputError:
        database.close()
        raise
    return database


def pair(database: Database, folder: DataFolder) -> None:
    """The first node to run on a PostgreSQL database decides which folder is its own."""
    with database.write() as transaction:
        pairing.offer(transaction.connection)
    with database.write() as transaction:
        pairing.confirm(transaction.connection, folder, database.name)


def _postgresql(url: str) -> Backend:
    try:
        from dcenode.node.store.postgresql import Postgresql  # psycopg is an extra, and slow
    except ImportError as error:
        raise InputError("PostgreSQL needs psycopg: pip install 'dcenode[postgresql]'") from error
    return Postgresql(url)
