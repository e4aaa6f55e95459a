"""The node's dealings with the archive: pulling, commitment and purging."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from pynetdicom import evt
from pynetdicom.events import EventHandlerType

from dcenode.node.config.settings import Settings
from dcenode.node.net.commitment import handle_report
from dcenode.node.services.pulling import Puller
from dcenode.node.services.reception import Receiver
from dcenode.node.services.repeating import repeating
from dcenode.node.services.retention import Purger

_PULL_EVERY_S = 0.2
_PURGE_EVERY_S = 60


@contextmanager
def archive_services(settings: Settings, receiver: Receiver) -> Iterator[list[EventHandlerType]]:
    """Runs in each receiving process. Gives the handlers that incoming associations need."""
    retention = settings.retention
    kept_s = timedelta(days=retention.days or 1).total_seconds()
    with ExitStack() as running:
        purger = Purger(settings, receiver.database, receiver.folder, receiver.process_id)
        running.enter_context(repeating("purge", purger.purge_due, min(kept_s, _PURGE_EVERY_S)))
        running.callback(purger.stop)
        if settings.pull:
            puller = Puller(settings, settings.pull, receiver)
            running.enter_context(repeating("pull", puller.pull_next, _PULL_EVERY_S))
            running.callback(puller.stop)
        report: EventHandlerType = (evt.EVT_N_EVENT_REPORT, handle_report, [purger.take])
        yield [report] if retention.commitment else []
