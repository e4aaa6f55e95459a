"""Runs a courier for each destination, and stops them together."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dcenode.node.config.settings import Settings
from dcenode.node.services.courier import Courier
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder

_DRAIN_S = 5
_WAIT_AFTER_CUT_OFF_S = 2


@contextmanager
def delivering(
    settings: Settings, database: Database, folder: DataFolder, process_id: str
) -> Iterator[None]:
    """At its end, what is due gets a few seconds to leave."""
    destinations = {str(one): one for one in settings.destinations}.values()
    couriers = [Courier(database, folder, settings, one, process_id) for one in destinations]
    threads = [threading.Thread(target=courier.run, daemon=True) for courier in couriers]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        for step, wait_s in ((Courier.drain, _DRAIN_S), (Courier.cut_off, _WAIT_AFTER_CUT_OFF_S)):
            for courier in couriers:
                step(courier)
            deadline = time.monotonic() + wait_s
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))
