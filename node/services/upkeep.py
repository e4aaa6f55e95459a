"""Shows that this process is alive, and takes over what dead ones have left."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import structlog

from dcenode.node.config.logs import loggable
from dcenode.node.config.roles import Role
from dcenode.node.config.settings import Settings
from dcenode.node.services.recovery import recover
from dcenode.node.services.repeating import repeating
from dcenode.node.store import leases, processes, rerouting, silence
from dcenode.node.store.database import STORE_ERRORS, Database
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.occupancy import Occupancy

_TAKE_OVER_EVERY_S = 2
_SIGNS_IN_A_LIFE = 6

log = structlog.get_logger()


class Upkeep:
    def __init__(
        self, database: Database, folder: DataFolder, settings: Settings, occupancy: Occupancy
    ) -> None:
        self._database = database
        self._folder = folder
        self._settings = settings
        self._occupancy = occupancy
        self._life_s = settings.timeouts.process_s
        routes = (
            None if set(settings.roles) == {Role.RECEIVE} else rerouting.digest(settings.routes)
        )
        self._process = processes.Process(settings.roles, occupancy.process_id, routes=routes)
        self._last_sign = self._judges_from = time.monotonic()
        self._routes_were_agreed = False

    @contextmanager
    def running(self) -> Iterator[None]:
        processes.forget_dead(self._database, self._occupancy.has_ended)
        was_heard = silence.is_heard(self._database)
        self.show_life()
        self._judges_from = self._last_sign
        try:
            with repeating("show life", self.show_life, self._life_s / _SIGNS_IN_A_LIFE):
                self._take_back_leases()
                if Role.WORK in self._settings.roles or not was_heard:
                    leases.resume(self._database, was_heard=was_heard)
                recover(self._database, self._folder)
                self._follow_routes()
                with (
                    repeating("take over from the dead", self.take_over, _TAKE_OVER_EVERY_S),
                    repeating("index what the dead received", self._recover, _TAKE_OVER_EVERY_S),
                ):
                    yield
        finally:
            self._leave()

    def show_life(self) -> None:
        processes.show_life(self._database, self._process, timedelta(seconds=self._life_s))
        now = time.monotonic()
        if now - self._last_sign > self._life_s / 2:
            self._judges_from = now + self._life_s / 2
        self._last_sign = now

    def _can_judge(self) -> bool:
        """After the database was away, every process looks dead until it has had time to return."""
        return self._judges_from <= time.monotonic() < self._last_sign + self._life_s / 2

    def take_over(self) -> None:
        if self._can_judge():
            processes.forget_dead(self._database, self._occupancy.has_ended)
            self._take_back_leases()
            silence.discount(self._database, timedelta(seconds=self._settings.settle_s))
            self._follow_routes()

    def _recover(self) -> None:
        if self._can_judge():
            recover(self._database, self._folder)

    def _take_back_leases(self) -> None:
        for lease in leases.abandoned(self._database):
            charge(self._database, lease, "its process or host died", self._settings.jobs.tries)

    def _follow_routes(self) -> None:
        if Role.DELIVER in self._settings.roles:
            are_agreed = processes.agree_on_routes(self._database)
            if are_agreed and not self._routes_were_agreed:
                rerouting.follow(self._database, self._settings.routes)
            self._routes_were_agreed = are_agreed

    def _leave(self) -> None:
        try:
            leases.give_back(self._database, self._process.id)
            processes.forget(self._database, [self._process.id])
        except STORE_ERRORS as error:
            log.error("cannot note the stop", cause=loggable(error))


def charge(database: Database, lease: leases.Lease, cause: str, tries: int) -> None:
    try:
        state = leases.fail(database, lease, cause, tries)
    except leases.LeaseLostError:  # it has just finished, or another process was quicker
        return
    log.error("try failed", job=lease.job_id, cause=cause, state=state)
