"""Decides which connections become associations."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator
from enum import Enum

import structlog
from pynetdicom.pdu import A_ASSOCIATE_RJ

from dcenode.node.config.counters import ASSOCIATIONS, REJECTIONS
from dcenode.node.config.settings import Settings
from dcenode.node.config.tls import tls_problem
from dcenode.node.net.entity import MAX_PDU_BYTES, hang_up

_ASSOCIATE_REQUEST = b"\x01"
_TLS_HANDSHAKE = b"\x16"
_WRONG_STARTS = {_ASSOCIATE_REQUEST: "tls_is_required", _TLS_HANDSHAKE: "tls_is_not_set_up"}
_MAX_WAITING_CONNECTIONS = 64
_WAIT_FOR_A_PLACE_S = 1  # a sender's previous association may still be closing

log = structlog.get_logger()


class Rejection(Enum):
    """The result, source and reason of an A-ASSOCIATE-RJ."""

    UNKNOWN_ADDRESS = (1, 1, 1)
    UNKNOWN_CALLING_AE_TITLE = (1, 1, 3)
    TOO_MANY_ASSOCIATIONS = (2, 3, 2)
    PAUSED = (2, 3, 1)

    def log(self, **who: str) -> None:
        _turn_away(self.name.lower(), **who)


class Gate:
    """Health probes, silent connections and strangers never take a sender's place."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        tls = settings.tls
        self._tls = tls.context(server=True) if tls and tls.incoming else None
        self._places = threading.Semaphore(settings.limits.associations)
        self._lock = threading.Lock()
        self._waiting: dict[socket.socket, None] = {}  # oldest first
        self._open: set[socket.socket] = set()
        self._is_closed = False

    @contextlib.contextmanager
    def admission(
        self, connection: socket.socket, address: str, is_paused: Callable[[], bool]
    ) -> Iterator[socket.socket | None]:
        """Gives the connection to use, which under TLS is another object, or None."""
        with contextlib.ExitStack() as held:
            # A second handle, which stays good when TLS takes the first or pynetdicom closes it.
            handle = held.enter_context(connection.dup())
            self._enter(handle)
            held.callback(self._leave, handle)
            admitted = None
            with contextlib.suppress(OSError):
                if secured := self._secured(connection, address):
                    held.enter_context(secured)
                    if rejection := self._take_place(address, is_paused):
                        _reject(secured, handle, address, rejection)
                    else:
                        held.callback(self._places.release)
                        held.enter_context(ASSOCIATIONS.track_inprogress())
                        admitted = secured
            with self._lock:
                self._waiting.pop(handle, None)
            yield admitted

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

    def _leave(self, connection: socket.socket) -> None:
        with self._lock:
            self._waiting.pop(connection, None)
            self._open.discard(connection)

    def _secured(self, connection: socket.socket, address: str) -> socket.socket | None:
        """None unless the peer begins as it should. A stranger gets no handshake."""
        connection.settimeout(self._settings.timeouts.acse_s)
        first_byte = connection.recv(1, socket.MSG_PEEK)
        if not first_byte:
            return None
        if first_byte != (_TLS_HANDSHAKE if self._tls else _ASSOCIATE_REQUEST):
            _turn_away(_WRONG_STARTS.get(first_byte, "not_dicom"), address=address)
        elif not self._tls:
            return connection
        elif not self.knows(address):
            Rejection.UNKNOWN_ADDRESS.log(address=address)
        else:
            try:
                return self._tls.wrap_socket(connection, server_side=True)
            except OSError as error:
                _turn_away("tls_handshake", address=address, detail=tls_problem(error))
        return None

    def _take_place(self, address: str, is_paused: Callable[[], bool]) -> Rejection | None:
        if not self.knows(address):
            return Rejection.UNKNOWN_ADDRESS
        if is_paused():
            return Rejection.PAUSED
        if not self._places.acquire(timeout=_WAIT_FOR_A_PLACE_S):
            return Rejection.TOO_MANY_ASSOCIATIONS
        return None


def _turn_away(cause: str, **who: str) -> None:
    REJECTIONS.labels(cause).inc()
    log.warning("rejected", cause=cause, **who)


def _reject(
    connection: socket.socket, handle: socket.socket, address: str, rejection: Rejection
) -> None:
    """Answers without parsing the request."""
    rejection.log(address=address)
    answer = A_ASSOCIATE_RJ()
    answer.result, answer.source, answer.reason_diagnostic = rejection.value
    connection.sendall(answer.encode())
    # Closing with the request unread would reset the connection, and lose the answer.
    handle.shutdown(socket.SHUT_WR)
    unread_bytes = MAX_PDU_BYTES
    while unread_bytes > 0 and (part := connection.recv(65536)):
        unread_bytes -= len(part)
