"""One incoming association, from its request to its end."""

import socket
from collections.abc import Sequence

from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.events import Event, EventHandlerType
from pynetdicom.pdu_primitives import A_RELEASE

from dcenode.node.config.settings import Settings
from dcenode.node.net.contexts import accepted_contexts, as_storage_classes
from dcenode.node.net.data_path import DataPath
from dcenode.node.net.entity import tune
from dcenode.node.net.gate import Gate, Rejection
from dcenode.node.net.objects import Reception
from dcenode.node.net.storing import Storing


class IncomingAssociation:
    def __init__(
        self,
        association: Association,
        settings: Settings,
        gate: Gate,
        reception: Reception,
        handlers: Sequence[EventHandlerType],
    ) -> None:
        self._association = association
        self._settings = settings
        self._gate = gate
        self._reception = reception
        self._handlers = handlers

    def run(self, connection: socket.socket) -> None:
        association = self._association
        tune(association, connection, self._settings)
        self._data_path = DataPath(association, connection, self._settings)
        association.bind(evt.EVT_ACSE_RECV, self._finish_before_release)
        association.bind(evt.EVT_REQUESTED, self._negotiate)
        association.bind(
            evt.EVT_SOP_COMMON,
            lambda _: as_storage_classes(association.acceptor.supported_contexts),
        )
        for handler in self._handlers:
            association.bind(*handler)
        association.bind(evt.EVT_CONN_CLOSE, self._stop_awaiting_request)
        association.start()
        # Only now is no object still being stored, however the association ended.
        association.join()
        association.dimse.message = None  # or half a message would stay until a garbage collection
        self._finish()

    def _finish_before_release(self, event: Event) -> None:
        """So a sender that has released finds all of its objects in the queue."""
        if isinstance(event.primitive, A_RELEASE):  # type: ignore[attr-defined]
            self._finish()

    def _finish(self) -> None:
        if storing := self._data_path.storing:
            storing.close()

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
                requestor.requested_contexts, self._settings
            )
            storing = Storing(self._reception, self._sender)
            association.bind(evt.EVT_C_STORE, storing.handle)
            self._data_path.storing = storing
        else:
            Rejection.UNKNOWN_CALLING_AE_TITLE.log(sender=self._sender)
            association.acse.send_reject(*Rejection.UNKNOWN_CALLING_AE_TITLE.value)
            association.kill()  # waits until the answer has gone

    def _stop_awaiting_request(self, _event: Event) -> None:
        """pynetdicom would hold the place until its time-out, though the peer has gone."""
        if self._association.requestor.primitive is None:
            self._association.dul.to_user_queue.put(None)  # type: ignore[arg-type]
