"""pynetdicom's settings, each chosen on purpose, for associations in both directions."""

import contextlib
import socket

from pynetdicom import _config, evt
from pynetdicom.ae import ApplicationEntity
from pynetdicom.association import Association

from dcenode.node.config.settings import Settings

MAX_PDU_BYTES = 1024 * 1024


def new_entity(settings: Settings) -> ApplicationEntity:
    _config.LOG_HANDLER_LEVEL = "none"  # its handlers spend time on text that is never logged
    entity = ApplicationEntity(settings.ae_title)
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.connection_timeout = settings.timeouts.connect_s
    entity.acse_timeout = settings.timeouts.acse_s
    entity.dimse_timeout = settings.timeouts.dimse_s
    entity.network_timeout = settings.timeouts.network_s
    return entity


def tune(association: Association, connection: socket.socket, settings: Settings) -> None:
    association.bind(evt.EVT_DATA_SENT, lambda _: acknowledge_at_once(connection))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # pynetdicom's timers do not run while it waits for the rest of a PDU.
    connection.settimeout(settings.timeouts.network_s)


def acknowledge_at_once(connection: socket.socket) -> None:
    """Else a peer with Nagle's algorithm on waits 40 ms in a message. Each send undoes it."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def hang_up(connection: socket.socket) -> None:
    """Wakes whichever thread is waiting on the connection; that thread closes it."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
