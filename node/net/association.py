"""One incoming association, from its request to its end."""

import socket
from collections.abc import Callable

import structlog
from pydicom.dataset import Dataset
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.events import Event

from dcenode.node.config.logs import loggable
from dcenode.node.config.settings import Settings
from dcenode.node.net.contexts import accepted_contexts, as_storage_classes
from dcenode.node.net.entity import tune
from dcenode.node.net.gate import Gate, Rejection
from dcenode.node.net.objects import Failure, Intake, ReceivedObject, RefusedError
from dcenode.node.net.size_limits import checked_data_set, limit_reads

OpenIntake = Callable[[str], Intake]  # is given the sender, as AE@ADDRESS

_SUCCESS = 0x0000
_PREAMBLE = bytes(128) + b"DICM"
_ERROR_COMMENT_LENGTH = 64

log = structlog.get_logger()


class IncomingAssociation:
    def __init__(
        self, association: Association, settings: Settings, gate: Gate, open_intake: OpenIntake
    ) -> None:
        self._association = association
        self._settings = settings
        self._gate = gate
        self._open_intake = open_intake
        self._intake: Intake | None = None

    def run(self, connection: socket.socket) -> None:
        association = self._association
        tune(connection, self._settings)
        limit_reads(association, connection, self._settings.limits)
        association.bind(evt.EVT_REQUESTED, self._negotiate)
        association.bind(
            evt.EVT_SOP_COMMON,
            lambda _: as_storage_classes(association.acceptor.supported_contexts),
        )
        association.bind(evt.EVT_C_STORE, self._store)
        association.bind(evt.EVT_CONN_CLOSE, self._stop_awaiting_request)
        association.start()
        # Only now is no object still being stored, however the association ended.
        association.join()
        if self._intake:
            self._intake.close()

    @property
    def _sender(self) -> str:
        requestor = self._association.requestor
        return f"{requestor.ae_title}@{requestor.address}"

    def _negotiate(self, _event: Event) -> None:
        """If this fails, the association has no context and can do nothing."""
        association, requestor = self._association, self._association.requestor
        requestor.ae_title = requestor.primitive.calling_ae_title  # type: ignore[union-attr]
        if self._gate.knows(requestor.address, requestor.ae_title):
            association.acceptor.supported_contexts = accepted_contexts(
                requestor.requested_contexts
            )
        else:
            Rejection.UNKNOWN_CALLING_AE_TITLE.log(sender=self._sender)
            association.acse.send_reject(*Rejection.UNKNOWN_CALLING_AE_TITLE.value)
            association.kill()  # waits until the answer has gone

    def _stop_awaiting_request(self, _event: Event) -> None:
        """pynetdicom would hold the place until its time-out, though the peer has gone."""
        if self._association.requestor.primitive is None:
            self._association.dul.to_user_queue.put(None)  # type: ignore[arg-type]

    def _store(self, event: Event) -> int | Dataset:
        try:
            data_set = checked_data_set(event, self._settings.limits)
            self._intake = self._intake or self._open_intake(self._sender)
            file_header = _PREAMBLE + encode_file_meta(event.file_meta)
            self._intake.store(ReceivedObject(file_header, data_set))
        except RefusedError as error:
            return self._refusal(error.status, str(error))
        except Exception as error:  # noqa: BLE001 - the sender must hear of any failure
            return self._refusal(Failure.PROCESSING_FAILURE, f"Not stored: {loggable(error)}")
        return _SUCCESS

    def _refusal(self, status: Failure, cause: str) -> Dataset:
        log.warning("refused", sender=self._sender, status=f"0x{status:04X}", cause=cause)
        answer = Dataset()
        answer.Status = int(status)
        comment = cause.encode("ascii", "replace").decode().replace("\\", "/")
        answer.ErrorComment = comment[:_ERROR_COMMENT_LENGTH]
        return answer
