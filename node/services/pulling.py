"""The receiver's half of a pull: asks the archive for what a job lacks."""

import threading
import time
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta

import structlog

from dcenode.node.config.archive import Pull
from dcenode.node.config.logs import loggable
from dcenode.node.config.settings import Settings
from dcenode.node.dicom.kinds import IMAGE_CLASSES
from dcenode.node.dicom.reasons import counted
from dcenode.node.net.query import Archive, QueryError, Series, move_advice
from dcenode.node.net.requestor import UnreachableError
from dcenode.node.net.storing import Storing
from dcenode.node.services.reception import Receiver
from dcenode.node.services.wanted_series import wanted_series
from dcenode.node.store import processes, pulls
from dcenode.node.store.errands import Errand

_DUTY = "pull"
_POLL_S = 0.05

log = structlog.get_logger()


class _PutOffError(Exception):
    """The pull is left as it is, and costs no try."""


@dataclass
class _Haul:
    study_uids: set[str] = field(default_factory=set)
    missing: set[str] = field(default_factory=set)
    problem: str | None = None


class Puller:
    def __init__(self, settings: Settings, pull: Pull, receiver: Receiver) -> None:
        self._settings = settings
        self._pull = pull
        self._receiver = receiver
        self._database = receiver.database
        self._archive = Archive(settings, pull)
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()
        self._archive.interrupt()

    def pull_next(self) -> None:
        quiet_since = self._database.clock() - timedelta(seconds=self._pull.after_s)
        errand = pulls.next_due(self._database, quiet_since)
        if not errand or not self._may_go_on(errand):
            return
        haul = _Haul()
        try:
            self._fetch(errand, haul)
        except _PutOffError:
            return
        except (UnreachableError, QueryError) as error:
            haul.problem = str(error)
        except Exception as error:  # noqa: BLE001 - one job's pull must not stop the others
            haul.problem = loggable(error)
        if not self._stopping.is_set():
            self._conclude(errand, haul)

    def _may_go_on(self, errand: Errand) -> bool:
        return (
            not self._stopping.is_set()
            and not self._receiver.is_paused()
            and processes.has_duty(self._database, self._receiver.process_id, _DUTY)
            and pulls.is_awaited(self._database, errand)
        )

    def _fetch(self, errand: Errand, haul: _Haul) -> None:
        with self._storing() as storing, self._archive.session(storing) as session:
            wanted = wanted_series(session, errand.request, self._settings.selection)
            listed = {series: session.objects_of(series) for series in wanted}
        images = {
            series: {uid for uid, sop_class in objects.items() if sop_class in (*IMAGE_CLASSES, "")}
            for series, objects in listed.items()
        }
        pulls.note_found(self._database, errand, {s.uid: len(uids) for s, uids in images.items()})
        haul.study_uids = {series.study_uid for series in wanted}
        held, _ = pulls.holdings(self._database, haul.study_uids)
        for series, uids in images.items():
            if missing := uids - held:
                if not self._may_go_on(errand):
                    raise _PutOffError
                haul.missing |= missing
                is_whole = len(missing) == len(listed[series])
                # A series that cannot be had must not keep the others from coming.
                problem = self._fetch_series(series, None if is_whole else sorted(missing))
                haul.problem = haul.problem or problem

    def _fetch_series(self, series: Series, uids: list[str] | None) -> str | None:
        try:
            with self._storing() as storing, self._archive.session(storing) as session:
                session.fetch(series, uids)
        except QueryError as error:
            return f"for series {'?' if series.number is None else series.number}, {error}"
        return None

    def _storing(self) -> closing[Storing]:
        sender = f"{self._pull.address.ae_title}@{self._pull.address.host}"
        return closing(Storing(self._receiver, sender))

    def _conclude(self, errand: Errand, haul: _Haul) -> None:
        """The index is the judge: an archive can report success for images sent elsewhere."""
        deadline = time.monotonic() + self._settings.timeouts.dimse_s
        while True:
            held, is_fed = pulls.holdings(self._database, haul.study_uids)
            absent = haul.missing - held
            if not (absent and is_fed) or time.monotonic() > deadline:
                break
            if self._stopping.wait(_POLL_S):
                return
        if absent and not haul.problem:
            advice = move_advice(self._settings) if self._pull.method == "move" else "see its log"
            haul.problem = f"it reported success, but not every image has come; {advice}"
        images = len(haul.missing) - len(absent)
        fetched = f"{counted(images, 'image')} from {self._pull.address}" if images else None
        pulls.conclude(self._database, errand, haul.problem, fetched)
        if haul.problem:
            log.warning("not pulled", job=errand.job_id, images=images, cause=haul.problem)
        else:
            log.info("pulled", job=errand.job_id, images=images)
