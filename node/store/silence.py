"""Silence shows that a dynamic is whole only while somebody listens."""

from datetime import timedelta

import sqlalchemy as sa

from dcenode.node.config.roles import Role
from dcenode.node.store.database import Database
from dcenode.node.store.pauses import is_paused
from dcenode.node.store.schema import State, jobs, processes


def is_heard(database: Database) -> bool:
    """Whether a sender would now be let in."""
    with database.read() as connection:
        living = sa.select(processes.c.roles).where(processes.c.alive_until > database.clock())
        roles = connection.scalars(living.where(~is_paused(Role.RECEIVE))).all()
    return any(Role.RECEIVE in of_one for of_one in roles)


def discount(database: Database, settle: timedelta) -> None:
    """While nobody listens, the studies that are settling start their quiet time again."""
    if is_heard(database):
        return
    is_settling = (jobs.c.state == State.WAITING) & (
        jobs.c.images_quiet_since > database.clock() - settle
    )
    with database.read() as connection:
        if not connection.scalar(sa.select(sa.exists().where(is_settling))):
            return
    with database.write() as transaction:
        again = jobs.update().where(is_settling).values(images_quiet_since=transaction.now)
        transaction.connection.execute(again)
