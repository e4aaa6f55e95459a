"""What an operator sees of the queue, and may do to one job. Safe while the node runs."""

import json

import sqlalchemy as sa

from dcenode.models.errors import InputError
from dcenode.node.store import changes, errands
from dcenode.node.store.bulk import Change, change_jobs
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.lookup import IS_CURRENT, JOB_LINES, Choice, chosen_ids
from dcenode.node.store.records import Record, records
from dcenode.node.store.results import REPORT
from dcenode.node.store.schema import (
    deliveries,
    events,
    instances,
    jobs,
    outputs,
    purged_series,
    results,
)

_EVERY_JOB = Choice()


def list_jobs(database: Database, limit: int | None, choice: Choice = _EVERY_JOB) -> list[Record]:
    """The newest jobs, oldest first."""
    newest = JOB_LINES.where(choice.condition).order_by(jobs.c.id.desc()).limit(limit)
    with database.read() as connection:
        return records(connection, newest)[::-1]


def find_jobs(database: Database, choice: Choice, *, several: bool = False) -> list[int]:
    with database.read() as connection:
        return chosen_ids(connection, choice, several=several)


def describe_job(database: Database, folder: DataFolder, name: str) -> Record:
    with database.read() as connection:
        (job_id,) = chosen_ids(connection, Choice(names=(name,)), several=False)
        details = JOB_LINES.add_columns(
            jobs.c.patient_id,
            jobs.c.created_at,
            jobs.c.last_arrival_at,
            jobs.c.due_at.label("next_look_at"),
            jobs.c.failures,
        )
        (job,) = records(connection, details.where(jobs.c.id == job_id))
        history = sa.select(events.c.at, events.c.kind, events.c.detail, events.c.actor)
        purged = sa.select(*purged_series.c["series_uid", "images"]).where(
            purged_series.c.job_id == job_id
        )
        return job | {
            "series": _series(connection, job_id),
            "results": _results(connection, folder, job_id),
            "purged_series": records(connection, purged.order_by(purged_series.c.series_uid)),
            "errands": errands.pending(connection, job_id),
            "events": records(
                connection, history.where(events.c.job_id == job_id).order_by(events.c.id)
            ),
        }


def retry_job(database: Database, name: str, actor: str | None = None) -> Record:
    return _change_job(database, changes.RETRY, name, actor)


def reprocess_job(database: Database, name: str, actor: str | None = None) -> Record:
    return _change_job(database, changes.reprocess(purged_too=True), name, actor)


def _change_job(database: Database, change: Change, name: str, actor: str | None) -> Record:
    choice = Choice(names=(name,))
    outcome = change_jobs(database, change, find_jobs(database, choice), choice, actor)
    if outcome.skipped:
        raise InputError(outcome.skipped[0]["why"])
    return outcome.changed[0]


def _series(connection: sa.Connection, job_id: int) -> list[Record]:
    groups = (instances.c.series_uid, instances.c.kind, instances.c.sender)
    last_received_at = sa.func.max(instances.c.received_at).label("last_received_at")
    query = (
        sa.select(*groups, sa.func.count().label("instances"), last_received_at)
        .add_columns(sa.func.min(instances.c.id).label("first"))
        .where(instances.c.job_id == job_id, IS_CURRENT)
        .group_by(*groups)
        .order_by(last_received_at, "first")
    )
    found = records(connection, query)
    for series in found:
        summary = sa.select(instances.c.summary).where(instances.c.id == series.pop("first"))
        header = json.loads(connection.scalar(summary) or "{}")
        series |= {key: header.get(key) for key in ("series_number", "series_description")}
    return found


def _results(connection: sa.Connection, folder: DataFolder, job_id: int) -> list[Record]:
    revisions = sa.select(
        results.c.id, results.c.revision, results.c.created_at, results.c.findings
    )
    found = records(connection, revisions.where(results.c.job_id == job_id).order_by("revision"))
    objects = sa.select(
        outputs.c.kind, outputs.c.uid, outputs.c.file, outputs.c.purged_at
    ).order_by(outputs.c.id)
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
            for one in records(connection, objects.where(of_result))
        ]
        report = next(one for one in result["objects"] if one["kind"] == REPORT)
        result["report_uid"], result["report_file"] = report["uid"], report["file"]
        result["deliveries"] = records(connection, progress.where(of_result))
    return found
