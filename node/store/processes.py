"""Which `serve` processes are alive, and which of them has each duty."""

import os
import socket
import uuid
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from dcenode.node.config.roles import Role
from dcenode.node.store.database import Database
from dcenode.node.store.schema import duties, processes

_FORGOTTEN_AFTER = timedelta(hours=1)
_ROUTES = "routes "  # begins a duty that each sending or working process has: to follow its routes


@dataclass(frozen=True)
class Process:
    roles: Iterable[Role] = tuple(Role)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    routes: str | None = None  # their digest


def is_alive(
    process_id: sa.ColumnElement[str], now: datetime | sa.BindParameter[datetime]
) -> sa.Exists:
    living = sa.exists().where(processes.c.id == process_id, processes.c.alive_until > now)
    return living.correlate_except(processes)


def show_life(database: Database, process: Process, duration: timedelta) -> None:
    with database.write() as transaction:
        connection, life = transaction.connection, {"alive_until": transaction.now + duration}
        if connection.execute(
            processes.update().where(processes.c.id == process.id), life
        ).rowcount:
            return
        row = {
            "id": process.id,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "roles": list(process.roles),
            "started_at": process.started_at,
        }
        connection.execute(processes.insert(), row | life)
        if process.routes:
            name = f"{_ROUTES}{process.routes} {process.id}"
            connection.execute(duties.insert().values(name=name, process=process.id))


def forget(database: Database, ids: Collection[str]) -> None:
    with database.write() as transaction:
        transaction.connection.execute(processes.delete().where(processes.c.id.in_(ids)))
        transaction.connection.execute(duties.delete().where(duties.c.process.in_(ids)))


def forget_dead(database: Database, has_ended: Callable[[str], bool]) -> None:
    """Those that are known to have ended, and those that have long been silent."""
    with database.read() as connection:
        rows = connection.execute(sa.select(processes.c.id, processes.c.alive_until)).all()
    long_ago = database.clock() - _FORGOTTEN_AFTER
    if dead := [one for one, alive_until in rows if alive_until < long_ago or has_ended(one)]:
        forget(database, dead)


def agree_on_routes(database: Database) -> bool:
    """Whether there is a worker, and all workers and deliverers, even silent ones, route alike."""
    query = (
        sa.select(duties.c.name, processes.c.roles)
        .join_from(duties, processes, duties.c.process == processes.c.id)
        .where(duties.c.name.startswith(_ROUTES))
    )
    with database.read() as connection:
        rows = connection.execute(query).all()
    digests = {name.split()[1] for name, _ in rows}
    return len(digests) == 1 and any(Role.WORK in roles for _, roles in rows)


_HOLDER = sa.select(duties.c.process).where(
    duties.c.name == sa.bindparam("duty"), is_alive(duties.c.process, sa.bindparam("now"))
)


def has_duty(database: Database, process_id: str, name: str) -> bool:
    """Takes the duty if no living process has it."""
    with database.read() as connection:
        if holder := connection.scalar(_HOLDER, {"duty": name, "now": database.clock()}):
            return bool(holder == process_id)
    with database.write() as transaction:
        connection = transaction.connection
        if holder := connection.scalar(_HOLDER, {"duty": name, "now": transaction.now}):
            return bool(holder == process_id)
        connection.execute(duties.delete().where(duties.c.name == name))
        connection.execute(duties.insert().values(name=name, process=process_id))
        return True
