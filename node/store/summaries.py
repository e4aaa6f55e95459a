"""The header summaries that a job is decided from."""

from dataclasses import dataclass

import sqlalchemy as sa

from dcenode.node.store.database import Database
from dcenode.node.store.index import SUPERSEDED
from dcenode.node.store.related import is_job_or_related
from dcenode.node.store.schema import Kind, events, instances


@dataclass(frozen=True)
class Summary:
    instance_id: int
    file: str
    version: int
    text: str


def summaries(database: Database, job_id: int) -> list[Summary]:
    """Of the images and ROIs of a study and of the studies related to it."""
    query = (
        sa.select(
            instances.c.id, instances.c.file, instances.c.summary_version, instances.c.summary
        )
        .where(is_job_or_related(instances.c.job_id, job_id))
        .where(instances.c.kind != Kind.OTHER, instances.c.superseded_at.is_(None))
        .order_by(instances.c.id)
    )
    with database.read() as connection:
        return [Summary(*row) for row in connection.execute(query)]


def superseded_copies(database: Database, job_id: int) -> int:
    """How often the content under a UID has changed, in a study and those related to it."""
    query = sa.select(sa.func.count()).where(
        is_job_or_related(events.c.job_id, job_id), events.c.kind == SUPERSEDED
    )
    with database.read() as connection:
        return connection.execute(query).scalar_one()


def replace_summaries(database: Database, renewed: list[Summary]) -> None:
    update = instances.update().where(instances.c.id == sa.bindparam("instance"))
    rows = [
        {"instance": item.instance_id, "summary_version": item.version, "summary": item.text}
        for item in renewed
    ]
    with database.write() as transaction:
        transaction.connection.execute(update, rows)
