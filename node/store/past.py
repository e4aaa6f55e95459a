"""What a job's readiness depends on, apart from the objects that it holds now."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from dcenode.node.store.related import is_job_or_related
from dcenode.node.store.results import REPROCESS
from dcenode.node.store.schema import Kind, State, events, instances, jobs, purged_series, results

_RETRIED = "retried"  # a kind of event


@dataclass(frozen=True)
class Past:
    patient_id: str
    purged_at: datetime | None
    moved_at: datetime | None
    reprocessed_at: datetime | None
    retried_at: datetime | None
    reported_at: datetime | None
    findings: Mapping[str, Any] | None  # of the last result
    purged_images: Mapping[str, int]  # by series
    purged_relatives: Mapping[str, int]  # the jobs whose images went, by study
    rois: Mapping[str, datetime]  # when each ROI object came, here or in a related study

    @property
    def reported_series(self) -> set[str]:
        """Those that the last result was measured on."""
        lesions = self.findings["lesions"] if self.findings else ()
        return {uid for lesion in lesions for uid in lesion["series_uids"]}

    @property
    def asked_at(self) -> datetime | None:
        """When an operator last asked for an answer."""
        return max(filter(None, (self.reprocessed_at, self.retried_at)), default=None)


def _last(kind: str) -> sa.ScalarSelect[datetime]:
    query = sa.select(sa.func.max(events.c.at))
    return query.where(events.c.job_id == _JOB, events.c.kind == kind).scalar_subquery()


# These run at every look at a job, so they are built once.
_JOB = sa.bindparam("job", type_=sa.Integer)
_TIMES = sa.select(
    jobs.c.patient_id, jobs.c.purged_at, *map(_last, (State.MOVED, REPROCESS, _RETRIED))
).where(jobs.c.id == _JOB)
_LAST_RESULT = (
    sa.select(results.c.created_at, results.c.findings)
    .where(results.c.job_id == _JOB)
    .order_by(results.c.revision.desc())
    .limit(1)
)
_PURGED = (
    sa.select(purged_series, jobs.c.study_uid)
    .join_from(purged_series, jobs)
    .where(is_job_or_related(purged_series.c.job_id, _JOB))
)
_IN_USE = is_job_or_related(instances.c.job_id, _JOB) & instances.c.superseded_at.is_(None)
_ROIS = sa.select(instances.c.uid, instances.c.received_at).where(
    _IN_USE, instances.c.kind == Kind.ROI
)
_COUNTS = (
    sa.select(instances.c.series_uid, sa.func.count(instances.c.uid.distinct()))
    .where(_IN_USE)
    .group_by(instances.c.series_uid)
)


def read_past(connection: sa.Connection, job_id: int) -> Past:
    job = {"job": job_id}
    patient_id, purged_at, moved_at, reprocessed_at, retried_at = connection.execute(
        _TIMES, job
    ).one()
    reported_at, findings = connection.execute(_LAST_RESULT, job).first() or (None, None)
    purged = connection.execute(_PURGED, job).all()
    return Past(
        patient_id=patient_id,
        purged_at=purged_at,
        moved_at=moved_at,
        reprocessed_at=reprocessed_at,
        retried_at=retried_at,
        reported_at=reported_at,
        findings=findings,
        purged_images={row.series_uid: row.images for row in purged if row.job_id == job_id},
        purged_relatives={row.study_uid: row.job_id for row in purged if row.job_id != job_id},
        rois={row.uid: row.received_at for row in connection.execute(_ROIS, job)},
    )


def held_by_series(connection: sa.Connection, job_id: int) -> dict[str, int]:
    """How many objects are here, in the study and in those related to it."""
    return {row[0]: row[1] for row in connection.execute(_COUNTS, {"job": job_id})}
