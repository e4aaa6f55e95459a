"""A request to stop, as a flag that a loop can check and wait for."""

import os
import select
import signal
import weakref


class Stop:
    """Takes no lock, so that a signal handler can set it."""

    def __init__(self) -> None:
        self.received = False
        self._heard, self._told = os.pipe()
        for descriptor in (self._heard, self._told):
            weakref.finalize(self, os.close, descriptor).atexit = False

    def set(self) -> None:
        if not self.received:
            self.received = True
            os.write(self._told, b"\0")

    def wait(self, timeout_s: float, other: int | None = None) -> bool:
        """Ends early at the stop, or when the other descriptor is readable. Says if that one is."""
        poll = select.poll()
        poll.register(self._heard, select.POLLIN)
        if other is not None:
            poll.register(other, select.POLLIN)
        return other in dict(poll.poll(max(0, timeout_s * 1000)))


class StopSignal(Stop):
    """Set by SIGTERM and SIGINT. Create it in the main thread."""

    def __init__(self) -> None:
        super().__init__()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda _number, _frame: self.set())
