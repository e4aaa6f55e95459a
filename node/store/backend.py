"""What the queue needs of a database, which SQLite and PostgreSQL each give in their own way."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import datetime
from enum import StrEnum
from typing import Protocol

import sqlalchemy as sa


class Bell(StrEnum):
    """Rung by a commit, in every process. A ring can be lost, so listeners also poll, slowly."""

    ANY = "any"
    HISTORY = "history"  # an event or a delivery was added, which receiving an object seldom does


class Ear(Protocol):
    def fileno(self) -> int:
        """Readable when the bell has rung."""

    def clear(self) -> None: ...

    def close(self) -> None: ...


class Backend(Protocol):
    name: str
    engine: sa.Engine

    def now(self) -> datetime: ...

    def begin_reading(self, connection: sa.Connection) -> None: ...

    def begin_writing(self, connection: sa.Connection) -> None: ...

    def migrating(self) -> AbstractContextManager[sa.Connection]:
        """A writer that may alter tables, and take its time."""

    def commit(self, connection: sa.Connection, bells: Iterable[Bell]) -> None: ...

    def scrub(self) -> None:
        """Removes the traces of deleted rows, as far as it can."""

    def listen(self, bell: Bell) -> Ear: ...
