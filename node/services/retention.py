"""Purges finished studies in their time, after the archive's commitment if that is asked for."""

import hashlib
import threading
from dataclasses import replace
from datetime import datetime, timedelta

import sqlalchemy as sa
import structlog
from pydicom.uid import generate_uid

from dcenode.node.config.logs import loggable
from dcenode.node.config.settings import Settings
from dcenode.node.dicom.files import UnreadableFileError, read_file
from dcenode.node.dicom.reasons import counted
from dcenode.node.net.commitment import Answer, Committer, Reference
from dcenode.node.net.query import is_uid
from dcenode.node.net.requestor import UnreachableError
from dcenode.node.services.back_off import back_off
from dcenode.node.store import errands, processes, purging, sweeping
from dcenode.node.store.database import Database, Transaction
from dcenode.node.store.errands import Errand, Purpose
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.remains import Plan, plan_purge, sent_to

KEPT = "kept"  # a kind of event

_DUTY = "purge"
_NO_ANSWER = "it has not answered; check that it knows the node's address, and is among its peers"
_TURN_FOR_OTHER_WRITERS_S = 0.01

log = structlog.get_logger()


class Purger:
    def __init__(
        self, settings: Settings, database: Database, folder: DataFolder, process_id: str
    ) -> None:
        self._retention = settings.retention
        self._database = database
        self._folder = folder
        self._process_id = process_id
        archive = settings.retention.commitment
        self._committer = archive and Committer(settings, archive)
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()
        if self._committer:
            self._committer.interrupt()

    def purge_due(self) -> None:
        """Also ends any purge that was cut off, whether or not the node itself purges."""
        owed = sweeping.unswept(self._database)
        finished_before = self._finished_before()
        due = purging.purgeable(self._database, finished_before) if finished_before else []
        postponed = errands.postponed(self._database, Purpose.COMMITMENT) if self._committer else ()
        for job_id in (*owed, *(one for one in due if one not in postponed)):
            if self._stopping.wait(_TURN_FOR_OTHER_WRITERS_S):
                return
            if not processes.has_duty(self._database, self._process_id, _DUTY):
                return
            try:
                if job_id in owed:
                    sweeping.sweep(self._database, self._folder, job_id)
                else:
                    self._purge_or_ask(job_id)
            except UnreachableError:
                return  # it would fail the other jobs too
            except OSError as error:
                log.error("cannot purge", job=job_id, cause=loggable(error))

    def take(self, answer: Answer) -> bool:
        """Any receiving process may be given the answer to another's request."""
        with self._database.write() as transaction:
            connection = transaction.connection
            errand = errands.with_token(connection, answer.transaction_uid, Purpose.COMMITMENT)
            if errand is None:
                return False
            plan = self._plan(connection, errand.job_id)
            if plan is None or _digest(plan) != errand.request["digest"]:
                errands.drop(connection, errand.job_id, Purpose.COMMITMENT)  # it is asked anew
                return True
            objects = self._references(connection, plan)
            if uncommitted := objects - answer.committed:
                share = f"{len(uncommitted)} of {counted(len(objects), 'object')}"
                causes = ", ".join(answer.causes) or "left out of its answer"
                self._keep(transaction, errand, f"it does not commit to {share} ({causes})")
                return True
            transaction.record(errand.job_id, "committed", f"By {self._retention.commitment}")
            purged = purging.delete_rows(transaction, self._folder, errand.job_id, plan)
        self._sweep(errand.job_id, purged)
        return True

    def _finished_before(self) -> datetime | None:
        days = self._retention.days
        return self._database.clock() - timedelta(days=days) if days else None

    def _plan(self, connection: sa.Connection, job_id: int) -> Plan | None:
        before = self._finished_before()
        is_due = before and purging.is_purgeable(connection, job_id, before)
        return plan_purge(connection, job_id) if is_due else None

    def _purge_or_ask(self, job_id: int) -> None:
        with self._database.write() as transaction:
            if (plan := self._plan(transaction.connection, job_id)) is None:
                return
            objects = self._references(transaction.connection, plan) if self._committer else set()
            if objects:
                errand = self._open_request(transaction, job_id, plan)
                if not all(is_uid(text) for reference in objects for text in reference):
                    self._keep(transaction, errand, "an object is damaged or has no valid UID")
                    return
            else:
                purged = purging.delete_rows(transaction, self._folder, job_id, plan)
        if self._committer and objects:
            self._ask(self._committer, errand, objects)
        else:
            self._sweep(job_id, purged)

    def _open_request(self, transaction: Transaction, job_id: int, plan: Plan) -> Errand:
        last = errands.of_job(transaction.connection, job_id, Purpose.COMMITMENT)
        if last and "digest" in last.request:
            last = self._keep(transaction, last, _NO_ANSWER)
        last = last or Errand(job_id, Purpose.COMMITMENT)
        errand = replace(
            last,
            token=str(generate_uid(prefix=None)),
            request={"digest": _digest(plan)},
            due_at=transaction.now + back_off(last.tries, self._retention),
            tried_at=transaction.now,
            tries=last.tries + 1,
        )
        errands.put(transaction.connection, errand)
        return errand

    def _ask(self, committer: Committer, errand: Errand, objects: set[Reference]) -> None:
        def is_over() -> bool:
            with self._database.read() as connection:
                is_open = errands.with_token(connection, errand.token, Purpose.COMMITMENT)
            return not is_open or self._stopping.is_set()

        try:
            committer.ask(errand.token, objects, self.take, is_over)
        except UnreachableError as error:
            if not is_over():
                with self._database.write() as transaction:
                    self._keep(transaction, errand, str(error))
            raise

    def _keep(self, transaction: Transaction, errand: Errand, problem: str) -> Errand:
        """Closes the request. A cause that lasts is one line of the job's history."""
        if problem != errand.problem:
            detail = f"Not purged, for want of {self._retention.commitment}'s commitment: {problem}"
            transaction.record(errand.job_id, KEPT, detail)
            log.warning("not purged", job=errand.job_id, cause=problem)
        closed = replace(errand, token=errands.new_token(), request={}, problem=problem)
        errands.put(transaction.connection, closed)
        return closed

    def _references(self, connection: sa.Connection, plan: Plan) -> set[Reference]:
        pictures = sent_to(connection, plan, str(self._retention.commitment))
        return {Reference(row.sop_class, row.uid) for row in plan.objects} | {
            Reference(self._sop_class(row.file), row.uid)
            for row in pictures
            if (self._folder.root / row.file).exists()
        }

    def _sop_class(self, file: str) -> str:
        try:
            return str(read_file(self._folder.root / file, pixels=False).get("SOPClassUID", ""))
        except UnreadableFileError:
            return ""

    def _sweep(self, job_id: int, purged: purging.Purged) -> None:
        sweeping.sweep(self._database, self._folder, job_id)
        log.info("purged", job=job_id, objects=purged.objects, bytes=purged.size_bytes)


def _digest(plan: Plan) -> str:
    """Of the content too: a new copy under an old UID is not what the archive was asked about."""
    names = [row.sha256 for row in plan.objects] + [row.uid for row in plan.outputs]
    return hashlib.sha256(repr(sorted(names)).encode()).hexdigest()
