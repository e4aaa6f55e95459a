"""Indexes what a receiver had acknowledged, but not yet indexed, when it died."""

from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.processes import is_alive
from dcenode.node.store.schema import feeds


def recover(database: Database, folder: DataFolder) -> None:
    with database.write() as transaction:
        dead = ~is_alive(feeds.c.process, transaction.now)
        transaction.connection.execute(feeds.delete().where(dead))
