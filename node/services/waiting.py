"""Lets an idle service sleep until a commit in any process, a set time, or the stop."""

from datetime import datetime

from dcenode.node.services.stopping import Stop
from dcenode.node.store.backend import Bell, Ear
from dcenode.node.store.database import STORE_ERRORS, Database

_POLL_S = 1.0  # for what rings no bell: a lapsed feed, a dead process


class Waiter:
    """For one thread, which looks for work before each wait."""

    def __init__(self, database: Database, bell: Bell, stop: Stop) -> None:
        self._database = database
        self._bell = bell
        self._stop = stop
        self._ear: Ear | None = None

    def wait(self, until: datetime | None = None) -> None:
        if self._ear is None:
            self._ear = self._database.listen(self._bell)
            return  # it may have rung while nobody listened
        left_s = (until - self._database.clock()).total_seconds() if until else _POLL_S
        try:
            if self._stop.wait(min(left_s, _POLL_S), self._ear.fileno()):
                self._ear.clear()
        except STORE_ERRORS:  # the server has gone; the next look says whether it is back
            self.close()

    def close(self) -> None:
        if self._ear:
            self._ear.close()
            self._ear = None
