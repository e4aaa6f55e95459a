"""What to do with an object under a SOP Instance UID that the study already has."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import structlog

from dcenode.node.dicom.files import read_file
from dcenode.node.dicom.instance import Instance, read_instance
from dcenode.node.net.objects import Failure, RefusedError
from dcenode.node.services.entries import entry_of_stored
from dcenode.node.store import index
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder, StagedFile, instance_file, sync_folder

log = structlog.get_logger()


class Verdict(Enum):
    SAME = auto()  # another encoding, or attributes that no result depends on
    NEWER = auto()
    OLDER = auto()
    CONFLICT = auto()


@dataclass(frozen=True)
class Resend:
    database: Database
    folder: DataFolder
    job_id: int
    staged: StagedFile
    instance: Instance
    entry: index.Entry

    def admit(self) -> None:
        """Returns once the node is sure to have the object, or an equal or newer one."""
        current = self._current_copy()
        stored = self.folder.root / current.file
        if not stored.exists():
            self._restore(current)
        elif current.sha256 != self.entry.sha256:
            verdict = judge_resend(read_instance(stored), self.instance)  # outside the write lock
            if verdict is Verdict.CONFLICT:
                self._refuse()
            if verdict is not Verdict.SAME:
                self._keep_both(is_newer=verdict is Verdict.NEWER)

    @property
    def _what(self) -> str:
        return f"{self.entry.sender} sent {self.entry.uid} again with other content"

    def _current_copy(self) -> index.StoredCopy:
        with self.database.read() as connection:
            copies = index.stored_copies(connection, self.job_id, self.entry.uid)
        if not copies:  # another association has only just written it, or a purge has left it
            first = self.folder.root / self.entry.file
            if not first.exists():
                raise RefusedError(Failure.OUT_OF_RESOURCES, "Not stored: send it again")
            sync_folder(first.parent)
            found = entry_of_stored(read_instance(first), self.entry.file, self.entry.sender)
            with self.database.write() as transaction:
                index.add_first_copies(transaction, self.job_id, [found])
                copies = index.stored_copies(transaction.connection, self.job_id, found.uid)
        return next(copy for copy in copies if copy.is_current)

    def _restore(self, lost: index.StoredCopy) -> None:
        """As after a backup that holds the database and not every file."""
        if lost.sha256 != self.entry.sha256:
            self._keep_both(is_newer=True)
            return
        self.staged.sync()
        with self.database.write() as transaction:
            self.folder.keep(self.staged.path, lost.file)
            index.use_copy(transaction, self.job_id, self.entry.uid, lost.sha256)
            detail = f"The file of {self.entry.uid} was missing"
            transaction.record(self.job_id, "restored", detail, self.entry.sender)

    def _refuse(self) -> None:
        with self.database.write() as transaction:
            detail = f"{self._what}; the first copy stays in use"
            transaction.record(self.job_id, "refused", detail, self.entry.sender)
        message = f"Job {self.job_id} holds this UID with other content"
        raise RefusedError(Failure.DUPLICATE_INSTANCE, message)

    def _keep_both(self, *, is_newer: bool) -> None:
        entry = replace(self.entry, file=instance_file(self.instance.study_uid, self.entry.sha256))
        self.staged.sync()
        with self.database.write() as transaction:
            copies = index.stored_copies(transaction.connection, self.job_id, entry.uid)
            same = next((copy for copy in copies if copy.sha256 == entry.sha256), None)
            if not same:
                index.add_instances(transaction, self.job_id, [entry])
            self.folder.keep(self.staged.path, (same or entry).file)
            current = next(copy for copy in copies if copy.is_current)
            index.use_copy(
                transaction, self.job_id, entry.uid, (entry if is_newer else current).sha256
            )
            detail = f"{self._what}; both are kept, and the newer is used"
            transaction.record(self.job_id, index.SUPERSEDED, detail, entry.sender)
        log.warning("superseded", job=self.job_id, sender=entry.sender)


def judge_resend(stored: Instance, new: Instance) -> Verdict:
    if (stored.sop_class, stored.patient_id) != (new.sop_class, new.patient_id):
        return Verdict.CONFLICT
    if new.is_roi:
        # Planning systems export an edited structure set under its old UID.
        return Verdict.OLDER if new.drawn_s < stored.drawn_s else Verdict.NEWER
    if _placing(stored) != _placing(new):
        return Verdict.CONFLICT
    if stored.pixel_problem and not new.pixel_problem:
        return Verdict.NEWER
    return Verdict.CONFLICT if _pixels_differ(stored, new) else Verdict.SAME


def _placing(instance: Instance) -> object:
    return instance.series_uid, instance.frame_uids, instance.frames


def _pixels_differ(stored: Instance, new: Instance) -> bool:
    """Only like encodings are compared: a decoder can crash the process, so none runs here."""
    datasets = [read_file(instance.path, pixels=True) for instance in (stored, new)]
    syntaxes = {dataset.file_meta.TransferSyntaxUID for dataset in datasets}
    if len(syntaxes) > 1 and any(syntax.is_compressed for syntax in syntaxes):
        return False
    return bool(datasets[0].get("PixelData") != datasets[1].get("PixelData"))
