"""Hands each due job to one worker, and takes it back. A late worker can change nothing."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from dcenode.node.config.roles import Role
from dcenode.node.store.database import Database, Transaction
from dcenode.node.store.pauses import is_paused
from dcenode.node.store.processes import is_alive
from dcenode.node.store.related import is_job_or_related
from dcenode.node.store.schema import State, events, feeds, jobs

# A PACS may keep one association open all day. It has left a study that it sends nothing to.
FEED_LAPSES_AFTER = timedelta(minutes=10)
_PAUSE_AFTER_FAILURE = timedelta(seconds=1)
_SUPERVISORS_TURN = timedelta(minutes=1)  # to end an overdue worker, before others step in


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
_UNLEASED = dict.fromkeys(("lease", "leased_until", "leased_by"))
_NOW = sa.bindparam("now", type_=jobs.c.due_at.type)
# A dead receiver's feed never lapses: it stands for files that are not yet in the index.
_IS_FED = (
    sa.exists()
    .where(is_job_or_related(feeds.c.job_id, jobs.c.id))
    .where(
        (feeds.c.last_object_at > sa.bindparam("lapsed_before")) | ~is_alive(feeds.c.process, _NOW)
    )
    .correlate(jobs)
)
_NEXT_DUE = (
    sa.select(jobs.c.id)
    .where(jobs.c.due_at <= _NOW, jobs.c.lease.is_(None), ~is_paused(Role.WORK), ~_IS_FED)
    .order_by(jobs.c.due_at)
    .limit(1)
)
_NEXT_DUE_AT = sa.select(sa.func.min(jobs.c.due_at)).where(jobs.c.due_at > _NOW)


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


def next_due_at(database: Database, after: datetime) -> datetime | None:
    with database.read() as connection:
        due_at: datetime | None = connection.scalar(_NEXT_DUE_AT, {"now": after})
        return due_at


@contextmanager
def holding(database: Database, lease: Lease) -> Iterator[Transaction]:
    with database.write() as transaction:
        token = transaction.connection.scalar(
            sa.select(jobs.c.lease).where(jobs.c.id == lease.job_id)
        )
        if token != lease.token:
            raise LeaseLostError
        yield transaction


def start(database: Database, lease: Lease) -> bool:
    """Marks the job as running, or gives it back if a sender has returned since the claim."""
    with holding(database, lease) as transaction:
        disturbed = sa.select(jobs.c.due_at.is_not(None) | _IS_FED).where(jobs.c.id == lease.job_id)
        if transaction.connection.scalar(disturbed, _times(transaction.now)):
            _update(transaction, lease, due_at=transaction.now, **_UNLEASED)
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
    _update(transaction, lease, **values, **_UNLEASED)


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


def held(database: Database, process_id: str = "", ended_by: datetime | None = None) -> list[Lease]:
    """A process's leases, or those of them that have run out by the given time."""
    has_ended = jobs.c.leased_until <= ended_by if ended_by else sa.true()
    return _leases(database, (jobs.c.leased_by == process_id) & has_ended)


def abandoned(database: Database) -> list[Lease]:
    """Those that no supervisor will take back."""
    now = database.clock()
    is_overdue = jobs.c.leased_until < now - _SUPERVISORS_TURN
    return _leases(database, ~is_alive(jobs.c.leased_by, now) | is_overdue)


def give_back(database: Database, process_id: str, reason: str = "The node was stopped.") -> None:
    """For what is no fault of the study, and so costs it no try."""
    for lease in held(database, process_id):
        with suppress(LeaseLostError), holding(database, lease) as transaction:
            due = {"state": State.WAITING, "reason": reason, "due_at": transaction.now}
            _update(transaction, lease, **due, **_UNLEASED)
            transaction.record(lease.job_id, "interrupted", reason)


def resume(database: Database, *, was_heard: bool = False) -> None:
    """At start-up: the settings may have changed, so every waiting job gets a new look."""
    with database.write() as transaction:
        connection, now = transaction.connection, transaction.now
        waiting = jobs.update().where(jobs.c.state == State.WAITING)
        connection.execute(waiting.where(jobs.c.lease.is_(None)).values(due_at=now))
        if not was_heard:  # silence while nobody listened does not show that a dynamic is whole
            with_images = waiting.where(jobs.c.images_quiet_since.is_not(None))
            connection.execute(with_images.values(images_quiet_since=now))


def _leases(database: Database, which: sa.ColumnElement[bool]) -> list[Lease]:
    # Unlike IS NOT NULL, this makes SQLite use the index.
    is_leased = jobs.c.leased_until > datetime.min.replace(tzinfo=UTC)
    with database.read() as connection:
        rows = connection.execute(sa.select(*_LEASE_COLUMNS).where(is_leased, which))
        return [Lease(*row) for row in rows]


def _update(transaction: Transaction, held_lease: Lease, /, **values: object) -> None:
    update = jobs.update().where(jobs.c.id == held_lease.job_id)
    transaction.connection.execute(update.values(updated_at=transaction.now, **values))
