"""Empties the outbox of one destination, so that a dead one holds up no other."""

from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

import structlog
from pydicom import Dataset, uid

from dcenode.node.config.destinations import Destination, WebAddress
from dcenode.node.config.logs import loggable
from dcenode.node.config.settings import Settings
from dcenode.node.dicom.files import UnreadableFileError, read_file
from dcenode.node.net.requestor import REFUSES_CLASS, UnreachableError
from dcenode.node.net.sender import NotStoredError, Sender
from dcenode.node.net.web_sender import WebSender
from dcenode.node.services.back_off import back_off
from dcenode.node.services.stopping import Stop
from dcenode.node.services.waiting import Waiter
from dcenode.node.store import outbox, processes
from dcenode.node.store.backend import Bell
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder

_PAUSE_AFTER_ERROR_S = 2
_PLAIN_SR_ADVICE = (
    "; set plain_sr = true and reprocess the job, or take the report out of `objects`"
)

log = structlog.get_logger()


@dataclass(frozen=True)
class _Outage:
    """While it lasts only the batch that met it is tried, so a try's cost does not grow."""

    batch: list[int]
    last_try_at: datetime
    next_try_at: datetime


class Courier:
    def __init__(
        self,
        database: Database,
        folder: DataFolder,
        settings: Settings,
        destination: Destination,
        process_id: str = "",
    ) -> None:
        self._database = database
        self._folder = folder
        self._retries = settings.outbox
        self._destination = str(destination)
        self._process_id = process_id
        address = destination.address
        self._sender = (
            WebSender(settings, destination, address)
            if isinstance(address, WebAddress)
            else Sender(settings, address)
        )
        self._outage: _Outage | None = None
        self._draining = Stop()
        self._is_cut_off = False

    def run(self) -> None:
        """Until it is told to drain, and nothing more is due."""
        had_duty = False
        with closing(Waiter(self._database, Bell.HISTORY, self._draining)) as waiter:
            while not self._is_cut_off:
                is_last_look = self._draining.received
                try:
                    looked_at, has_duty = self._database.clock(), self._has_duty()
                    if has_duty and not had_duty:  # its settings or its host may do better
                        outbox.hasten(self._database, self._destination)
                        self._outage = None
                    had_duty = has_duty
                    if has_duty and self.deliver_due():
                        continue
                    if not is_last_look:
                        waiter.wait(
                            outbox.next_due_at(self._database, self._destination, looked_at)
                        )
                except Exception as error:  # noqa: BLE001 - the outbox must outlast any fault
                    cause = loggable(error)
                    log.error("cannot deliver", destination=self._destination, cause=cause)
                    self._draining.wait(_PAUSE_AFTER_ERROR_S)
                if is_last_look:
                    return

    def drain(self) -> None:
        self._draining.set()

    def cut_off(self) -> None:
        """A report that is on its way is sent again later, with the same UIDs."""
        self._is_cut_off = True
        self._sender.interrupt()

    def deliver_due(self) -> bool:
        """Tries one batch, and says whether there was one."""
        if not (batch := self._next_batch()):
            return False
        self._outage = None
        untried = {one: data for one in batch if (data := self._read(one))}
        try:
            if untried:
                self._send(untried)
        except UnreachableError as error:
            is_outage = not str(error).startswith(REFUSES_CLASS)
            self._postpone(list(untried), str(error), is_outage=is_outage)
        return True

    def _has_duty(self) -> bool:
        return processes.has_duty(self._database, self._process_id, f"send to {self._destination}")

    def _next_batch(self) -> list[outbox.Delivery]:
        database, destination = self._database, self._destination
        if outage := self._outage:
            # A new result, or an operator's retry, brings the try forward.
            news_at = outbox.next_due_at(database, destination, outage.last_try_at)
            if min(news_at or outage.next_try_at, outage.next_try_at) > database.clock():
                return []
            if batch := outbox.pending(database, destination, outage.batch):
                return batch
        return outbox.due(database, destination)

    def _send(self, untried: dict[outbox.Delivery, Dataset]) -> None:
        with self._sender.connected(data.SOPClassUID for data in untried.values()) as store:
            for delivery, data in list(untried.items()):
                if self._is_cut_off or not self._has_duty():
                    return
                try:
                    if outbox.is_still_owed(self._database, delivery):
                        store(data)
                        outbox.mark_sent(self._database, delivery)
                        log.info("sent", job=delivery.job_id, destination=self._destination)
                except NotStoredError as error:
                    self._postpone([delivery], str(error))
                del untried[delivery]

    def _read(self, delivery: outbox.Delivery) -> Dataset | None:
        try:
            data = read_file(self._folder.root / delivery.file, pixels=True)
        except UnreadableFileError as error:
            problem = error.problem
        else:
            if data.get("SOPInstanceUID") == delivery.uid and "SOPClassUID" in data:
                return data
            problem = "is not the object that was made; reprocess the job"
        self._postpone([delivery], f"{delivery.file} {problem}")
        return None

    def _postpone(
        self, failed: list[outbox.Delivery], problem: str, *, is_outage: bool = False
    ) -> None:
        if not failed or self._is_cut_off:
            return
        if problem.startswith(REFUSES_CLASS) and uid.Comprehensive3DSRStorage.name in problem:
            problem += _PLAIN_SR_ADVICE
        delay = back_off(max(delivery.failures for delivery in failed), self._retries)
        with self._database.write() as transaction:
            outbox.postpone(transaction, failed, problem, delay)
            if is_outage:
                outbox.explain_wait(transaction, self._destination, problem)
                self._outage = _Outage(
                    [one.id for one in failed], transaction.now, transaction.now + delay
                )
        log.warning(
            "not sent",
            destination=self._destination,
            objects=len(failed),
            cause=problem,
            retry_in_s=f"{delay.total_seconds():g}",
        )
