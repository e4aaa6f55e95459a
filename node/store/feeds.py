"""The studies that open associations are sending to.

A file is acknowledged before it is indexed, but only while its study has a feed. So the feeds
that a dead process leaves behind name every folder that can hold more than the index knows.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from dcenode.node.store.database import Transaction
from dcenode.node.store.processes import is_alive
from dcenode.node.store.schema import feeds, jobs, processes

# How long a receiver may rely on a feed that it has renewed. Others leave it alone for longer.
TRUSTED_FOR = timedelta(seconds=2)
_LEFT_ALONE_FOR = 3 * TRUSTED_FOR


@dataclass(frozen=True)
class Feeder:
    association: str
    process: str | None
    sender: str | None


@dataclass(frozen=True)
class Abandoned:
    job_id: int
    study_uid: str
    feeder: Feeder
    last_object_at: datetime


_THIS_FEED = (feeds.c.job_id == sa.bindparam("job")) & (
    feeds.c.association == sa.bindparam("feeder")
)
_RENEW, _ADD, _END = feeds.update().where(_THIS_FEED), feeds.insert(), feeds.delete()


def renew(transaction: Transaction, job_id: int, feeder: Feeder) -> bool:
    """Whether the feed is new."""
    connection, stamp = transaction.connection, {"last_object_at": transaction.now}
    if connection.execute(_RENEW, {"job": job_id, "feeder": feeder.association} | stamp).rowcount:
        return False
    connection.execute(_ADD, {"job_id": job_id} | vars(feeder) | stamp)
    return True


def end(transaction: Transaction, job_id: int, feeder: Feeder) -> None:
    keys = {"job": job_id, "feeder": feeder.association}
    transaction.connection.execute(_END.where(_THIS_FEED), keys)


def abandoned(connection: sa.Connection, now: datetime) -> list[Abandoned]:
    """A process without a row is known to have ended; a silent one may yet come back."""
    has_row = sa.exists().where(processes.c.id == feeds.c.process)
    is_quiet = feeds.c.last_object_at < now - _LEFT_ALONE_FOR
    query = (
        sa.select(feeds, jobs.c.study_uid)
        .join_from(feeds, jobs)
        .where(~is_alive(feeds.c.process, now), is_quiet | ~has_row)
    )
    return [
        Abandoned(
            row.job_id,
            row.study_uid,
            Feeder(row.association, row.process, row.sender),
            row.last_object_at,
        )
        for row in connection.execute(query)
    ]
