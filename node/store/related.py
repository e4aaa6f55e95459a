"""Studies of one patient that share a frame of reference: an ROI in one may belong to another."""

import sqlalchemy as sa

from dcenode.node.store.schema import frames_of_reference

_own = frames_of_reference.alias("own")
_shared = frames_of_reference.alias("shared")


def related_jobs(job_id: sa.ColumnElement[int] | int) -> sa.Select[int]:
    """Includes the job itself only if it has a frame of reference."""
    same_frame = (_own.c.uid == _shared.c.uid) & (_own.c.patient_id == _shared.c.patient_id)
    return (
        sa.select(_shared.c.job_id)
        .join_from(_own, _shared, same_frame)
        .where(_own.c.job_id == job_id)
        .correlate_except(_own, _shared)
    )


def is_job_or_related(
    column: sa.ColumnElement[int], job_id: sa.ColumnElement[int] | int
) -> sa.ColumnElement[bool]:
    return (column == job_id) | column.in_(related_jobs(job_id))
