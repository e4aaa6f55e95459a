"""Streams C-STORE requests from the socket to the disk, inside a pynetdicom association.

pynetdicom hands each PDU between two polling threads and holds an object in memory. While only
C-STOREs come, this reads them in one blocking loop instead. It runs in place of one method of one
association, and gives every other PDU or message back to pynetdicom, unread.
"""

import select
import socket
import ssl
import struct
from collections.abc import Iterator

from pynetdicom.association import Association

from dcenode.node.config.settings import Settings
from dcenode.node.dicom.elements import ALL_TAGS, Elements, Walk
from dcenode.node.dicom.files import OverLimitError
from dcenode.node.net.entity import acknowledge_at_once
from dcenode.node.net.objects import CutOffError
from dcenode.node.net.size_limits import MAX_COMMAND_BYTES, TOLERATED_PDU_BYTES, limit_reads
from dcenode.node.net.storing import Answer, Request, Storing

_P_DATA = 0x04
_IS_COMMAND, _IS_LAST = 1, 2
_DATA_TRANSFER, _CONNECTION_CLOSED = "Sta6", "Evt17"  # in the standard's state machine
_PDU_HEAD, _FRAGMENT_HEAD = struct.Struct(">BxL"), struct.Struct(">LBB")
_SOP_CLASS, _COMMAND, _MESSAGE_ID, _DATA_SET_TYPE, _INSTANCE = 0x2, 0x100, 0x110, 0x800, 0x1000
_C_STORE_REQUEST, _C_STORE_RESPONSE, _NO_DATA_SET = b"\x01\x00", b"\x01\x80", b"\x01\x01"
_LONGEST_UID_BYTES = 256
_LONGEST_OTHER_DATA_SET_BYTES = 16_000_000  # a commitment report on 100,000 instances
_READ_BYTES, _TLS_RECORD_BYTES = 2**18, 2**14
_LINGER_S = 1  # then pynetdicom polls again, and applies its idle time-out


class DataPath:
    def __init__(
        self, association: Association, connection: socket.socket, settings: Settings
    ) -> None:
        self._association = association
        self._connection = connection
        self._linger_ms = 1000 * min(_LINGER_S, settings.timeouts.network_s)
        self._is_tls = isinstance(connection, ssl.SSLSocket)
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)
        self._unread = memoryview(b"")
        self._pdu_bytes_left = 0
        self.storing: Storing | None = None
        limit_reads(association, self, _LONGEST_OTHER_DATA_SET_BYTES)
        self._read_as_usual = association.dul._read_pdu_data
        association.dul._read_pdu_data = self._read  # type: ignore[method-assign]

    def recv_into(self, buffer: memoryview) -> int:
        """What pynetdicom reads from."""
        if not self._unread:
            return self._connection.recv_into(buffer)
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count

    def _read(self) -> None:
        association, dul = self._association, self._association.dul
        if not (
            self.storing
            and dul.state_machine.current_state == _DATA_TRANSFER
            and dul.event_queue.empty()
            and association.dimse.message is None
        ):
            self._read_as_usual()
            return
        association._reactor_checkpoint.clear()  # its other thread stops polling
        try:
            while self._has_more() and self._serve_message(self.storing):
                pass
        except (CutOffError, OSError):
            self._unread = memoryview(b"")
            dul.event_queue.put(_CONNECTION_CLOSED)
        finally:
            dul._idle_timer.restart()
            association._reactor_checkpoint.set()
        while self._unread:  # pynetdicom would not know that these bytes are waiting
            self._read_as_usual()

    def _has_more(self) -> bool:
        connection = self._connection
        return bool(
            self._unread
            or self._pdu_bytes_left
            or (isinstance(connection, ssl.SSLSocket) and connection.pending())
            or self._poller.poll(self._linger_ms)
        )

    def _serve_message(self, storing: Storing) -> bool:
        """False if it is one for pynetdicom."""
        try:
            context_id, encoded = self._read_command()
        except _NoDataError:
            return False
        command = _store_request(encoded)
        context = self._association._accepted_cx.get(context_id)
        if command is None or context is None:
            self._give_back(context_id, encoded)
            return False
        syntax = context.transfer_syntax[0].encode()
        request = Request(command.raw(_SOP_CLASS), command.raw(_INSTANCE), syntax)
        data_set = self._data_set(context_id)
        try:
            answer = storing.answer(request, data_set)
            for _ in data_set:  # the rest of a refused object
                pass
        except _NoDataError:
            return False
        self._respond(context_id, _response(command, answer))
        return True

    def _read_command(self) -> tuple[int, bytes]:
        command = bytearray()
        while True:
            context_id, control, length = self._next_fragment()
            if not control & _IS_COMMAND or len(command) + length > MAX_COMMAND_BYTES:
                raise CutOffError
            command += self._take(length)
            if control & _IS_LAST:
                return context_id, bytes(command)

    def _data_set(self, context_id: int) -> Iterator[bytes]:
        try:
            control = 0
            while not control & _IS_LAST:
                its_context_id, control, length = self._next_fragment()
                if control & _IS_COMMAND or its_context_id != context_id:
                    raise CutOffError
                yield self._take(length)
        except OSError as error:  # the connection's, which must not be taken for the disk's
            raise CutOffError from error

    def _next_fragment(self) -> tuple[int, int, int]:
        """Its presentation context, its control bits and its length."""
        while not self._pdu_bytes_left:
            head = self._take(_PDU_HEAD.size)
            kind, length = _PDU_HEAD.unpack(head)
            if kind != _P_DATA or length > TOLERATED_PDU_BYTES:
                self._unread = memoryview(head + self._unread)
                raise _NoDataError
            self._pdu_bytes_left = length
        length, context_id, control = _FRAGMENT_HEAD.unpack(self._take(_FRAGMENT_HEAD.size))
        self._pdu_bytes_left -= length + 4
        if length < 2 or self._pdu_bytes_left < 0:
            raise CutOffError
        return context_id, control, length - 2

    def _take(self, count: int) -> bytes:
        parts = []
        while count > len(self._unread):
            parts.append(self._unread)
            count -= len(self._unread)
            most_bytes = _TLS_RECORD_BYTES if self._is_tls else _READ_BYTES
            self._unread = memoryview(self._connection.recv(most_bytes))
            if not self._unread:
                raise CutOffError
        parts.append(self._unread[:count])
        self._unread = self._unread[count:]
        return b"".join(parts)

    def _give_back(self, context_id: int, command: bytes) -> None:
        """As one fragment, followed by the rest of its PDU."""
        start = _pdu(context_id, _IS_COMMAND | _IS_LAST, command, self._pdu_bytes_left)
        self._unread, self._pdu_bytes_left = memoryview(start + self._unread), 0

    def _respond(self, context_id: int, response: bytes) -> None:
        longest_pdu = self._association.requestor.maximum_length or TOLERATED_PDU_BYTES
        step = max(1, longest_pdu - _FRAGMENT_HEAD.size)
        for start in range(0, len(response), step):
            control = _IS_COMMAND | (_IS_LAST if start + step >= len(response) else 0)
            self._connection.sendall(_pdu(context_id, control, response[start : start + step]))
        acknowledge_at_once(self._connection)


class _NoDataError(CutOffError):
    """The next PDU is a release, an abort or nonsense, and is left for pynetdicom."""


def _store_request(encoded: bytes) -> Elements | None:
    try:
        command, _ = Walk(encoded, max_depth=0).data_set(0, ALL_TAGS)
    except OverLimitError:
        return None
    is_store = (
        command.raw(_COMMAND) == _C_STORE_REQUEST
        and command.raw(_DATA_SET_TYPE) not in (b"", _NO_DATA_SET)
        and len(command.raw(_MESSAGE_ID)) == 2
        and all(0 < len(command.raw(tag)) <= _LONGEST_UID_BYTES for tag in (_SOP_CLASS, _INSTANCE))
    )
    return command if is_store else None


def _response(request: Elements, answer: Answer) -> bytes:
    comment = answer.comment.encode()
    values = {
        _SOP_CLASS: request.raw(_SOP_CLASS),
        _COMMAND: _C_STORE_RESPONSE,
        0x0120: request.raw(_MESSAGE_ID),
        _DATA_SET_TYPE: _NO_DATA_SET,
        0x0900: struct.pack("<H", answer.status),
        0x0902: comment + b" " * (len(comment) % 2),
        _INSTANCE: request.raw(_INSTANCE),
    }
    elements = b"".join(
        [struct.pack("<HHL", 0, tag, len(value)) + value for tag, value in values.items() if value]
    )
    return struct.pack("<HHLL", 0, 0, 4, len(elements)) + elements


def _pdu(context_id: int, control: int, fragment: bytes, more_bytes: int = 0) -> bytes:
    head = _PDU_HEAD.pack(_P_DATA, _FRAGMENT_HEAD.size + len(fragment) + more_bytes)
    return head + _FRAGMENT_HEAD.pack(len(fragment) + 2, context_id, control) + fragment
