"""The queue on a server, for several hosts. Like SQLite, it has one writer at a time."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.abc import Buffer
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import StrDumperUnknown

from dcenode.models.errors import InputError
from dcenode.node.store.backend import Bell

WRITE_LOCK = 0x64_63_65_6E_6F_64_65  # "dcenode"
# The server ends a writer that is silent for this long, so a frozen host frees the lock.
SILENT_WRITER_S = 10.0
_WAIT_FOR_LOCK_S = 30
_MIGRATION_S = 600

# The URL can override these. With them, a vanished server is noticed in about 20 s.
_CONNECTION = {
    "application_name": "dcenode",
    "connect_timeout": 10,
    "keepalives_idle": 5,
    "keepalives_interval": 5,
    "tcp_user_timeout": 20_000,
}
_SESSION = """
SET client_encoding = 'UTF8';
SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 5; SET tcp_user_timeout = 20000;
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'
"""


class Postgresql:
    def __init__(self, url: str) -> None:
        self._parameters: dict[str, Any] = _CONNECTION | _parse(url)
        self.name = _name(self._parameters)
        self._ahead_of_monotonic_s = time.time() - time.monotonic()
        self.engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            max_overflow=-1,
            pool_pre_ping=True,  # the server may have restarted
            hide_parameters=True,  # they hold patient ids, and errors are logged
            use_native_hstore=False,
        )

    def now(self) -> datetime:
        """The server's time, as of the last transaction. The host's own clock plays no part."""
        return datetime.fromtimestamp(time.monotonic() + self._ahead_of_monotonic_s, UTC)

    def begin_reading(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        self._set_clock(connection)

    def begin_writing(self, connection: sa.Connection) -> None:
        self._lock(connection, _WAIT_FOR_LOCK_S, SILENT_WRITER_S)

    @contextmanager
    def migrating(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection:
            self._lock(connection, _MIGRATION_S, _MIGRATION_S)
            yield connection

    def commit(self, connection: sa.Connection, bells: Iterable[Bell]) -> None:
        connection.exec_driver_sql("; ".join(f"NOTIFY dcenode_{bell}" for bell in bells))
        connection.commit()

    def scrub(self) -> None:
        """Dead rows and the log are the server's to clean."""

    def listen(self, bell: Bell) -> "_Notifications":
        with _as_store_error():
            return _Notifications(self._connect(), bell)

    def _connect(self) -> psycopg.Connection[Any]:
        # Transactions are begun by hand, as on SQLite.
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._parameters)
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            connection.close()
            raise InputError(f"The database {self.name} is in {encoding}: create it with -E UTF8")
        connection.adapters.register_dumper(str, _WithoutNul)
        connection.execute(_SESSION)
        return connection

    def _lock(self, connection: sa.Connection, wait_s: float, silence_s: float) -> None:
        # READ COMMITTED, because a snapshot would date from before the wait for the lock.
        connection.exec_driver_sql(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{wait_s}s'; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{silence_s}s'; "
            f"SELECT pg_advisory_xact_lock({WRITE_LOCK})"
        )
        self._set_clock(connection)

    def _set_clock(self, connection: sa.Connection) -> None:
        answer = connection.exec_driver_sql("SELECT date_part('epoch', clock_timestamp())")
        self._ahead_of_monotonic_s = answer.scalar_one() - time.monotonic()


class _Notifications:
    def __init__(self, connection: psycopg.Connection[Any], bell: Bell) -> None:
        self._connection = connection
        connection.execute(f"LISTEN dcenode_{bell}")

    def fileno(self) -> int:
        with _as_store_error():
            return self._connection.fileno()

    def clear(self) -> None:
        with _as_store_error():
            list(self._connection.notifies(timeout=0))

    def close(self) -> None:
        self._connection.close()


class _WithoutNul(StrDumperUnknown):
    """A header's text can hold a NUL, which SQLite stores and PostgreSQL refuses."""

    def dump(self, obj: str) -> Buffer | None:
        return super().dump(obj.replace("\0", "\N{REPLACEMENT CHARACTER}"))


@contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise sa.exc.OperationalError(None, None, error) from error


def _parse(url: str) -> dict[str, Any]:
    """A misread URL would put part of the password where messages quote it."""
    problem = InputError(
        "The database URL is not postgresql://USER[:PASSWORD]@HOST[:PORT]/NAME, "
        "with @ / % in a password written as %40 %2F %25"
    )
    try:
        parameters = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise problem from None
    place = f"{parameters.get('host')}{parameters.get('dbname')}"
    if "@" in place or not re.fullmatch(r"[\d,]*", str(parameters.get("port", ""))):
        raise problem
    return parameters


def _name(parameters: dict[str, Any]) -> str:
    user, host, port, name = (parameters.get(key, "") for key in ("user", "host", "port", "dbname"))
    return f"postgresql://{user and f'{user}@'}{host}{port and f':{port}'}/{name}"
