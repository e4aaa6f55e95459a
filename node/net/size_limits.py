"""Bounds the memory that a peer can make the node use."""

import socket
import zlib
from io import BytesIO

from pynetdicom.association import Association
from pynetdicom.events import Event

from dcenode.node.config.settings import Limits
from dcenode.node.net.entity import MAX_PDU_BYTES
from dcenode.node.net.objects import Failure, RefusedError

_TOLERATED_PDU_BYTES = 4 * MAX_PDU_BYTES
_MAX_COMMAND_BYTES = 64 * 1024
_MAX_UNANSWERED_REQUESTS = 2  # asynchronous operation is never negotiated
_INFLATE_STEP_BYTES = 4096  # grows at most about a thousandfold


class _Overflow(BytesIO):
    """Swallows the rest of an object that is too big, so that its sender can get a status."""

    def write(self, _data: object, /) -> int:
        return 0


def limit_reads(association: Association, connection: socket.socket, limits: Limits) -> None:
    """pynetdicom itself reads whatever length a peer announces, 4 kB at a time."""

    def receive(nr_bytes: int) -> bytearray:
        message = association.dimse.message
        if (
            nr_bytes > _TOLERATED_PDU_BYTES
            or association.dimse.msg_queue.qsize() > _MAX_UNANSWERED_REQUESTS
            or (message and message.encoded_command_set.tell() > _MAX_COMMAND_BYTES)
        ):
            raise ConnectionAbortedError("the peer broke the protocol's limits")
        if message and message.data_set and message.data_set.tell() > limits.object_bytes:
            message.data_set = _Overflow()
        buffer = bytearray(nr_bytes)
        view, filled = memoryview(buffer), 0
        while filled < nr_bytes and (count := connection.recv_into(view[filled:])):
            filled += count
        return buffer if filled == nr_bytes else buffer[:filled]

    association.dul.socket.recv = receive  # type: ignore[method-assign,union-attr]


def checked_data_set(event: Event, limits: Limits) -> bytes:
    data_set = event.encoded_dataset(include_meta=False)
    overflowed = isinstance(getattr(event.request, "DataSet", None), _Overflow)
    if overflowed or len(data_set) > limits.object_bytes:
        raise RefusedError(Failure.OUT_OF_RESOURCES, f"The object is over {limits.object_mb:g} MB")
    if event.context.transfer_syntax.is_deflated:
        _check_inflated_size(data_set, limits.inflated_bytes)
    return data_set


def _check_inflated_size(deflated: bytes, limit_bytes: int) -> None:
    inflater, size_bytes = zlib.decompressobj(-zlib.MAX_WBITS), 0
    for start in range(0, len(deflated), _INFLATE_STEP_BYTES):
        try:
            size_bytes += len(inflater.decompress(deflated[start : start + _INFLATE_STEP_BYTES]))
        except zlib.error as error:
            raise RefusedError(Failure.CANNOT_UNDERSTAND, "The object does not inflate") from error
        if size_bytes > limit_bytes:
            message = f"The object inflates to over {limit_bytes / 1_000_000:g} MB"
            raise RefusedError(Failure.OUT_OF_RESOURCES, message)
        if inflater.eof:
            return
