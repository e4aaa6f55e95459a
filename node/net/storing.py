"""Answers the C-STORE requests of one association."""

import structlog
from pydicom.dataset import Dataset
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.events import Event

from dcenode.node.config.logs import loggable
from dcenode.node.config.settings import Limits
from dcenode.node.net.objects import Failure, Intake, ReceivedObject, Reception, RefusedError
from dcenode.node.net.size_limits import checked_data_set

_SUCCESS = 0x0000
_PREAMBLE = bytes(128) + b"DICM"
_ERROR_COMMENT_LENGTH = 64

log = structlog.get_logger()


class Storing:
    """Close it once the association has ended."""

    def __init__(self, reception: Reception, limits: Limits, sender: str) -> None:
        self._reception = reception
        self._limits = limits
        self._sender = sender
        self._intake: Intake | None = None

    def handle(self, event: Event) -> int | Dataset:
        """For pynetdicom's EVT_C_STORE."""
        try:
            data_set = checked_data_set(event, self._limits)
            self._intake = self._intake or self._reception.open(self._sender)
            file_header = _PREAMBLE + encode_file_meta(event.file_meta)
            self._intake.store(ReceivedObject(file_header, data_set))
        except RefusedError as error:
            return self._refusal(error.status, str(error))
        except Exception as error:  # noqa: BLE001 - the sender must hear of any failure
            return self._refusal(Failure.PROCESSING_FAILURE, f"Not stored: {loggable(error)}")
        return _SUCCESS

    def close(self) -> None:
        if self._intake:
            self._intake.close()

    def _refusal(self, status: Failure, cause: str) -> Dataset:
        log.warning("refused", sender=self._sender, status=f"0x{status:04X}", cause=cause)
        answer = Dataset()
        answer.Status = int(status)
        comment = cause.encode("ascii", "replace").decode().replace("\\", "/")
        answer.ErrorComment = comment[:_ERROR_COMMENT_LENGTH]
        return answer
