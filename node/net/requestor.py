"""Opens an association to a peer, or says why it cannot."""

import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.events import Event, EventHandlerType
from pynetdicom.pdu import A_ASSOCIATE_RJ
from pynetdicom.pdu_primitives import SCP_SCU_RoleSelectionNegotiation
from pynetdicom.presentation import PresentationContext, build_context
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from dcenode.models.errors import InputError
from dcenode.node.config.destinations import DicomAddress
from dcenode.node.config.settings import Settings
from dcenode.node.config.tls import tls_problem
from dcenode.node.net.entity import MAX_PDU_BYTES, hang_up, new_entity, tune
from dcenode.node.net.responses import KEEP_RESPONSES
from dcenode.node.net.size_limits import limit_reads

REFUSES_CLASS = (
    "it does not accept "  # begins the cause when the peer is up, but wants no such class
)


class UnreachableError(Exception):
    """Nothing can be asked of the peer now."""


class Requestor:
    """For one thread; only `interrupt` may be called from another."""

    def __init__(self, settings: Settings, peer: DicomAddress) -> None:
        self._settings = settings
        self._peer = peer
        self._tls = settings.tls if settings.tls and peer not in settings.tls.plain else None
        self._entity = new_entity(settings)
        self._connection: socket.socket | None = None
        self._rejection: A_ASSOCIATE_RJ | None = None
        self._tls_error: OSError | None = None

    @contextmanager
    def associated(
        self,
        contexts: Sequence[PresentationContext],
        roles: Sequence[SCP_SCU_RoleSelectionNegotiation] = (),
        handlers: Sequence[EventHandlerType] = (),
    ) -> Iterator[Association]:
        self._connection = self._rejection = self._tls_error = None
        try:
            association = self._entity.associate(
                self._peer.host,
                self._peer.port,
                list(contexts),
                self._peer.ae_title,
                max_pdu=MAX_PDU_BYTES,
                ext_neg=list(roles),
                tls_args=self._tls_arguments(),
                evt_handlers=[
                    KEEP_RESPONSES,
                    (evt.EVT_CONN_OPEN, self._prepare),
                    (evt.EVT_PDU_RECV, self._note_rejection),
                    *handlers,
                ],
            )
        except InputError as error:
            raise UnreachableError(str(error)) from error
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "the host name is not valid"
            raise UnreachableError(f"cannot connect: {cause}") from error
        if not association.is_established:
            raise UnreachableError(self._why_not(association))
        try:
            yield association
        finally:
            association.release()

    def echo(self) -> None:
        with self.associated([build_context(Verification)]) as association:
            if association.send_c_echo().get("Status") != 0:
                raise UnreachableError("it did not answer the C-ECHO with Success")

    def interrupt(self) -> None:
        if connection := self._connection:
            hang_up(connection)

    def _tls_arguments(self) -> tuple[ssl.SSLContext, str] | None:
        if self._tls is None:
            return None
        requestor = self

        class Socket(ssl.SSLSocket):
            """pynetdicom tells only its log why a handshake failed."""

            def do_handshake(self, *arguments: Any) -> None:
                try:
                    super().do_handshake(*arguments)
                except OSError as error:
                    requestor._tls_error = error
                    raise

        context = self._tls.context(server=False)
        context.sslsocket_class = Socket
        return context, self._peer.host

    def _prepare(self, event: Event) -> None:
        if event.assoc.dul.socket and (connection := event.assoc.dul.socket.socket):
            self._connection = connection
            tune(event.assoc, connection, self._settings)
            limit_reads(event.assoc, connection, self._settings.limits.object_bytes)

    def _note_rejection(self, event: Event) -> None:
        """pynetdicom takes a very quick rejection for a lost connection."""
        if isinstance(event.pdu, A_ASSOCIATE_RJ):
            self._rejection = event.pdu

    def _why_not(self, association: Association) -> str:
        if self._tls_error:
            return f"the TLS handshake failed: {tls_problem(self._tls_error)}"
        if self._connection is None:
            return "cannot connect; check that it is running, and its host and port"
        if self._rejection:
            return f"it rejected the association: {self._rejection.reason_str}"
        if refused := association.rejected_contexts:
            names = (context.abstract_syntax.name for context in refused if context.abstract_syntax)
            return REFUSES_CLASS + ", ".join(names)
        # Under TLS 1.3 a refusal of the client's certificate comes after the handshake.
        hint = "; check that it trusts the node's certificate" if self._tls else ""
        return f"it aborted or did not answer the association request{hint}"
