"""The pulls that are due, and what came of them."""

from dataclasses import replace
from datetime import datetime

import sqlalchemy as sa

from dcenode.node.store import errands, schema
from dcenode.node.store.database import Database
from dcenode.node.store.errands import Errand, Purpose
from dcenode.node.store.related import is_job_or_related
from dcenode.node.store.schema import State, feeds, instances, jobs

PULLED = "pulled"  # a kind of event


def next_due(database: Database, quiet_since: datetime) -> Errand | None:
    """Not while a sender is at work on the study, nor before a worker has seen what it sent."""
    job_id = schema.errands.c.job_id
    is_seen = sa.exists().where(
        jobs.c.id == job_id,
        jobs.c.state == State.WAITING,
        jobs.c.last_arrival_at <= schema.errands.c.seen_at,
    )
    is_fed = sa.exists().where(
        is_job_or_related(feeds.c.job_id, job_id), feeds.c.last_object_at > quiet_since
    )
    is_due = (schema.errands.c.kind == Purpose.PULL) & (schema.errands.c.due_at <= database.clock())
    with database.read() as connection:
        return next(iter(errands.where(connection, is_due, is_seen, ~is_fed, limit=1)), None)


def holdings(database: Database, study_uids: set[str]) -> tuple[set[str], bool]:
    """The instances of those studies in the index, and whether more may be on their way to it."""
    studies = sa.select(jobs.c.id).where(jobs.c.study_uid.in_(study_uids))
    with database.read() as connection:
        uids = connection.scalars(sa.select(instances.c.uid).where(instances.c.job_id.in_(studies)))
        held = set(uids)
        is_fed = connection.scalar(sa.select(sa.exists().where(feeds.c.job_id.in_(studies))))
        return held, bool(is_fed)


def is_awaited(database: Database, errand: Errand) -> bool:
    """Whether the job has been neither cancelled nor given another errand."""
    state = sa.select(jobs.c.state).where(jobs.c.id == errand.job_id)
    with database.read() as connection:
        is_current = errands.with_token(connection, errand.token, Purpose.PULL) is not None
        return is_current and connection.scalar(state) != State.CANCELLED


def note_found(database: Database, errand: Errand, found: dict[str, int]) -> None:
    """Before the first image comes, so that no crash leaves half a study looking whole."""
    with database.write() as transaction:
        if current := errands.of_job(transaction.connection, errand.job_id, Purpose.PULL):
            errands.put(transaction.connection, replace(current, found=found, tried_at=None))


def conclude(database: Database, errand: Errand, problem: str | None, fetched: str | None) -> None:
    """Makes the job due for a look, at which the worker orders another try if it needs one."""
    with database.write() as transaction:
        connection, now = transaction.connection, transaction.now
        if fetched:
            transaction.record(errand.job_id, PULLED, fetched)
        if current := errands.with_token(connection, errand.token, Purpose.PULL):
            tried = replace(current, due_at=None, tried_at=now, tries=current.tries + 1)
            errands.put(connection, replace(tried, problem=problem))
        waiting = is_job_or_related(jobs.c.id, errand.job_id) & (jobs.c.state == State.WAITING)
        connection.execute(jobs.update().where(waiting).values(due_at=now))
