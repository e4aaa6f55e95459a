"""The port that senders connect to."""

import errno
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

import structlog
from pynetdicom.events import EventHandlerType
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from dcenode.models.errors import InputError
from dcenode.node.config.addresses import host_and_port
from dcenode.node.config.logs import loggable
from dcenode.node.config.settings import Settings
from dcenode.node.net.association import IncomingAssociation
from dcenode.node.net.entity import hang_up, new_entity
from dcenode.node.net.gate import Gate
from dcenode.node.net.objects import Reception

_POLL_S = 3600  # a stop wakes the loop by itself
_WAIT_FOR_ASSOCIATIONS_S = 5

log = structlog.get_logger()


class Listener(ThreadedAssociationServer):
    """Holds the port from its creation, and answers from `start` until `stop`."""

    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._gate = Gate(settings)
        self._thread = threading.Thread(target=self.serve_forever, args=[_POLL_S], daemon=True)
        self._serving: set[threading.Thread] = set()
        entity = new_entity(settings)
        entity.maximum_associations = settings.limits.associations
        host = str(settings.host)
        try:
            super().__init__(entity, (host, settings.port), settings.ae_title, contexts=[])
        except OSError as error:
            advice = ". Choose another with --port" if error.errno == errno.EADDRINUSE else ""
            where = host_and_port(host, settings.port)
            raise InputError(f"Cannot listen on {where}: {error.strerror}{advice}") from error

    @property
    def address(self) -> str:
        return host_and_port(*self.server_address[:2])

    def start(self, reception: Reception, handlers: Sequence[EventHandlerType] = ()) -> None:
        """`handlers` are bound to each association, for services other than storage."""
        self._reception, self._other_handlers = reception, handlers
        self._thread.start()

    def stop(self) -> None:
        """An object being written is finished; its sender may or may not hear of it."""
        if self.socket:
            hang_up(self.socket)
        socketserver.BaseServer.shutdown(self)  # the override expects a server that its AE made
        self.server_close()
        self._gate.close()
        deadline = time.monotonic() + _WAIT_FOR_ASSOCIATIONS_S
        for thread in list(self._serving):
            thread.join(max(0, deadline - time.monotonic()))

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Runs in the connection's own thread."""
        self._serving.add(threading.current_thread())
        try:
            admission = self._gate.admission(request, client_address[0], self._reception.is_paused)
            with request, admission as admitted:
                if admitted:
                    association = _Handler(admitted, client_address, self).association
                    IncomingAssociation(
                        association,
                        self._settings,
                        self._gate,
                        self._reception,
                        self._other_handlers,
                    ).run(admitted)
        finally:
            self._serving.discard(threading.current_thread())

    def service_actions(self) -> None:
        """pynetdicom's collects all garbage every 60 connections, which halts every transfer."""

    def handle_error(self, request: Any, client_address: Any) -> None:
        if error := sys.exception():
            log.error("connection failed", address=client_address[0], cause=loggable(error))


class _Handler(RequestHandler):
    """Makes pynetdicom's association, but leaves the starting to its caller."""

    def handle(self) -> None:
        self.association = self._create_association()
