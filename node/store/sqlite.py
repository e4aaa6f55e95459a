"""The queue in one file, for the processes of one machine."""

import ctypes
import fcntl
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from dcenode.node.store.backend import Bell
from dcenode.node.store.folder import PRIVATE_FILE

_BUSY_TIMEOUT_S = 30
_IN_OPEN = 0x20


class Sqlite:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._folder = path.parent
        self._bells = {bell: path.with_name(f"{path.name}-bell-{bell}") for bell in Bell}
        _create(path)  # SQLite gives its journal files the mode of the database
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _BUSY_TIMEOUT_S, "isolation_level": None},
            max_overflow=-1,
            hide_parameters=True,  # they hold patient ids, and errors are logged
        )
        sa.event.listen(self.engine, "connect", self._configure)

    def now(self) -> datetime:
        return datetime.now(UTC)

    def begin_reading(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def begin_writing(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    @contextmanager
    def migrating(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection:
            try:
                # SQLite alters a table by dropping it, which rows that refer to it would forbid.
                connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
                self.begin_writing(connection)
                yield connection
            finally:
                connection.invalidate()  # no later transaction may run without foreign keys

    def commit(self, connection: sa.Connection, bells: Iterable[Bell]) -> None:
        connection.commit()
        for bell in bells:
            with suppress(OSError):  # nobody has listened yet
                os.close(os.open(self._bells[bell], os.O_RDONLY))

    def scrub(self) -> None:
        with self.engine.connect() as connection:  # waits for readers, as for writers
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def listen(self, bell: Bell) -> "_Openings":
        return _Openings(self._bells[bell])

    def _configure(self, connection: sqlite3.Connection, _record: object) -> None:
        if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            # Of two processes that change the mode at once, SQLite fails one without waiting.
            turn = os.open(self._folder, os.O_RDONLY)
            try:
                fcntl.flock(turn, fcntl.LOCK_EX)
                connection.execute("PRAGMA journal_mode=WAL")
            finally:
                os.close(turn)
        # FULL, because in WAL mode any less may lose the last commits to a power cut.
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute("PRAGMA secure_delete=ON")


class _Openings:
    """Hears an empty file being opened, which writes nothing to the disk."""

    def __init__(self, path: Path) -> None:
        _create(path)
        libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor: int = _checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        try:
            _checked(libc.inotify_add_watch(self._descriptor, bytes(path), _IN_OPEN))
        except OSError:
            self.close()
            raise

    def fileno(self) -> int:
        return self._descriptor

    def clear(self) -> None:
        os.read(self._descriptor, 4096)

    def close(self) -> None:
        os.close(self._descriptor)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"inotify: {os.strerror(ctypes.get_errno())}")
    return result


def _create(path: Path) -> None:
    if not path.exists():
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, PRIVATE_FILE))
