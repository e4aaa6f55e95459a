"""What an operator sees of the queue, and may do to it. Safe while the node runs."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from dcenode.models.errors import InputError
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.outbox import IS_PENDING
from dcenode.node.store.results import REPORT, REPROCESS
from dcenode.node.store.schema import State, deliveries, events, instances, jobs, outputs, results

Record = dict[str, Any]

_IS_CURRENT = instances.c.superseded_at.is_(None)
_UNSENT = (
    sa.select(
        "Not yet sent to "
        + deliveries.c.destination
        + sa.func.coalesce(": " + deliveries.c.problem, "")
    )
    .where(deliveries.c.job_id == jobs.c.id, IS_PENDING)
    .order_by(deliveries.c.id)
    .limit(1)
    .scalar_subquery()
)
_IS_SENDING = (jobs.c.state == State.DONE) & _UNSENT.is_not(None)
_STATE = sa.case((_IS_SENDING, State.SENDING), else_=jobs.c.state)
_JOBS = sa.select(
    jobs.c.id,
    jobs.c.study_uid,
    _STATE.label("state"),
    sa.select(sa.func.count())
    .where(instances.c.job_id == jobs.c.id, _IS_CURRENT)
    .scalar_subquery()
    .label("instances"),
    sa.case((_IS_SENDING, _UNSENT), else_=jobs.c.reason).label("reason"),
    jobs.c.updated_at,
)


def list_jobs(database: Database, limit: int | None) -> list[Record]:
    """The newest jobs, oldest first."""
    with database.read() as connection:
        return _records(connection, _JOBS.order_by(jobs.c.id.desc()).limit(limit))[::-1]


def describe_job(database: Database, folder: DataFolder, name: str) -> Record:
    with database.read() as connection:
        job_id = _find(connection, name)
        details = (jobs.c.created_at, jobs.c.due_at.label("next_look_at"), jobs.c.failures)
        (job,) = _records(connection, _JOBS.add_columns(*details).where(jobs.c.id == job_id))
        history = sa.select(events.c.at, events.c.kind, events.c.detail)
        return job | {
            "series": _series(connection, job_id),
            "results": _results(connection, folder, job_id),
            "events": _records(
                connection, history.where(events.c.job_id == job_id).order_by(events.c.id)
            ),
        }


def retry_job(database: Database, name: str) -> Record:
    """Makes whatever the job still has to do due now, with a fresh count of tries."""
    with database.write() as transaction:
        connection, now = transaction.connection, transaction.now
        job_id = _find(connection, name)
        this_job = jobs.c.id == job_id
        unfinished = jobs.c.state.in_([State.WAITING, State.FAILED, State.EXPIRED])
        reopened = connection.execute(
            jobs.update()
            .where(this_job, unfinished)
            .values(state=State.WAITING, reason="A retry was asked for.", failures=0)
            .values(due_at=now, updated_at=now)
        ).rowcount
        hastened = connection.execute(
            deliveries.update().where(deliveries.c.job_id == job_id, IS_PENDING).values(due_at=now)
        ).rowcount
        (job,) = _records(connection, _JOBS.where(this_job))
        if not reopened and not hastened:
            raise InputError(f"Job {job_id} is {job['state']}: there is nothing to retry")
        transaction.record(job_id, "retried")
        return job


def reprocess_job(database: Database, name: str) -> Record:
    """Asks for a new revision of a result whose inputs have not changed, as with a new model."""
    with database.write() as transaction:
        connection, now = transaction.connection, transaction.now
        job_id = _find(connection, name)
        this_job = jobs.c.id == job_id
        if not connection.scalar(sa.select(sa.exists().where(results.c.job_id == job_id))):
            raise InputError(f"Job {job_id} has no result yet: use `dcenode queue retry`")
        connection.execute(jobs.update().where(this_job).values(due_at=now, updated_at=now))
        connection.execute(
            jobs.update()
            .where(this_job, jobs.c.lease.is_(None))
            .values(state=State.WAITING, reason="A new revision was asked for.", failures=0)
        )
        transaction.record(job_id, REPROCESS)
        return _records(connection, _JOBS.where(this_job))[0]


def _find(connection: sa.Connection, name: str) -> int:
    is_id = name.isdecimal() and len(name) < 10
    named = jobs.c.id == int(name) if is_id else jobs.c.study_uid == name
    job_id: int | None = connection.scalar(sa.select(jobs.c.id).where(named))
    if job_id is None:
        raise InputError(f"No job has the id or Study Instance UID {name!r}")
    return job_id


def _series(connection: sa.Connection, job_id: int) -> list[Record]:
    groups = (instances.c.series_uid, instances.c.kind, instances.c.sender)
    last_received_at = sa.func.max(instances.c.received_at).label("last_received_at")
    query = (
        sa.select(*groups, sa.func.count().label("instances"), last_received_at)
        .where(instances.c.job_id == job_id, _IS_CURRENT)
        .group_by(*groups)
        .order_by(last_received_at)
    )
    return _records(connection, query)


def _results(connection: sa.Connection, folder: DataFolder, job_id: int) -> list[Record]:
    revisions = sa.select(
        results.c.id, results.c.revision, results.c.created_at, results.c.findings
    )
    found = _records(connection, revisions.where(results.c.job_id == job_id).order_by("revision"))
    objects = sa.select(outputs.c.kind, outputs.c.uid, outputs.c.file).order_by(outputs.c.id)
    progress = (
        sa.select(
            outputs.c.kind,
            *(
                deliveries.c[name]
                for name in ("destination", "state", "failures", "problem", "sent_at")
            ),
            deliveries.c.due_at.label("next_try_at"),
        )
        .join_from(deliveries, outputs)
        .order_by(deliveries.c.id)
    )
    for result in found:
        of_result = outputs.c.result_id == result.pop("id")
        result["objects"] = [
            one | {"file": str(folder.root.absolute() / one["file"])}
            for one in _records(connection, objects.where(of_result))
        ]
        report = next(one for one in result["objects"] if one["kind"] == REPORT)
        result["report_uid"], result["report_file"] = report["uid"], report["file"]
        result["deliveries"] = _records(connection, progress.where(of_result))
    return found


def _records(connection: sa.Connection, query: sa.Executable) -> list[Record]:
    """Rows as JSON can hold them."""
    return [
        {
            str(key): value.isoformat(timespec="seconds") if isinstance(value, datetime) else value
            for key, value in row.items()
        }
        for row in connection.execute(query).mappings()
    ]
