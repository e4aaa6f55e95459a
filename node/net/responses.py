"""Keeps pynetdicom from dropping the response to a request.

A request pauses the association's reactor thread, which discards any response that it finds. A
reactor that has just woken still shows as paused, so on a busy machine the request goes ahead and
loses a response: a C-STORE's status, or one answer to a C-FIND without any sign of it.
"""

import threading

from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.events import Event, EventHandlerType


class _Checkpoint(threading.Event):
    """The reactor passes it, and says so, in one step."""

    def __init__(self, association: Association) -> None:
        super().__init__()
        self._association = association
        self._passing = threading.Lock()
        self.set()

    def clear(self) -> None:
        with self._passing:
            super().clear()

    def wait(self, timeout: float | None = None) -> bool:
        while super().wait(timeout):
            with self._passing:
                if self.is_set():
                    self._association._is_paused = False
                    return True
        return False


def _replace_checkpoint(event: Event) -> None:
    event.assoc._reactor_checkpoint = _Checkpoint(event.assoc)


# For each outgoing association. The connection opens before the reactor starts.
KEEP_RESPONSES: EventHandlerType = (evt.EVT_CONN_OPEN, _replace_checkpoint)
