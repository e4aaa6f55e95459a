"""Reads the audit trail, and follows the jobs that change."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from dcenode.node.store.database import Database
from dcenode.node.store.lookup import JOB_LINES, Choice, is_called
from dcenode.node.store.records import Record, records
from dcenode.node.store.schema import events, jobs

# A change bears the time when its transaction began, by the clock of its own host.
_OVERLAP = timedelta(seconds=60)


def trail(
    database: Database,
    choice: Choice,
    *,
    since: datetime | None,
    until: datetime | None,
    actor: str | None,
    kinds: tuple[str, ...],
    limit: int | None,
) -> list[Record]:
    """The newest events that fit, oldest first."""
    query = sa.select(*events.c["id", "at", "job_id", "kind", "actor", "detail"])
    if choice.is_lookup:
        query = query.where(events.c.job_id.in_(sa.select(jobs.c.id).where(choice.condition)))
    if since:
        query = query.where(events.c.at >= since)
    if until:
        query = query.where(events.c.at < until)
    if actor:
        query = query.where(is_called(events.c.actor, actor))
    if kinds:
        query = query.where(events.c.kind.in_(kinds))
    with database.read() as connection:
        return records(connection, query.order_by(events.c.id.desc()).limit(limit))[::-1]


def kinds_recorded(database: Database) -> set[str]:
    with database.read() as connection:
        return set(connection.scalars(sa.select(events.c.kind).distinct()))


class Follower:
    """Gives the jobs that may have changed since it was made or last asked."""

    def __init__(self, database: Database) -> None:
        self._database = database
        with database.read() as connection:
            self._move_on(connection)

    def changed(self) -> list[Record]:
        # A delivery changes what a job shows, but only adds to its history.
        with_news = sa.union(
            sa.select(events.c.job_id).where(events.c.id > self._last_event),
            sa.select(jobs.c.id).where(jobs.c.updated_at > self._asked_at - _OVERLAP),
        )
        query = JOB_LINES.where(jobs.c.id.in_(with_news))
        with self._database.read() as connection:
            self._move_on(connection)
            return records(connection, query.order_by(jobs.c.id))

    def _move_on(self, connection: sa.Connection) -> None:
        self._asked_at = self._database.clock()
        self._last_event = connection.scalar(sa.select(sa.func.max(events.c.id))) or 0
