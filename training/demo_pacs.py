"""A stand-in PACS on loopback, which sends a study to the node and keeps what comes back."""

import queue
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, SegmentationStorage
from pynetdicom import AE, AllStoragePresentationContexts, evt

from dcenode.models.errors import InputError
from dcenode.node.net.responses import KEEP_RESPONSES

AE_TITLE = "DEMO-PACS"
LOOPBACK = "127.0.0.1"

_SUCCESS = 0x0000
_TIMEOUT_S = 60


class StandInPacs:
    """Listens on a free port from its creation until its `with` block ends."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._received: queue.Queue[Path] = queue.Queue()
        self._entity = entity = AE(AE_TITLE)
        entity.connection_timeout = entity.dimse_timeout = _TIMEOUT_S
        entity.supported_contexts = AllStoragePresentationContexts
        for sop_class in (MRImageStorage, SegmentationStorage):
            entity.add_requested_context(sop_class, ExplicitVRLittleEndian)
        server = entity.start_server(
            (LOOPBACK, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, self._keep)]
        )
        assert server
        self.address = f"{AE_TITLE}@{LOOPBACK}:{server.server_address[1]}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._entity.shutdown()

    def send(self, paths: Sequence[Path], ae_title: str, port: int) -> None:
        association = self._entity.associate(
            LOOPBACK,
            port,
            ae_title=ae_title,
            evt_handlers=[KEEP_RESPONSES, (evt.EVT_CONN_OPEN, _send_at_once)],
        )
        for path in paths:
            status = association.send_c_store(path) if association.is_established else None
            if status is None or status.get("Status") != _SUCCESS:
                raise InputError(f"The node did not accept {path}")
        association.release()

    def next_object(self, timeout_s: float) -> Path | None:
        try:
            return self._received.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def _keep(self, event: evt.Event) -> int:
        path = self._folder / f"object-{len(list(self._folder.iterdir())) + 1}.dcm"
        path.write_bytes(event.encoded_dataset())
        self._received.put(path)
        return _SUCCESS


def _send_at_once(event: evt.Event) -> None:
    """Without this each image waits some 40 ms for a TCP acknowledgement."""
    connection = event.assoc.dul.socket
    if connection and connection.socket:
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
