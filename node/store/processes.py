"""Which `serve` processes are alive, and which of them has each duty."""

import os
import socket
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from dcenode.node.config.roles import Role
from dcenode.node.store.database import Database
from dcenode.node.store.schema import duties, processes


@dataclass(frozen=True)
class Process:
    roles: Iterable[Role] = tuple(Role)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))


def is_alive(process_id: sa.ColumnElement[str], now: datetime) -> sa.Exists:
    return sa.exists().where(processes.c.id == process_id, processes.c.alive_until > now)


def show_life(database: Database, process: Process, duration: timedelta) -> None:
    with database.write() as transaction:
        transaction.connection.execute(processes.delete().where(processes.c.id == process.id))
        transaction.connection.execute(
            processes.insert().values(
                id=process.id,
                host=socket.gethostname(),
                pid=os.getpid(),
                roles=list(process.roles),
                started_at=process.started_at,
                alive_until=transaction.now + duration,
            )
        )


def forget_all(database: Database) -> None:
    with database.write() as transaction:
        transaction.connection.execute(processes.delete())


def has_duty(database: Database, process_id: str, name: str) -> bool:
    """Takes the duty if no living process has it."""

    def holder(connection: sa.Connection, now: datetime) -> str | None:
        query = sa.select(duties.c.process).where(duties.c.name == name)
        return connection.execute(query.where(is_alive(duties.c.process, now))).scalar()

    with database.read() as connection:
        if present := holder(connection, database.clock()):
            return present == process_id
    with database.write() as transaction:
        connection = transaction.connection
        if present := holder(connection, transaction.now):
            return present == process_id
        connection.execute(duties.delete().where(duties.c.name == name))
        connection.execute(duties.insert().values(name=name, process=process_id))
        return True
