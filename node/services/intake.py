"""Makes each received object safe and findable before its sender hears Success."""

import hashlib
import threading
import uuid
from pathlib import Path

import structlog

from dcenode.node.config.logs import loggable
from dcenode.node.dicom.files import UnreadableFileError
from dcenode.node.dicom.instance import SUMMARY_VERSION, Instance, read_instance
from dcenode.node.net.objects import Failure, ReceivedObject, RefusedError
from dcenode.node.services.resends import Verdict, judge_resend
from dcenode.node.store import index
from dcenode.node.store.database import STORE_ERRORS, Database, Transaction
from dcenode.node.store.folder import DataFolder, instance_file
from dcenode.node.store.schema import Kind

_CLOSE_AGAIN_AFTER_S = 1

log = structlog.get_logger()


class AssociationIntake:
    def __init__(self, database: Database, folder: DataFolder, sender: str) -> None:
        self._database = database
        self._folder = folder
        self._sender = sender
        self._association = uuid.uuid4().hex
        self._objects = 0
        self._has_fed = False

    def store(self, received: ReceivedObject) -> None:
        try:
            with self._folder.staged(received.file_header, received.data_set) as staged:
                instance = read_instance(staged)
                self._admit(instance, self._entry(instance, received))
        except UnreadableFileError as error:
            raise RefusedError(Failure.CANNOT_UNDERSTAND, f"The object {error.problem}") from error
        except STORE_ERRORS as error:
            raise RefusedError(
                Failure.OUT_OF_RESOURCES, f"Not stored: {loggable(error)}"
            ) from error
        self._objects += 1

    def close(self) -> None:
        if not self._has_fed:
            return
        try:
            job_ids = index.end_feeds(self._database, self._association)
        except STORE_ERRORS:
            # Otherwise a disk that was full for a moment would hold the study for minutes.
            again = threading.Timer(_CLOSE_AGAIN_AFTER_S, self.close)
            again.daemon = True
            again.start()
        else:
            jobs = ",".join(map(str, job_ids))
            log.info("received", job=jobs, objects=self._objects, sender=self._sender)

    def _entry(self, instance: Instance, received: ReceivedObject) -> index.Entry:
        sha256 = hashlib.sha256(received.data_set).hexdigest()
        return index.Entry(
            uid=instance.uid,
            sop_class=instance.sop_class,
            series_uid=instance.series_uid,
            kind=Kind.ROI if instance.is_roi else Kind.IMAGE if instance.is_image else Kind.OTHER,
            file=instance_file(instance.study_uid, sha256),
            size_bytes=len(received.file_header) + len(received.data_set),
            sha256=sha256,
            sender=self._sender,
            summary_version=SUMMARY_VERSION,
            summary=instance.to_json(),
        )

    def _admit(self, instance: Instance, entry: index.Entry) -> None:
        with self._database.write() as transaction:
            job_id = index.open_job(
                transaction,
                instance.study_uid,
                instance.patient_id,
                instance.accession,
                self._sender,
            )
            index.renew_feed(transaction, job_id, self._association)
            copies = index.stored_copies(transaction, job_id, instance.uid)
            if not copies:
                self._keep(transaction, job_id, instance, entry)
        self._has_fed = True
        current = next((copy for copy in copies if copy.is_current), None)
        if current and current.sha256 != entry.sha256:
            self._admit_resend(job_id, self._folder.root / current.file, instance, entry)

    def _admit_resend(
        self, job_id: int, stored: Path, instance: Instance, entry: index.Entry
    ) -> None:
        verdict = judge_resend(read_instance(stored), instance)  # too slow for the write lock
        if verdict is Verdict.SAME:
            return
        what = f"{self._sender} sent {instance.uid} again with other content"
        with self._database.write() as transaction:
            copies = index.stored_copies(transaction, job_id, instance.uid)
            if verdict is Verdict.CONFLICT:
                transaction.record(job_id, "refused", f"{what}; the first copy stays in use")
            else:
                if not any(copy.sha256 == entry.sha256 for copy in copies):
                    self._keep(transaction, job_id, instance, entry)
                current = next(copy for copy in copies if copy.is_current)
                newer = entry if verdict is Verdict.NEWER else current
                index.use_copy(transaction, job_id, instance.uid, newer.sha256)
                detail = f"{what}; both are kept, and the newer is used"
                transaction.record(job_id, index.SUPERSEDED, detail)
        if verdict is Verdict.CONFLICT:
            message = f"Job {job_id} holds this UID with other content"
            raise RefusedError(Failure.DUPLICATE_INSTANCE, message)
        log.warning("superseded", job=job_id, sender=self._sender)

    def _keep(
        self, transaction: Transaction, job_id: int, instance: Instance, entry: index.Entry
    ) -> None:
        index.add_instance(transaction, job_id, entry, instance.patient_id, instance.frame_uids)
        self._folder.keep(instance.path, entry.file)
