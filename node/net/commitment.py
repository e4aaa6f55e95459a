"""Asks an archive to take responsibility for objects, and reads its answer."""

import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from pydicom import uid
from pydicom.dataset import Dataset
from pynetdicom import evt
from pynetdicom.events import Event
from pynetdicom.presentation import build_context
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from dcenode.node.dicom.attributes import Attributes
from dcenode.node.net.contexts import COMMITMENT_CLASS, COMMITMENT_SYNTAXES
from dcenode.node.net.requestor import Requestor, UnreachableError

_WELL_KNOWN_INSTANCE = uid.UID("1.2.840.10008.1.20.1.1")
_REQUEST_COMMITMENT = 1
_SUCCESS, _INVALID_ARGUMENT = 0x0000, 0x0115
_LINGER_S = 3  # after which the archive must open an association of its own
_POLL_S = 0.05
_FAILURES = {
    0x0110: "processing failure",
    0x0112: "no such object",
    0x0119: "another SOP class",
    0x0122: "SOP class not supported",
    0x0131: "duplicate transaction",
    0x0213: "resource limitation",
}


class Reference(NamedTuple):
    sop_class: str
    uid: str


@dataclass(frozen=True)
class Answer:
    transaction_uid: str
    committed: frozenset[Reference]
    causes: tuple[str, ...]  # of failure


Take = Callable[[Answer], bool]  # says whether the answer is to an open request


def handle_report(event: Event, take: Take) -> tuple[int, None]:
    """For pynetdicom's EVT_N_EVENT_REPORT, on an association in either direction."""
    report = Attributes(event.event_information)
    failed = report.items("FailedSOPSequence")
    committed = set(map(_reference, report.items("ReferencedSOPSequence")))
    failed_uids = {_reference(one).uid for one in failed}
    causes = {_FAILURES.get(one.integer("FailureReason") or 0, "no cause given") for one in failed}
    answer = Answer(
        report.text("TransactionUID"),
        frozenset(one for one in committed if one.uid not in failed_uids),
        tuple(sorted(causes)),
    )
    return _SUCCESS if take(answer) else _INVALID_ARGUMENT, None


class Committer(Requestor):
    def ask(
        self,
        transaction_uid: str,
        objects: Collection[Reference],
        take: Take,
        is_over: Callable[[], bool],
    ) -> None:
        answering: list[threading.Thread] = []

        def handle(event: Event) -> tuple[int, None]:
            answering.append(threading.current_thread())
            return handle_report(event, take)

        context = build_context(COMMITMENT_CLASS, list(COMMITMENT_SYNTAXES))
        with self.associated([context], handlers=[(evt.EVT_N_EVENT_REPORT, handle)]) as association:
            try:
                status, _ = association.send_n_action(
                    _request(transaction_uid, objects),
                    _REQUEST_COMMITMENT,
                    COMMITMENT_CLASS,
                    _WELL_KNOWN_INSTANCE,
                )
            except RuntimeError as error:
                raise UnreachableError("it ended the association") from error
            if "Status" not in status:
                raise UnreachableError("it aborted or did not answer the N-ACTION")
            if code_to_category(status.Status) not in (STATUS_SUCCESS, STATUS_WARNING):
                raise UnreachableError(f"it answered with status 0x{status.Status:04X}")
            deadline = time.monotonic() + _LINGER_S
            while association.is_established and time.monotonic() < deadline and not is_over():
                time.sleep(_POLL_S)
            for thread in answering:  # its response must leave before the release does
                thread.join(self._settings.timeouts.dimse_s)


def _request(transaction_uid: str, objects: Collection[Reference]) -> Dataset:
    request = Dataset()
    request.TransactionUID = transaction_uid
    request.ReferencedSOPSequence = []
    for one in sorted(objects):
        item = Dataset()
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = one
        request.ReferencedSOPSequence.append(item)
    return request


def _reference(item: Attributes) -> Reference:
    return Reference(item.text("ReferencedSOPClassUID"), item.text("ReferencedSOPInstanceUID"))
