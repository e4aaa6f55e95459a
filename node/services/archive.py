"""The node's dealings with the archive: pulling, commitment and purging."""

from collections.abc import Iterator
from contextlib import contextmanager

from pynetdicom.events import EventHandlerType

from dcenode.node.config.settings import Settings
from dcenode.node.services.reception import Receiver


@contextmanager
def archive_services(settings: Settings, receiver: Receiver) -> Iterator[list[EventHandlerType]]:
    """Runs in each receiving process. Gives the handlers that incoming associations need."""
    yield []
