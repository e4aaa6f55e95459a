"""The header summaries that a job is decided from."""

from collections.abc import Container
from dataclasses import dataclass

import sqlalchemy as sa

from dcenode.node.store.database import Database
from dcenode.node.store.index import SUPERSEDED
from dcenode.node.store.related import is_job_or_related
from dcenode.node.store.schema import Kind, events, instances

Content = tuple[str, str]  # a file and its SHA-256; unlike a row's id, never used for another


@dataclass(frozen=True)
class Summary:
    instance_id: int
    file: str
    sha256: str
    version: int
    text: str


_JOB = sa.bindparam("job", type_=sa.Integer)
_CONTENTS = (
    sa.select(instances.c.id, instances.c.file, instances.c.sha256)
    .where(is_job_or_related(instances.c.job_id, _JOB))
    .where(instances.c.kind != Kind.OTHER, instances.c.superseded_at.is_(None))
    .order_by(instances.c.id)
)
_SUMMARIES = _CONTENTS.add_columns(instances.c.summary_version, instances.c.summary).where(
    instances.c.id >= sa.bindparam("first")
)
_SUPERSEDED = sa.select(sa.func.count()).where(
    is_job_or_related(events.c.job_id, _JOB), events.c.kind == SUPERSEDED
)


def summaries(
    database: Database, job_id: int, known: Container[Content] = ()
) -> tuple[list[Content], list[Summary]]:
    """The images and ROIs of a study and those related to it, and the unknown ones' summaries."""
    with database.read() as connection:
        rows = connection.execute(_CONTENTS, {"job": job_id}).all()
        unknown = [row_id for row_id, file, sha256 in rows if (file, sha256) not in known]
        newer = (
            connection.execute(_SUMMARIES, {"job": job_id, "first": unknown[0]}) if unknown else ()
        )
        found = [Summary(*row) for row in newer if (row.file, row.sha256) not in known]
    return [(file, sha256) for _, file, sha256 in rows], found


def superseded_copies(database: Database, job_id: int) -> int:
    """How often the content under a UID has changed, in a study and those related to it."""
    with database.read() as connection:
        return connection.execute(_SUPERSEDED, {"job": job_id}).scalar_one()


def replace_summaries(database: Database, renewed: list[Summary]) -> None:
    update = instances.update().where(instances.c.id == sa.bindparam("instance"))
    rows = [
        {"instance": item.instance_id, "summary_version": item.version, "summary": item.text}
        for item in renewed
    ]
    with database.write() as transaction:
        transaction.connection.execute(update, rows)
