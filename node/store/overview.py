"""The state of the whole queue, for `stats`, `doctor` and the metrics. It names no patient."""

import math
import shutil
from collections.abc import Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from dcenode.node.config.roles import Role
from dcenode.node.store.changes import RESEND
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.lookup import IS_OWED, is_in_state
from dcenode.node.store.records import Record, records
from dcenode.node.store.schema import (
    State,
    deliveries,
    events,
    jobs,
    outputs,
    pauses,
    processes,
    results,
)

_TURNAROUND_RESULTS = 1000
_TURNAROUND_AGE = timedelta(days=7)


def activity(database: Database) -> Record:
    """What is running, and what is paused."""
    alive = (
        sa.select(*processes.c["id", "host", "pid", "roles", "started_at"])
        .where(processes.c.alive_until > database.clock())
        .order_by(processes.c.started_at)
    )
    with database.read() as connection:
        return {
            "processes": records(connection, alive),
            "pauses": records(connection, sa.select(pauses).order_by(pauses.c.name)),
        }


def unserved_roles(active: Record) -> list[Role]:
    served = {role for process in active["processes"] for role in process["roles"]}
    return [role for role in Role if role not in served]


def standstill(active: Record) -> list[str]:
    """Why jobs may not be moving, in sentences."""
    sentences = []
    if not active["processes"]:
        sentences.append("No node is running.")
    elif unserved := unserved_roles(active):
        sentences.append(f"No running process has the role {' or '.join(unserved)}.")
    if paused := ", ".join(pause["name"] for pause in active["pauses"]):
        sentences.append(f"Paused: {paused}. `dcenode queue resume` ends that.")
    return sentences


def overview(database: Database) -> Record:
    now = database.clock()
    with database.read() as connection:
        queue = {
            "states": _states(connection),
            "oldest_waiting": _oldest_waiting(connection, now),
            "due": _due(connection, now),
            "outbox": _outbox(connection, now),
            "turnaround": _turnaround(connection, now),
        }
    return queue | activity(database)


def disk_use(folder: DataFolder) -> Record:
    usage = shutil.disk_usage(folder.root)
    return {"total_bytes": usage.total, "used_bytes": usage.used, "free_bytes": usage.free}


def never_purged(database: Database) -> int:
    with database.read() as connection:
        kept = sa.select(sa.func.count()).where(jobs.c.purged_at.is_(None))
        return connection.execute(kept).scalar_one()


def _states(connection: sa.Connection) -> dict[str, int]:
    counts = dict.fromkeys(map(str, State), 0)
    for state, count in connection.execute(
        sa.select(jobs.c.state, sa.func.count()).group_by(jobs.c.state)
    ):
        counts[state] = count
    sending = sa.select(sa.func.count()).where(is_in_state(State.SENDING))
    counts[State.SENDING] = connection.execute(sending).scalar_one()
    counts[State.DONE] -= counts[State.SENDING]
    return counts


def _oldest_waiting(connection: sa.Connection, now: datetime) -> Record | None:
    waiting = sa.select(jobs.c.id, jobs.c.last_arrival_at).where(jobs.c.state == State.WAITING)
    job = connection.execute(waiting.order_by(jobs.c.last_arrival_at).limit(1)).first()
    return {"id": job.id, "waited_s": _seconds(job.last_arrival_at, now)} if job else None


def _due(connection: sa.Connection, now: datetime) -> Record:
    """The backlog: jobs that wait for a worker, and not for objects."""
    query = sa.select(sa.func.count(), sa.func.min(jobs.c.due_at))
    count, oldest = connection.execute(
        query.where(jobs.c.due_at <= now, jobs.c.lease.is_(None))
    ).one()
    return {"jobs": count, "waited_s": _seconds(oldest or now, now)}


def _outbox(connection: sa.Connection, now: datetime) -> list[Record]:
    resent_at = (
        sa.select(sa.func.max(events.c.at))
        .where(events.c.job_id == deliveries.c.job_id, events.c.kind == RESEND)
        .where(events.c.at > results.c.created_at)
        .scalar_subquery()
    )
    query = (
        sa.select(
            deliveries.c.destination,
            sa.func.count(),
            sa.func.min(sa.func.coalesce(resent_at, results.c.created_at)),
            sa.func.max(deliveries.c.problem),
        )
        .select_from(deliveries.join(outputs).join(results))
        .where(IS_OWED)
        .group_by(deliveries.c.destination)
        .order_by(deliveries.c.destination)
    )
    return [
        {"destination": name, "objects": count, "waited_s": _seconds(since, now), "problem": why}
        for name, count, since, why in connection.execute(query)
    ]


def _turnaround(connection: sa.Connection, now: datetime) -> Record:
    """From a study's last image or ROI, for recent first reports with no arrival since."""
    recent = sa.select(results).order_by(results.c.id.desc()).limit(_TURNAROUND_RESULTS).subquery()
    sent_at = (
        sa.select(sa.func.min(events.c.at))
        .where(events.c.job_id == jobs.c.id, events.c.kind == "sent")
        .scalar_subquery()
    )
    rows = connection.execute(
        sa.select(jobs.c.last_arrival_at, recent.c.created_at, sent_at)
        .join_from(recent, jobs, recent.c.job_id == jobs.c.id)
        .where(recent.c.revision == 1, recent.c.created_at >= jobs.c.last_arrival_at)
        .where(recent.c.created_at > now - _TURNAROUND_AGE)
    ).all()
    return {
        "reported": _spread([_seconds(arrived, made) for arrived, made, _ in rows]),
        "sent": _spread([_seconds(arrived, sent) for arrived, _, sent in rows if sent]),
    }


def _spread(seconds: Sequence[float]) -> Record:
    ranked = sorted(seconds)
    shares = {"median_s": 0.5, "p95_s": 0.95, "longest_s": 1}
    return {"studies": len(ranked)} | {
        name: ranked[math.ceil(share * len(ranked)) - 1] if ranked else None
        for name, share in shares.items()
    }


def _seconds(start: datetime, end: datetime) -> float:
    return round(max(0, (end - start).total_seconds()), 3)
