"""Sends objects to one destination by C-STORE."""

import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from pydicom import uid
from pydicom.dataset import Dataset
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.pdu import A_ASSOCIATE_RJ
from pynetdicom.presentation import build_context
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from dcenode.node.config.destinations import DicomAddress
from dcenode.node.config.settings import Settings
from dcenode.node.net.entity import hang_up, new_entity, tune
from dcenode.node.net.size_limits import limit_reads

_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)


class UnreachableError(Exception):
    """Nothing can be sent to the destination now."""


class NotStoredError(Exception):
    """The destination did not take this object; it may take others."""


class Sender:
    """For one thread; only `interrupt` may be called from another."""

    def __init__(self, settings: Settings, destination: DicomAddress) -> None:
        self._settings = settings
        self._destination = destination
        self._entity = new_entity(settings)
        self._connection: socket.socket | None = None
        self._rejection: A_ASSOCIATE_RJ | None = None

    @contextmanager
    def connected(self, sop_classes: Iterable[uid.UID]) -> Iterator[Callable[[Dataset], None]]:
        """Gives the function that stores one object."""
        self._connection = self._rejection = None
        try:
            association = self._entity.associate(
                self._destination.host,
                self._destination.port,
                [build_context(sop_class, list(_SYNTAXES)) for sop_class in set(sop_classes)],
                self._destination.ae_title,
                evt_handlers=[
                    (evt.EVT_CONN_OPEN, self._prepare),
                    (evt.EVT_PDU_RECV, self._note_rejection),
                ],
            )
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "the host name is not valid"
            raise UnreachableError(f"cannot connect: {cause}") from error
        if not association.is_established:
            raise UnreachableError(self._why_not(association))
        try:
            yield partial(_store, association)
        finally:
            association.release()

    def interrupt(self) -> None:
        if connection := self._connection:
            hang_up(connection)

    def _prepare(self, event: Event) -> None:
        if event.assoc.dul.socket and (connection := event.assoc.dul.socket.socket):
            self._connection = connection
            tune(connection, self._settings)
            limit_reads(event.assoc, connection, self._settings.limits)

    def _note_rejection(self, event: Event) -> None:
        """pynetdicom takes a very quick rejection for a lost connection."""
        if isinstance(event.pdu, A_ASSOCIATE_RJ):
            self._rejection = event.pdu

    def _why_not(self, association: Association) -> str:
        if self._connection is None:
            return "cannot connect; check that it is running, and its host and port"
        if self._rejection:
            return f"it rejected the association: {self._rejection.reason_str}"
        if refused := association.rejected_contexts:
            names = (context.abstract_syntax.name for context in refused if context.abstract_syntax)
            return f"it does not accept {', '.join(names)}"
        return "it aborted or did not answer the association request"


def _store(association: Association, dataset: Dataset) -> None:
    """A warning counts as stored, and no answer as not."""
    try:
        status = association.send_c_store(dataset).get("Status")
    except RuntimeError as error:
        raise UnreachableError("it ended the association") from error
    except ValueError as error:
        raise NotStoredError(f"it does not accept {dataset.SOPClassUID.name}") from error
    if status is None:
        association.abort()
        raise NotStoredError("it aborted or did not answer the C-STORE")
    if code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
        raise NotStoredError(f"it answered with status 0x{status:04X}")
