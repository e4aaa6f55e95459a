"""Empties the outbox of one destination, so that a dead one holds up no other."""

import threading
from datetime import timedelta

import structlog
from pydicom import Dataset

from dcenode.node.config.destinations import Destination, WebAddress
from dcenode.node.config.logs import loggable
from dcenode.node.config.settings import Outbox, Settings
from dcenode.node.dicom.files import UnreadableFileError, read_file
from dcenode.node.net.requestor import UnreachableError
from dcenode.node.net.sender import NotStoredError, Sender
from dcenode.node.net.web_sender import WebSender
from dcenode.node.store import outbox
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder

_POLL_S = 0.05
_PAUSE_AFTER_ERROR_S = 5
_WAIT_FOR_SEND_S = 2
_MOST_DOUBLINGS = 40

log = structlog.get_logger()


def back_off(earlier_failures: int, settings: Outbox) -> timedelta:
    delay_s = settings.first_retry_s * 2 ** min(earlier_failures, _MOST_DOUBLINGS)
    return timedelta(seconds=min(delay_s, settings.longest_retry_s))


class Courier:
    def __init__(
        self, database: Database, folder: DataFolder, settings: Settings, destination: Destination
    ) -> None:
        self._database = database
        self._folder = folder
        self._retries = settings.outbox
        self._destination = str(destination)
        address = destination.address
        self._sender = (
            WebSender(settings, destination, address)
            if isinstance(address, WebAddress)
            else Sender(settings, address)
        )
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """A report cut off here is sent again at the next start, with the same UIDs."""
        self._stopping.set()
        self._thread.join(_WAIT_FOR_SEND_S)
        self._sender.interrupt()
        self._thread.join(_WAIT_FOR_SEND_S)

    def deliver_due(self) -> None:
        due = outbox.due(self._database, self._destination)
        readable = [(delivery, data) for delivery in due if (data := self._read(delivery))]
        if not readable:
            return
        try:
            with self._sender.connected(data.SOPClassUID for _, data in readable) as store:
                for delivery, data in readable:
                    if self._stopping.is_set():
                        return
                    try:
                        store(data)
                    except NotStoredError as error:
                        self._postpone([delivery], str(error))
                    else:
                        outbox.mark_sent(self._database, delivery)
                        log.info("sent", job=delivery.job_id, destination=self._destination)
        except UnreachableError as error:
            self._postpone(outbox.pending(self._database, self._destination), str(error))

    def _run(self) -> None:
        while not self._stopping.wait(_POLL_S):
            try:
                self.deliver_due()
            except Exception as error:  # noqa: BLE001 - the outbox must outlast any fault
                log.error("cannot deliver", destination=self._destination, cause=loggable(error))
                self._stopping.wait(_PAUSE_AFTER_ERROR_S)

    def _read(self, delivery: outbox.Delivery) -> Dataset | None:
        try:
            return read_file(self._folder.root / delivery.file, pixels=True)
        except UnreadableFileError as error:
            self._postpone([delivery], f"{delivery.file} {error.problem}")
            return None

    def _postpone(self, failed: list[outbox.Delivery], problem: str) -> None:
        if failed:
            delay = back_off(max(delivery.failures for delivery in failed), self._retries)
            outbox.postpone(self._database, failed, problem, delay)
            log.warning(
                "not sent",
                destination=self._destination,
                objects=len(failed),
                cause=problem,
                retry_in_s=f"{delay.total_seconds():g}",
            )
