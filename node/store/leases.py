"""Hands each due job to one worker, and takes it back. A late worker can change nothing."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from dcenode.node.store.database import Database, Transaction
from dcenode.node.store.related import is_job_or_related
from dcenode.node.store.schema import State, events, feeds, jobs

# A PACS may keep one association open all day. It has left a study that it sends nothing to.
FEED_LAPSES_AFTER = timedelta(minutes=10)
_PAUSE_AFTER_FAILURE = timedelta(seconds=1)


class LeaseLostError(Exception):
    """The job was taken back from this worker."""


@dataclass(frozen=True)
class Lease:
    job_id: int
    token: str
    study_uid: str
    last_arrival_at: datetime
    images_quiet_since: datetime | None


_LEASE_COLUMNS = (
    jobs.c.id,
    jobs.c.lease,
    jobs.c.study_uid,
    jobs.c.last_arrival_at,
    jobs.c.images_quiet_since,
)
_IS_FED = (
    sa.exists()
    .where(is_job_or_related(feeds.c.job_id, jobs.c.id))
    .where(feeds.c.last_object_at > sa.bindparam("lapsed_before"))
    .correlate(jobs)
)
_NEXT_DUE = (
    sa.select(jobs.c.id)
    .where(jobs.c.due_at <= sa.bindparam("now"), jobs.c.lease.is_(None), ~_IS_FED)
    .order_by(jobs.c.due_at)
    .limit(1)
    .with_for_update(skip_locked=True)
)


def _times(now: datetime) -> dict[str, datetime]:
    return {"now": now, "lapsed_before": now - FEED_LAPSES_AFTER}


def claim(database: Database, duration: timedelta, process_id: str = "") -> Lease | None:
    """The job that has been due longest, of those that no association is feeding."""
    with database.read() as connection:  # an idle worker should not take the write lock
        if connection.scalar(_NEXT_DUE, _times(database.clock())) is None:
            return None
    with database.write() as transaction:
        job_id = transaction.connection.scalar(_NEXT_DUE, _times(transaction.now))
        row = transaction.connection.execute(
            jobs.update()
            .where(jobs.c.id == job_id)
            .values(lease=uuid.uuid4().hex, leased_until=transaction.now + duration, due_at=None)
            .values(leased_by=process_id)
            .returning(*_LEASE_COLUMNS)
        ).first()
        return Lease(*row) if row else None


@contextmanager
def holding(database: Database, lease: Lease) -> Iterator[Transaction]:
    with database.write() as transaction:
        token = transaction.connection.scalar(
            sa.select(jobs.c.lease).where(jobs.c.id == lease.job_id).with_for_update()
        )
        if token != lease.token:
            raise LeaseLostError
        yield transaction


def start(database: Database, lease: Lease) -> bool:
    """Marks the job as running, or gives it back if a sender has returned since the claim."""
    with holding(database, lease) as transaction:
        disturbed = sa.select(jobs.c.due_at.is_not(None) | _IS_FED).where(jobs.c.id == lease.job_id)
        if transaction.connection.scalar(disturbed, _times(transaction.now)):
            _update(transaction, lease, lease=None, leased_until=None, due_at=transaction.now)
            return False
        _update(transaction, lease, state=State.RUNNING, reason=None)
        transaction.record(lease.job_id, State.RUNNING)
        return True


def release(
    transaction: Transaction,
    lease: Lease,
    state: State,
    reason: str | None = None,
    due_at: datetime | None = None,
    failures: int = 0,
) -> None:
    """Ends the lease. Objects that arrived during it keep the job waiting and due."""
    connection = transaction.connection
    last_event = connection.execute(
        sa.select(events.c.kind, events.c.detail)
        .where(events.c.job_id == lease.job_id)
        .order_by(events.c.id.desc())
        .limit(1)
    ).first()
    if last_event != (state, reason):
        transaction.record(lease.job_id, state, reason)
    if news_due_at := connection.scalar(sa.select(jobs.c.due_at).where(jobs.c.id == lease.job_id)):
        state, reason, due_at = State.WAITING, "More objects have arrived.", news_due_at
    values = {"state": state, "reason": reason, "due_at": due_at, "failures": failures}
    _update(transaction, lease, lease=None, leased_until=None, **values)


def fail(database: Database, lease: Lease, cause: str, tries: int) -> State:
    """Counts a failed try, and sets the job aside after the last."""
    with holding(database, lease) as transaction:
        count = sa.select(jobs.c.failures + 1).where(jobs.c.id == lease.job_id)
        failures = transaction.connection.execute(count).scalar_one()
        is_last = failures >= tries
        state = State.FAILED if is_last else State.WAITING
        due_at = None if is_last else transaction.now + failures * _PAUSE_AFTER_FAILURE
        reason = f"Try {failures} of {tries} failed: {cause}"
        release(transaction, lease, state, reason, due_at, failures)
        return state


def held(database: Database, ended_by: datetime | None = None) -> list[Lease]:
    """All leases, or those that have run out by the given time."""
    until = jobs.c.leased_until
    query = sa.select(*_LEASE_COLUMNS).where(until <= ended_by if ended_by else until.is_not(None))
    with database.read() as connection:
        return [Lease(*row) for row in connection.execute(query)]


def take_back_all(database: Database) -> None:
    """For when the node itself stopped, which is no fault of the study and costs it no try."""
    for lease in held(database):
        with holding(database, lease) as transaction:
            _update(transaction, lease, state=State.WAITING, lease=None, leased_until=None)
            _update(transaction, lease, reason="The node was stopped.", due_at=transaction.now)
            transaction.record(lease.job_id, "interrupted")


def resume(database: Database) -> None:
    """At start-up: the settings may have changed, so every waiting job gets a new look."""
    take_back_all(database)
    with database.write() as transaction:
        connection, now = transaction.connection, transaction.now
        waiting = jobs.update().where(jobs.c.state == State.WAITING)
        connection.execute(waiting.values(due_at=now))
        # Silence while nobody listened does not show that a dynamic is whole.
        with_images = waiting.where(jobs.c.images_quiet_since.is_not(None))
        connection.execute(with_images.values(images_quiet_since=now))


def _update(transaction: Transaction, held_lease: Lease, /, **values: object) -> None:
    update = jobs.update().where(jobs.c.id == held_lease.job_id)
    transaction.connection.execute(update.values(updated_at=transaction.now, **values))
