"""What an operator may do to jobs."""

from collections import defaultdict
from functools import partial

import sqlalchemy as sa

from dcenode.node.store import outbox
from dcenode.node.store.bulk import Change, Details, Ids
from dcenode.node.store.database import Transaction
from dcenode.node.store.lookup import IS_NEWEST_RESULT, IS_WITHOUT_ITS_IMAGES
from dcenode.node.store.records import Record
from dcenode.node.store.results import REPROCESS
from dcenode.node.store.schema import (
    DeliveryState,
    State,
    deliveries,
    instances,
    jobs,
    outputs,
    results,
)

RESEND = "resend"  # a kind of event

# Marks the deliveries that `retry` brings back: those of a job's latest `cancel`.
_WITH_ITS_JOB = "the job was cancelled"
_IS_RESTORABLE = (deliveries.c.state == DeliveryState.CANCELLED) & (
    deliveries.c.problem == _WITH_ITS_JOB
)
_HAS_OBJECTS = jobs.c.purged_at.is_(None) | sa.exists().where(instances.c.job_id == jobs.c.id)
_PURGED = "its images were purged; send the study again"


def _retry(transaction: Transaction, ids: Ids) -> Details:
    """Makes whatever the job still has to do due now, with a fresh count of tries."""
    its = deliveries.c.job_id
    cancelled = sa.select(jobs.c.id).where(jobs.c.id.in_(ids), jobs.c.state == State.CANCELLED)
    has_file = sa.exists().where(
        outputs.c.id == deliveries.c.output_id, outputs.c.purged_at.is_(None)
    )
    _owe(transaction, its.in_(cancelled) & _IS_RESTORABLE & has_file)
    hastened = transaction.connection.scalars(
        deliveries.update()
        .where(its.in_(ids), outbox.IS_PENDING)
        .values(due_at=transaction.now)
        .returning(its)
    ).all()
    unfinished = jobs.c.state.in_([State.WAITING, State.FAILED, State.EXPIRED, State.CANCELLED])
    reopened = _reopen(transaction, ids, unfinished & _HAS_OBJECTS, "A retry was asked for.")
    return dict.fromkeys([*reopened, *hastened])


def _reprocess(purged_too: bool, transaction: Transaction, ids: Ids) -> Details:
    """Asks for a new revision of a result whose inputs have not changed, as with a new model."""
    reported = sa.exists().where(results.c.job_id == jobs.c.id)
    asked = _update(
        transaction,
        ids,
        reported if purged_too else reported & ~IS_WITHOUT_ITS_IMAGES,
        due_at=transaction.now,
    )
    _reopen(transaction, asked, jobs.c.lease.is_(None), "A new revision was asked for.")
    return dict.fromkeys(asked)


def _cancel(transaction: Transaction, ids: Ids) -> Details:
    """Without its lease, a worker that has the job can store nothing."""
    is_owing = sa.exists().where(deliveries.c.job_id == jobs.c.id, outbox.IS_PENDING)
    cancelled = _update(
        transaction,
        ids,
        jobs.c.state.in_([State.WAITING, State.RUNNING, State.FAILED]) | is_owing,
        state=State.CANCELLED,
        reason="An operator cancelled it; `dcenode queue retry` undoes that.",
        **dict.fromkeys(("due_at", "lease", "leased_until", "leased_by")),
    )
    theirs = deliveries.update().where(deliveries.c.job_id.in_(cancelled))
    transaction.connection.execute(theirs.where(_IS_RESTORABLE).values(problem=None))
    transaction.connection.execute(
        theirs.where(outbox.IS_PENDING).values(
            state=DeliveryState.CANCELLED, due_at=None, problem=_WITH_ITS_JOB
        )
    )
    return dict.fromkeys(cancelled)


def _resend(
    routes: outbox.Routes | None, only: str | None, transaction: Transaction, ids: Ids
) -> Details:
    connection = transaction.connection
    newest = (
        sa.select(results.c.job_id, results.c.revision, outputs.c.id, outputs.c.kind)
        .select_from(outputs.join(results).join(jobs))
        .where(jobs.c.id.in_(ids), jobs.c.state != State.CANCELLED)
        .where(IS_NEWEST_RESULT, outputs.c.purged_at.is_(None))
        .order_by(outputs.c.id)
    )
    earlier: dict[int, dict[str, int]] = defaultdict(dict)
    for row in connection.execute(sa.select(deliveries).where(deliveries.c.job_id.in_(ids))):
        earlier[row.output_id][row.destination] = row.id
    again, sent_to = [], defaultdict[tuple[int, int], set[str]](set)
    for job_id, revision, output_id, kind in connection.execute(newest).all():
        before = earlier[output_id]
        takers = before if routes is None else outbox.takers(routes, kind)
        if takers := [name for name in takers if only in (None, name)]:
            again += [before[name] for name in takers if name in before]
            if new := [name for name in takers if name not in before]:
                outbox.add(transaction, job_id, output_id, new)
            sent_to[job_id, revision].update(takers)
    _owe(transaction, deliveries.c.id.in_(again))
    return {
        job_id: f"Revision {revision}, to {', '.join(sorted(names))}"
        for (job_id, revision), names in sent_to.items()
    }


def _owe(transaction: Transaction, which: sa.ColumnElement[bool]) -> None:
    anew = {"state": DeliveryState.PENDING, "failures": 0, "problem": None}
    transaction.connection.execute(
        deliveries.update().where(which).values(due_at=transaction.now, **anew)
    )


def _reopen(transaction: Transaction, ids: Ids, which: sa.ColumnElement[bool], why: str) -> Ids:
    due = {"state": State.WAITING, "reason": why, "failures": 0, "due_at": transaction.now}
    return _update(transaction, ids, which, **due)


def _update(
    transaction: Transaction, ids: Ids, which: sa.ColumnElement[bool], **values: object
) -> Ids:
    update = jobs.update().where(jobs.c.id.in_(ids), which).returning(jobs.c.id)
    return transaction.connection.scalars(update.values(updated_at=transaction.now, **values)).all()


def _why_no_resend(job: Record) -> str:
    if job["state"] == State.CANCELLED:
        return "use `dcenode queue retry` first"
    if job["purged_at"] and not job["instances"]:
        return "it has been erased, or never had a result"
    return "it has no stored object that a destination takes; --config names the destinations"


def _why_no_retry(job: Record) -> str:
    return (
        _PURGED if job["purged_at"] and job["state"] != State.DONE else "there is nothing to retry"
    )


def _why_no_reprocess(job: Record) -> str:
    if job["purged_at"]:
        return "its images were purged"
    return "it has no result yet; use `dcenode queue retry`"


RETRY = Change("retried", _retry, _why_no_retry)
CANCEL = Change(State.CANCELLED, _cancel, lambda _: "there is nothing to cancel")


def resend(routes: outbox.Routes | None, only: str | None) -> Change:
    """The newest revision, as it was made. Without `routes`, it goes where it went before."""
    return Change(RESEND, partial(_resend, routes, only), _why_no_resend)


def reprocess(*, purged_too: bool) -> Change:
    """A purged job then waits for its images to be sent again, or pulled."""
    return Change(REPROCESS, partial(_reprocess, purged_too), _why_no_reprocess)
