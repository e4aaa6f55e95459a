"""Starts the node's parts in order, and stops them in reverse."""

import gc
from collections.abc import Callable
from contextlib import ExitStack, closing

import structlog
from sqlalchemy.exc import DBAPIError

from dcenode.models.errors import InputError
from dcenode.node.config.logs import loggable
from dcenode.node.config.roles import Role
from dcenode.node.config.settings import Settings
from dcenode.node.net.listener import Listener
from dcenode.node.services import systemd
from dcenode.node.services.archive import archive_services
from dcenode.node.services.delivering import delivering
from dcenode.node.services.monitor import monitoring
from dcenode.node.services.reception import Receiver
from dcenode.node.services.stopping import Stop
from dcenode.node.services.supervisor import Supervisor
from dcenode.node.services.upkeep import Upkeep
from dcenode.node.store.database import STORE_ERRORS, Database, open_database, pair
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.occupancy import Occupancy, occupy
from dcenode.node.store.visiting import look

_POLL_S = 1
_PAUSE_AFTER_STORE_ERROR_S = 2

log = structlog.get_logger()


def run_node(settings: Settings, stop: Stop, on_ready: Callable[[str | None], None]) -> None:
    """Runs until the stop. `on_ready` is given the HOST:PORT that it listens on, if any."""
    if Role.WORK in settings.roles and settings.model and not settings.model.is_file():
        raise InputError(f"There is no model file at {settings.model}")
    try:
        _run(settings, stop, on_ready)
    except DBAPIError as error:  # only while starting: each service outlasts these
        raise InputError(f"Cannot start: {loggable(error)}") from error
    log.info("stopped")


def _run(settings: Settings, stop: Stop, on_ready: Callable[[str | None], None]) -> None:
    roles, folder = settings.roles, DataFolder(settings.data)
    with ExitStack() as running:
        # First of all, so that a port in use is noticed before anything is written.
        listener = running.enter_context(Listener(settings)) if Role.RECEIVE in roles else None
        database, occupancy = _open_store(settings, folder, running)
        process_id = occupancy.process_id
        running.enter_context(monitoring(settings, database, folder, process_id))
        running.enter_context(Upkeep(database, folder, settings, occupancy).running())
        if Role.DELIVER in roles:
            running.enter_context(delivering(settings, database, folder, process_id))
        supervisor = Supervisor(database, settings, stop, process_id)
        running.callback(supervisor.stop)
        if listener:  # senders need not wait for the model to load
            gc.freeze()  # or each full collection would walk all the imports, in mid-transfer
            receiver = Receiver(database, folder, settings.limits, process_id)
            listener.start(receiver, running.enter_context(archive_services(settings, receiver)))
            running.callback(listener.stop)
        if Role.WORK in roles:
            supervisor.start()
        if not stop.received:
            on_ready(listener.address if listener else None)
            systemd.notify("READY=1")
        while not stop.received:
            if Role.WORK in roles:
                _supervise(supervisor, stop)
            else:
                stop.wait(_POLL_S)
        systemd.notify("STOPPING=1")


def _open_store(
    settings: Settings, folder: DataFolder, running: ExitStack
) -> tuple[Database, Occupancy]:
    url, is_whole = settings.database_url, set(settings.roles) == set(Role)
    look(folder, url).check_upgrade()
    occupied = occupy(folder, is_only_machine=url is None, is_whole=is_whole)
    if url is None:
        folder.prepare()
        occupancy = running.enter_context(occupied)
        return running.enter_context(closing(open_database(folder))), occupancy
    database = running.enter_context(closing(open_database(folder, url)))
    folder.prepare()  # only now, so that nothing is written where a mount is missing
    pair(database, folder)
    return database, running.enter_context(occupied)


def _supervise(supervisor: Supervisor, stop: Stop) -> None:
    try:
        supervisor.check()
    except STORE_ERRORS as error:
        log.error("cannot supervise the worker", cause=loggable(error))
        stop.wait(_PAUSE_AFTER_STORE_ERROR_S)
