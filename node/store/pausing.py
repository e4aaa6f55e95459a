"""An operator stops a role or a destination, and lets it go on."""

from collections.abc import Iterable

import sqlalchemy as sa

from dcenode.node.store.database import Database
from dcenode.node.store.schema import deliveries, pauses


def pause(database: Database, names: Iterable[str], actor: str) -> list[str]:
    """Gives those that were not paused already."""
    with database.write() as transaction:
        connection = transaction.connection
        paused = set(connection.scalars(sa.select(pauses.c.name)))
        new = [name for name in dict.fromkeys(names) if name not in paused]
        for name in new:
            row = {"name": name, "since": transaction.now, "actor": actor}
            connection.execute(pauses.insert(), row)
            transaction.record(None, "paused", name, actor)
        return new


def resume(database: Database, names: Iterable[str], actor: str) -> list[str]:
    """Gives those that were paused."""
    with database.write() as transaction:
        ended = pauses.delete().where(pauses.c.name.in_(list(names))).returning(pauses.c.name)
        resumed = sorted(transaction.connection.scalars(ended))
        for name in resumed:
            transaction.record(None, "resumed", name, actor)
        return resumed


def past_destinations(database: Database) -> set[str]:
    """Those that anything was ever owed to."""
    with database.read() as connection:
        return set(connection.scalars(sa.select(deliveries.c.destination).distinct()))
