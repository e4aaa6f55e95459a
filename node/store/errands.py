"""Work for a job that is neither its assessment nor a delivery."""

import uuid
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from dcenode.node.store.schema import errands


class Purpose(StrEnum):
    PULL = "pull"
    COMMITMENT = "commitment"
    SWEEP = "sweep"  # of the files whose rows a purge has deleted


@dataclass(frozen=True)
class Errand:
    """A row of the table. Nothing is to be done while it has no `due_at`."""

    job_id: int
    kind: str
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    request: dict[str, Any] = field(default_factory=dict)
    found: dict[str, int] = field(default_factory=dict)
    seen_at: datetime | None = None
    due_at: datetime | None = None
    tried_at: datetime | None = None
    tries: int = 0
    problem: str | None = None


def where(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Errand]:
    query = errands.select().where(*conditions).order_by(errands.c.due_at)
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


def pending(connection: sa.Connection, job_id: int) -> list[dict[str, Any]]:
    """For an operator, as JSON can hold it."""
    return [
        {
            "kind": errand.kind,
            "tries": errand.tries,
            "problem": errand.problem,
            "next_try_at": errand.due_at.isoformat(timespec="seconds"),
        }
        for errand in where(connection, errands.c.job_id == job_id)
        if errand.due_at
    ]


def _key(job_id: int, kind: str) -> tuple[sa.ColumnElement[bool], ...]:
    return errands.c.job_id == job_id, errands.c.kind == kind
