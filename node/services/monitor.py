"""Serves the metrics and the health endpoint."""

from collections.abc import Iterator
from contextlib import contextmanager

from dcenode.node.config.settings import Settings
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder


@contextmanager
def monitoring(
    settings: Settings, database: Database, folder: DataFolder, process_id: str
) -> Iterator[None]:
    yield
