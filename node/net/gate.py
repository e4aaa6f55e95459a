"""Decides which connections become associations."""

import contextlib
import socket
import threading
from collections.abc import Iterator
from enum import Enum

import structlog
from pynetdicom.pdu import A_ASSOCIATE_RJ

from dcenode.node.config.settings import Settings
from dcenode.node.net.entity import MAX_PDU_BYTES, hang_up

_ASSOCIATE_REQUEST = b"\x01"
_MAX_WAITING_CONNECTIONS = 64
_WAIT_FOR_A_PLACE_S = 1  # a sender's previous association may still be closing

log = structlog.get_logger()


class Rejection(Enum):
    """The result, source and reason of an A-ASSOCIATE-RJ."""

    UNKNOWN_ADDRESS = (1, 1, 1)
    UNKNOWN_CALLING_AE_TITLE = (1, 1, 3)
    TOO_MANY_ASSOCIATIONS = (2, 3, 2)

    def log(self, **who: str) -> None:
        log.warning("rejected", cause=self.name.lower(), **who)


class Gate:
    """Health probes, silent connections and strangers never take a sender's place."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._places = threading.Semaphore(settings.limits.associations)
        self._lock = threading.Lock()
        self._waiting: dict[socket.socket, None] = {}  # oldest first
        self._open: set[socket.socket] = set()
        self._is_closed = False

    @contextlib.contextmanager
    def admission(self, connection: socket.socket, address: str) -> Iterator[bool]:
        self._enter(connection)
        admitted = False
        try:
            with contextlib.suppress(OSError):
                admitted = self._admit(connection, address)
            with self._lock:
                self._waiting.pop(connection, None)
            yield admitted
        finally:
            with self._lock:
                self._open.discard(connection)
            if admitted:
                self._places.release()

    def knows(self, address: str, ae_title: str | None = None) -> bool:
        """Without a list of peers the node listens on loopback, and takes any caller there."""
        peers = self._settings.peers
        return not peers or any(
            peer.is_at(address) and ae_title in (None, peer.ae_title) for peer in peers
        )

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for connection in self._open:
                hang_up(connection)

    def _enter(self, connection: socket.socket) -> None:
        with self._lock:
            self._open.add(connection)
            self._waiting[connection] = None
            if self._is_closed:
                hang_up(connection)
            elif len(self._waiting) > _MAX_WAITING_CONNECTIONS:
                oldest = next(iter(self._waiting))
                del self._waiting[oldest]
                hang_up(oldest)

    def _admit(self, connection: socket.socket, address: str) -> bool:
        connection.settimeout(self._settings.timeouts.acse_s)
        first_byte = connection.recv(1, socket.MSG_PEEK)
        if first_byte != _ASSOCIATE_REQUEST:
            if first_byte:
                log.warning("rejected", cause="not_dicom", address=address)
        elif not self.knows(address):
            _reject(connection, address, Rejection.UNKNOWN_ADDRESS)
        elif self._places.acquire(timeout=_WAIT_FOR_A_PLACE_S):
            return True
        else:
            _reject(connection, address, Rejection.TOO_MANY_ASSOCIATIONS)
        return False


def _reject(connection: socket.socket, address: str, rejection: Rejection) -> None:
    """Answers without parsing the request."""
    rejection.log(address=address)
    answer = A_ASSOCIATE_RJ()
    answer.result, answer.source, answer.reason_diagnostic = rejection.value
    connection.sendall(answer.encode())
    # Closing with the request unread would reset the connection, and lose the answer.
    connection.shutdown(socket.SHUT_WR)
    unread_bytes = MAX_PDU_BYTES
    while unread_bytes > 0 and (part := connection.recv(65536)):
        unread_bytes -= len(part)
