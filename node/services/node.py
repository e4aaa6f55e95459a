"""Starts the node's parts in order, and stops them in reverse."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial

import structlog

from dcenode.models.errors import InputError
from dcenode.node.config.logs import loggable
from dcenode.node.config.settings import Settings
from dcenode.node.net.listener import Listener
from dcenode.node.services.archive import archive_services
from dcenode.node.services.courier import Courier
from dcenode.node.services.monitor import monitoring
from dcenode.node.services.reception import Receiver
from dcenode.node.services.recovery import recover
from dcenode.node.services.repeating import repeating
from dcenode.node.services.stopping import StopSignal
from dcenode.node.services.supervisor import Supervisor
from dcenode.node.store import leases, outbox, processes
from dcenode.node.store.database import STORE_ERRORS, open_database
from dcenode.node.store.folder import DataFolder

_POLL_S = 0.1
_PAUSE_AFTER_STORE_ERROR_S = 2

log = structlog.get_logger()


def run_node(settings: Settings, stop: StopSignal, on_listening: Callable[[str], None]) -> None:
    """Runs until the stop signal. `on_listening` is given the address, as HOST:PORT."""
    if settings.model and not settings.model.is_file():
        raise InputError(f"There is no model file at {settings.model}")
    folder = DataFolder(settings.data)
    with ExitStack() as running:
        # First of all, so that a port in use is noticed before anything is written.
        listener = running.enter_context(Listener(settings))
        running.enter_context(folder.occupied())
        database = running.enter_context(closing(open_database(folder, settings.database_url)))
        processes.forget_all(database)
        process, life_s = processes.Process(settings.roles), settings.timeouts.process_s
        show_life = partial(processes.show_life, database, process, timedelta(seconds=life_s))
        show_life()
        running.enter_context(repeating("show life", show_life, life_s / 6))
        recover(database, folder)
        leases.resume(database)
        running.enter_context(monitoring(settings, database, folder, process.id))

        supervisor = Supervisor(database, settings, stop)
        running.callback(supervisor.stop)
        supervisor.start()
        if stop.received:
            return

        outbox.resume(database, settings.routes)
        for destination in {str(one): one for one in settings.destinations}.values():
            courier = Courier(database, folder, settings, destination)
            courier.start()
            running.callback(courier.stop)

        receiver = Receiver(database, folder, settings.limits, process.id)
        listener.start(receiver, running.enter_context(archive_services(settings, receiver)))
        running.callback(listener.stop)
        on_listening(listener.address)
        _supervise(supervisor, stop)
    log.info("stopped")


def _supervise(supervisor: Supervisor, stop: StopSignal) -> None:
    while not stop.received:
        try:
            supervisor.check()
            time.sleep(_POLL_S)
        except STORE_ERRORS as error:
            log.error("cannot supervise the worker", cause=loggable(error))
            time.sleep(_PAUSE_AFTER_STORE_ERROR_S)
