"""Bounds the memory that a peer can make the node use."""

from collections.abc import Iterator
from io import BytesIO
from typing import Protocol

from pynetdicom.association import Association
from pynetdicom.events import Event

from dcenode.node.net.entity import MAX_PDU_BYTES
from dcenode.node.net.objects import Failure, RefusedError

TOLERATED_PDU_BYTES = 4 * MAX_PDU_BYTES
MAX_COMMAND_BYTES = 64 * 1024
_MAX_UNANSWERED_REQUESTS = 2  # asynchronous operation is never negotiated


class _Overflow(BytesIO):
    """Swallows the rest of an object that is too big, so that its sender can get a status."""

    def write(self, _data: object, /) -> int:
        return 0


class Source(Protocol):
    def recv_into(self, buffer: memoryview, /) -> int: ...


def limit_reads(association: Association, connection: Source, data_set_bytes: int) -> None:
    """pynetdicom itself reads whatever length a peer announces, 4 kB at a time."""

    def receive(nr_bytes: int) -> bytearray:
        message = association.dimse.message
        if (
            nr_bytes > TOLERATED_PDU_BYTES
            or association.dimse.msg_queue.qsize() > _MAX_UNANSWERED_REQUESTS
            or (message and message.encoded_command_set.tell() > MAX_COMMAND_BYTES)
        ):
            raise ConnectionAbortedError("the peer broke the protocol's limits")
        if message and message.data_set and message.data_set.tell() > data_set_bytes:
            message.data_set = _Overflow()
        buffer = bytearray(nr_bytes)
        view, filled = memoryview(buffer), 0
        while filled < nr_bytes and (count := connection.recv_into(view[filled:])):
            filled += count
        return buffer if filled == nr_bytes else buffer[:filled]

    association.dul.socket.recv = receive  # type: ignore[method-assign,union-attr]


def held_data_set(event: Event) -> Iterator[bytes]:
    if isinstance(getattr(event.request, "DataSet", None), _Overflow):
        raise RefusedError(Failure.OUT_OF_RESOURCES, "The object is too large to hold in memory")
    yield event.encoded_dataset(include_meta=False)
