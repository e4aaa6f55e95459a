"""Answers the C-STORE requests of one association."""

import struct
import threading
from collections.abc import Iterable
from typing import NamedTuple, cast

import structlog
from pydicom.dataset import Dataset
from pynetdicom import PYNETDICOM_IMPLEMENTATION_UID, PYNETDICOM_IMPLEMENTATION_VERSION
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event

from dcenode.node.config.counters import OBJECTS
from dcenode.node.config.logs import loggable
from dcenode.node.net.objects import (
    CutOffError,
    Failure,
    Intake,
    ReceivedObject,
    Reception,
    RefusedError,
)
from dcenode.node.net.size_limits import held_data_set

_ERROR_COMMENT_LENGTH = 64

log = structlog.get_logger()


class Request(NamedTuple):
    """The UIDs, as they are encoded."""

    sop_class: bytes
    instance: bytes
    syntax: bytes


class Answer(NamedTuple):
    status: int = 0x0000
    comment: str = ""  # printable in a C-STORE response


class Storing:
    """Close it once the association has ended."""

    def __init__(self, reception: Reception, sender: str) -> None:
        self._reception = reception
        self._sender = sender
        self._intake: Intake | None = None
        self._lock = threading.Lock()  # an association has two threads

    def answer(self, request: Request, data_set: Iterable[bytes]) -> Answer:
        """A refusal may leave some of the data set unread."""
        try:
            with self._lock:
                self._intake = self._intake or self._reception.open(self._sender)
                self._intake.store(ReceivedObject(file_header(request), data_set))
            answer = Answer()
        except CutOffError:
            raise
        except RefusedError as error:
            answer = self._refusal(error.status, str(error))
        except Exception as error:  # noqa: BLE001 - the sender must hear of any failure
            answer = self._refusal(Failure.PROCESSING_FAILURE, f"Not stored: {loggable(error)}")
        OBJECTS.labels(f"{answer.status:04X}").inc()
        return answer

    def handle(self, event: Event) -> Dataset:
        """For pynetdicom's EVT_C_STORE, which has the whole object in memory."""
        sent = cast(C_STORE, event.request)
        uids = (
            sent.AffectedSOPClassUID,
            sent.AffectedSOPInstanceUID,
            event.context.transfer_syntax,
        )
        request = Request(*(str(uid).encode() for uid in uids))
        answer = self.answer(request, held_data_set(event))
        response = Dataset()
        response.Status = answer.status
        if answer.comment:
            response.ErrorComment = answer.comment
        return response

    def close(self) -> None:
        with self._lock:
            intake, self._intake = self._intake, None
            if intake:
                intake.close()

    def _refusal(self, status: Failure, cause: str) -> Answer:
        log.warning("refused", sender=self._sender, status=f"0x{status:04X}", cause=cause)
        comment = cause.encode("ascii", "replace").decode().replace("\\", "/")
        return Answer(int(status), comment[:_ERROR_COMMENT_LENGTH])


def file_header(request: Request) -> bytes:
    """What pynetdicom would write, in a fiftieth of the time."""
    meta = _VERSION + b"".join(map(_meta, (0x02, 0x03, 0x10), request)) + _IMPLEMENTATION
    return bytes(128) + b"DICM" + _meta(0x00, struct.pack("<L", len(meta)), b"UL") + meta


def _meta(number: int, value: bytes, vr: bytes = b"UI") -> bytes:
    value += (b"\0" if vr == b"UI" else b" ") * (len(value) % 2)
    return struct.pack("<HH2sH", 2, number, vr, len(value)) + value


_VERSION = struct.pack("<HH2sHL2s", 2, 1, b"OB", 0, 2, b"\x00\x01")
_IMPLEMENTATION = _meta(0x12, PYNETDICOM_IMPLEMENTATION_UID.encode()) + _meta(
    0x13, PYNETDICOM_IMPLEMENTATION_VERSION.encode(), b"SH"
)
