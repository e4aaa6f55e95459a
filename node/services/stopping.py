"""Turns SIGTERM and SIGINT into a flag that a loop can check."""

import signal


class StopSignal:
    """Create it in the main thread. A plain flag, since a handler must take no lock."""

    def __init__(self) -> None:
        self.received = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._note)

    def _note(self, _number: int, _frame: object) -> None:
        self.received = True
