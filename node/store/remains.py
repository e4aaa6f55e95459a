"""What a purge takes from a job, and what it leaves so that later objects are understood."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from dcenode.node.store.results import REPORT
from dcenode.node.store.schema import (
    Kind,
    State,
    deliveries,
    events,
    frames_of_reference,
    instances,
    outputs,
    purged_series,
    results,
)

Row = sa.Row[*tuple[Any, ...]]


@dataclass(frozen=True)
class Plan:
    objects: Sequence[Row]  # rows of `instances` that go
    outputs: Sequence[Row]  # rows of `outputs` whose files go
    series: dict[str, tuple[str, int]]  # the frame of reference and the images of each, to note
    shared_frames: set[str]  # in which an ROI that stays may belong to another study


def plan_purge(connection: sa.Connection, job_id: int, *, everything: bool = False) -> Plan:
    received = connection.execute(instances.select().where(instances.c.job_id == job_id)).all()
    made = connection.execute(
        sa.select(outputs)
        .join_from(outputs, results)
        .where(results.c.job_id == job_id, outputs.c.purged_at.is_(None))
    ).all()
    if everything:
        return Plan(received, made, {}, set())
    in_use = [row for row in received if row.superseded_at is None]
    series = _series(connection, job_id, [row for row in in_use if row.kind == Kind.IMAGE])
    rois = [row for row in in_use if row.kind == Kind.ROI]
    shared_frames = {frame for row in rois for frame in _frames_abroad(row, series)}
    # A revision must list every lesion, so the ROI objects of any report are needed for good.
    was_moved = sa.exists().where(events.c.job_id == job_id, events.c.kind == State.MOVED)
    is_reported = made or connection.scalar(sa.select(was_moved)) or (series and shared_frames)
    kept = {row.id for row in rois} if is_reported else set()
    return Plan(
        objects=[row for row in received if row.id not in kept],
        outputs=[row for row in made if row.kind != REPORT],
        series=series,
        shared_frames=shared_frames if is_reported else set(),
    )


def sent_to(connection: sa.Connection, plan: Plan, destination: str) -> list[Row]:
    """Those of the plan's outputs that the destination has taken."""
    query = sa.select(deliveries.c.output_id).where(
        deliveries.c.output_id.in_([row.id for row in plan.outputs]),
        deliveries.c.destination == destination,
        deliveries.c.sent_at.is_not(None),
    )
    sent = set(connection.scalars(query))
    return [row for row in plan.outputs if row.id in sent]


def note_remains(connection: sa.Connection, job_id: int, plan: Plan) -> None:
    connection.execute(purged_series.delete().where(purged_series.c.job_id == job_id))
    for uid, (frame_uid, images) in plan.series.items():
        row = {"job_id": job_id, "series_uid": uid, "frame_uid": frame_uid, "images": images}
        connection.execute(purged_series.insert(), row)
    # Some anonymisers give all of a patient's visits one frame of reference. An ROI left without
    # its images must not pass for a misfiled ROI of the next visit.
    connection.execute(
        frames_of_reference.delete().where(
            frames_of_reference.c.job_id == job_id,
            frames_of_reference.c.uid.not_in(plan.shared_frames),
        )
    )


def _series(
    connection: sa.Connection, job_id: int, images: list[Row]
) -> dict[str, tuple[str, int]]:
    """The most that each series has ever held, through any number of purges."""
    noted = connection.execute(purged_series.select().where(purged_series.c.job_id == job_id))
    series = {row.series_uid: (row.frame_uid, row.images) for row in noted}
    members = defaultdict(list)
    for image in images:
        members[image.series_uid].append(image)
    for uid, rows in members.items():
        if len(rows) > series.get(uid, ("", 0))[1]:
            series[uid] = (next(iter(_listed(rows[0], "frame_uids")), ""), len(rows))
    return series


def _frames_abroad(roi: Row, series: dict[str, tuple[str, int]]) -> set[str]:
    frames, named = set(_listed(roi, "frame_uids")), _listed(roi, "referenced_uids")
    if named:
        return frames if series.keys().isdisjoint(named) else set()
    return frames - {frame_uid for frame_uid, _ in series.values()}


def _listed(instance: Row, field: str) -> list[str]:
    """A summary may be of another release, so it is not read as a whole."""
    return list(json.loads(instance.summary).get(field, ()))
