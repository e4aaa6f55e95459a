"""Work for a job that is neither its assessment nor a delivery."""

import uuid
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from dcenode.node.store.database import Database
from dcenode.node.store.schema import State, errands, jobs


class Purpose(StrEnum):
    PULL = "pull"
    COMMITMENT = "commitment"
    SWEEP = "sweep"  # of the files whose rows a purge has deleted


def new_token() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Errand:
    """A row of the table. Nothing is to be done while it has no `due_at`."""

    job_id: int
    kind: str
    token: str = field(default_factory=new_token)
    request: dict[str, Any] = field(default_factory=dict)
    found: dict[str, int] = field(default_factory=dict)
    seen_at: datetime | None = None
    due_at: datetime | None = None
    tried_at: datetime | None = None
    tries: int = 0
    problem: str | None = None


def where(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool], limit: int | None = None
) -> list[Errand]:
    query = errands.select().where(*conditions).order_by(errands.c.due_at).limit(limit)
    return [Errand(**row._asdict()) for row in connection.execute(query)]


def of_job(connection: sa.Connection, job_id: int, purpose: Purpose) -> Errand | None:
    return next(iter(where(connection, *_key(job_id, purpose))), None)


def with_token(connection: sa.Connection, token: str, purpose: Purpose) -> Errand | None:
    return next(iter(where(connection, errands.c.token == token, errands.c.kind == purpose)), None)


def put(connection: sa.Connection, errand: Errand) -> None:
    """In place of the job's earlier errand of that kind."""
    drop(connection, errand.job_id, errand.kind)
    connection.execute(errands.insert(), vars(errand))


def drop(connection: sa.Connection, job_id: int, kind: str) -> None:
    connection.execute(errands.delete().where(*_key(job_id, kind)))


def postponed(database: Database, purpose: Purpose) -> set[int]:
    """The jobs whose next try is still to come."""
    later = (errands.c.kind == purpose) & (errands.c.due_at > database.clock())
    with database.read() as connection:
        return set(connection.scalars(sa.select(errands.c.job_id).where(later)))


def pending(connection: sa.Connection, job_id: int) -> list[dict[str, Any]]:
    """For an operator, as JSON can hold it."""
    is_waiting = sa.exists().where(jobs.c.id == job_id, jobs.c.state == State.WAITING)
    is_wanted = (errands.c.kind != Purpose.PULL) | is_waiting
    return [
        {
            "kind": errand.kind,
            "tries": errand.tries,
            "problem": errand.problem,
            "next_try_at": errand.due_at.isoformat(timespec="seconds"),
        }
        for errand in where(connection, errands.c.job_id == job_id, is_wanted)
        if errand.due_at
    ]


def _key(job_id: int, kind: str) -> tuple[sa.ColumnElement[bool], ...]:
    return errands.c.job_id == job_id, errands.c.kind == kind
