"""Makes one change to many jobs, a batch at a time, and records it for each."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from dcenode.node.store.backend import Bell
from dcenode.node.store.database import Database, Transaction
from dcenode.node.store.lookup import Choice, in_batches, job_lines
from dcenode.node.store.records import Record
from dcenode.node.store.schema import events, jobs

Ids = Sequence[int]
Details = dict[int, str | None]  # what the history says, for each job that was changed
Progress = Callable[[Sequence[Ids]], Iterable[Ids]]


@dataclass(frozen=True)
class Change:
    event: str
    apply: Callable[[Transaction, Ids], Details]  # passes over the jobs that it does not suit
    why_not: Callable[[Record], str]


@dataclass
class Outcome:
    changed: list[Record] = field(default_factory=list)
    skipped: list[Record] = field(default_factory=list)  # each with `why`


def change_jobs(
    database: Database,
    change: Change,
    ids: Ids,
    choice: Choice,
    actor: str | None,
    progress: Progress = iter,
) -> Outcome:
    """A job that has ceased to fit `choice` since `ids` were looked up is left alone."""
    outcome, pause_s = Outcome(), 0.0
    for batch in progress(in_batches(ids)):
        time.sleep(pause_s)  # the node must get its turn at writing
        with database.write() as transaction:
            started_s, connection = time.monotonic(), transaction.connection
            still = sa.select(jobs.c.id).where(jobs.c.id.in_(batch), choice.condition)
            fitting = list(connection.scalars(still))
            details = change.apply(transaction, fitting)
            _record_each(transaction, change.event, details, actor)
            for job in job_lines(connection, fitting):
                if job["id"] in details:
                    outcome.changed.append(job)
                else:
                    why = f"Job {job['id']} is {job['state']}: {change.why_not(job)}"
                    outcome.skipped.append(job | {"why": why})
        pause_s = time.monotonic() - started_s
    return outcome


def _record_each(transaction: Transaction, kind: str, details: Details, actor: str | None) -> None:
    """In one statement: one for each job would take most of a batch's time."""
    if details:
        alike = events.insert().values(at=transaction.now, kind=kind, actor=actor)
        rows = [{"job_id": job_id, "detail": detail} for job_id, detail in details.items()]
        transaction.connection.execute(alike, rows)
        transaction.bells.add(Bell.HISTORY)
