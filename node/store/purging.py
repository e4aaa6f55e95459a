"""Deletes a finished study's objects, and keeps its history."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import sqlalchemy as sa

from dcenode.models.errors import InputError
from dcenode.node.store import errands, schema
from dcenode.node.store.database import Database, Transaction
from dcenode.node.store.errands import Errand, Purpose
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.related import is_job_or_related, related_jobs
from dcenode.node.store.remains import Plan, note_remains, plan_purge
from dcenode.node.store.schema import (
    IS_OTHER,
    IS_UNPURGED,
    DeliveryState,
    State,
    deliveries,
    feeds,
    instances,
    jobs,
    outputs,
    results,
)
from dcenode.node.store.sweeping import sweep

PURGED, ERASED = "purged", "erased"  # kinds of event

# Not a failed job: someone awaits its answer, and a retry needs its images.
_FINISHED = (State.DONE, State.MOVED, State.EXPIRED, State.CANCELLED)


@dataclass(frozen=True)
class Purged:
    objects: int
    size_bytes: int


def _is_active(job: sa.FromClause) -> sa.ColumnElement[bool]:
    is_fed = sa.exists().where(feeds.c.job_id == job.c.id).correlate_except(feeds)
    return job.c.lease.is_not(None) | job.c.due_at.is_not(None) | is_fed


_other = jobs.alias("other")
_RELATED = sa.select(sa.func.min(_other.c.id)).where(
    _other.c.id.in_(related_jobs(jobs.c.id)), _other.c.id != jobs.c.id
)
_UNFINISHED_RELATIVE = _RELATED.where(
    _other.c.state.not_in(_FINISHED) | _is_active(_other)
).scalar_subquery()
_REPORTED_RELATIVE = _RELATED.where(
    sa.exists().where(results.c.job_id == _other.c.id)
).scalar_subquery()
_OWN_DELIVERY = sa.exists().where(deliveries.c.job_id == jobs.c.id)
_IS_UNDELIVERED = _OWN_DELIVERY.where(deliveries.c.state == DeliveryState.PENDING)


def purgeable(database: Database, finished_before: datetime) -> list[int]:
    """The jobs that nothing has happened to since that time, and that may hold something."""
    changed = sa.select(jobs.c.id).where(
        IS_UNPURGED, jobs.c.state.in_(_FINISHED), jobs.c.updated_at < finished_before
    )
    # An object that is no image or ROI, such as a report routed back, leaves its job as it is.
    added_to = sa.select(instances.c.job_id).where(
        IS_OTHER, instances.c.received_at < finished_before
    )
    candidates = sa.union(changed.correlate(None), added_to).subquery()
    query = sa.select(candidates.c.id).where(_is_ripe(candidates.c.id, finished_before))
    with database.read() as connection:
        return sorted(connection.scalars(query))


def is_purgeable(connection: sa.Connection, job_id: int, finished_before: datetime) -> bool:
    return bool(connection.scalar(sa.select(_is_ripe(job_id, finished_before))))


def purge_job(
    database: Database, folder: DataFolder, job_id: int, actor: str, *, everything: bool = False
) -> Purged:
    """`everything` also takes the ROI objects, reports and findings: the job starts afresh."""
    with database.write() as transaction:
        if cause := why_not(transaction.connection, job_id, everything=everything):
            raise InputError(f"Job {job_id} cannot be purged: {cause}")
        plan = plan_purge(transaction.connection, job_id, everything=everything)
        purged = delete_rows(transaction, folder, job_id, plan, actor, everything=everything)
    sweep(database, folder, job_id)
    if everything:
        database.scrub()
    return purged


def delete_rows(
    transaction: Transaction,
    folder: DataFolder,
    job_id: int,
    plan: Plan,
    actor: str | None = None,
    *,
    everything: bool = False,
) -> Purged:
    """The files go with the next `sweep`, which is owed from this transaction on."""
    connection, now = transaction.connection, transaction.now
    sizes = [row.size_bytes for row in plan.objects]
    sizes += [file_bytes(folder.root / row.file) for row in plan.outputs]
    purged = Purged(len(sizes), sum(sizes))
    if plan.objects:
        one = instances.delete().where(instances.c.id == sa.bindparam("instance"))
        connection.execute(one, [{"instance": row.id} for row in plan.objects])
    if everything:
        own_results = sa.select(results.c.id).where(results.c.job_id == job_id)
        connection.execute(deliveries.delete().where(deliveries.c.job_id == job_id))
        connection.execute(outputs.delete().where(outputs.c.result_id.in_(own_results)))
        connection.execute(results.delete().where(results.c.job_id == job_id))
        anonymous = jobs.update().values(patient_id="", accession="")
        connection.execute(anonymous.where(jobs.c.id == job_id))
    else:
        pictures = outputs.c.id.in_([row.id for row in plan.outputs])
        connection.execute(outputs.update().where(pictures).values(purged_at=now))
    # What a pull found says nothing of a study that has lost it again.
    connection.execute(
        schema.errands.delete().where(
            is_job_or_related(schema.errands.c.job_id, job_id),
            schema.errands.c.kind == Purpose.PULL,
        )
    )
    errands.drop(connection, job_id, Purpose.COMMITMENT)
    errands.put(connection, Errand(job_id, Purpose.SWEEP, due_at=now))
    note_remains(connection, job_id, plan)
    connection.execute(jobs.update().where(jobs.c.id == job_id).values(purged_at=now))
    if purged.objects or actor:
        detail = f"{purged.objects} object{'s' * (purged.objects != 1)}, {purged.size_bytes} bytes"
        transaction.record(job_id, ERASED if everything else PURGED, detail, actor)
    return purged


def _is_ripe(job_id: sa.ColumnElement[int] | int, finished_before: datetime) -> sa.Exists:
    return sa.exists().where(
        jobs.c.id == job_id,
        jobs.c.state.in_(_FINISHED),
        jobs.c.updated_at < finished_before,
        ~_is_active(jobs),
        ~_IS_UNDELIVERED,
        ~_OWN_DELIVERY.where(deliveries.c.sent_at >= finished_before),
        ~sa.exists().where(
            instances.c.job_id == jobs.c.id, instances.c.received_at >= finished_before
        ),
        _UNFINISHED_RELATIVE.is_(None),
    )


def why_not(connection: sa.Connection, job_id: int, *, everything: bool) -> str | None:
    facts = (_is_active(jobs), _IS_UNDELIVERED, _UNFINISHED_RELATIVE, _REPORTED_RELATIVE)
    row = connection.execute(sa.select(jobs.c.state, *facts).where(jobs.c.id == job_id)).first()
    if row is None:
        return "there is no such job"
    state, is_active, is_undelivered, unfinished, reported = row
    if state not in (*_FINISHED, State.FAILED):
        return f"it is {state}. Cancel it first"
    if is_active:
        return "objects are arriving for it, or it is about to be looked at. Try again later"
    if is_undelivered:
        return "it has undelivered results. Wait for them, or cancel it first"
    if unfinished:
        return f"job {unfinished}, of a related study, is unfinished and may need its objects"
    if everything and state == State.MOVED and reported:
        return f"the report of job {reported} may rest on its ROI objects. Erase that job first"
    return None


def file_bytes(file: Path) -> int:
    """Someone may have freed the space by hand."""
    return file.stat().st_size if file.exists() else 0
