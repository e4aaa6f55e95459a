"""What to do with an object under a SOP Instance UID that the study already has."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import structlog

from dcenode.node.dicom.decoder import Decoder
from dcenode.node.dicom.instance import SUMMARY_VERSION, Instance, read_instance
from dcenode.node.dicom.pixel_fingerprint import fingerprint_pixels
from dcenode.node.net.objects import Failure, RefusedError
from dcenode.node.services.entries import entry_of_unindexed
from dcenode.node.store import index
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder, StagedFile, instance_file
from dcenode.node.store.schema import Kind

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
    decoder: Decoder

    def admit(self) -> None:
        """Returns once the node is sure to have the object, or an equal or newer one."""
        while not self._settle(self._current_copy()):
            pass

    def _settle(self, current: index.StoredCopy) -> bool:
        """False if another copy took its place while this one was judged, outside the lock."""
        stored = self.folder.root / current.file
        is_intact = stored.exists() and stored.stat().st_size == current.size_bytes
        if current.sha256 == self.entry.sha256:
            if not is_intact:
                self._restore(current)
            return True
        if is_intact:
            verdict = judge_resend(read_instance(stored), self.instance, self.decoder)
        elif current.summary_version == SUMMARY_VERSION and _is_another_object(
            Instance.from_json(current.summary, stored), self.instance
        ):
            verdict = Verdict.CONFLICT
        else:
            verdict = Verdict.NEWER
        if verdict is Verdict.CONFLICT:
            self._refuse()
        return verdict is Verdict.SAME or self._keep(current, verdict, is_intact=is_intact)

    @property
    def _as_later_copy(self) -> index.Entry:
        return replace(self.entry, file=instance_file(self.instance.study_uid, self.entry.sha256))

    @property
    def _what(self) -> str:
        return f"{self.entry.sender} sent {self.entry.uid} again with other content"

    def _current_copy(self) -> index.StoredCopy:
        with self.database.read() as connection:
            copies = index.stored_copies(connection, self.job_id, self.entry.uid)
        return next(copy for copy in copies or self._index_first_copy() if copy.is_current)

    def _index_first_copy(self) -> list[index.StoredCopy]:
        """Another association has only just written it. If it is torn, this copy stands in."""
        found = entry_of_unindexed(self.folder, self.entry.file, self.entry.sender)
        self.staged.sync()
        with self.database.write() as transaction:
            connection, uid = transaction.connection, self.entry.uid
            if not index.stored_copies(connection, self.job_id, uid):
                index.add_instances(transaction, self.job_id, [found or self._as_later_copy])
                if not found:
                    self.folder.keep(self.staged.path, self._as_later_copy.file)
            return index.stored_copies(connection, self.job_id, uid)

    def _restore(self, lost: index.StoredCopy) -> None:
        """As after a backup that holds the database and not every file."""
        self.staged.sync()
        with self.database.write() as transaction:
            self.folder.keep(self.staged.path, lost.file)
            if self.entry.kind is not Kind.OTHER:
                index.wake(transaction, self.job_id)
            detail = f"The file of {self.entry.uid} was missing or cut short"
            transaction.record(self.job_id, "restored", detail, self.entry.sender)

    def _refuse(self) -> None:
        with self.database.write() as transaction:
            detail = f"{self._what}; the first copy stays in use"
            transaction.record(self.job_id, "refused", detail, self.entry.sender)
        message = f"Job {self.job_id} holds this UID with other content"
        raise RefusedError(Failure.DUPLICATE_INSTANCE, message)

    def _keep(self, judged: index.StoredCopy, verdict: Verdict, *, is_intact: bool) -> bool:
        entry = self._as_later_copy
        self.staged.sync()
        with self.database.write() as transaction:
            copies = index.stored_copies(transaction.connection, self.job_id, entry.uid)
            if judged not in copies:
                return False
            same = next((copy for copy in copies if copy.sha256 == entry.sha256), None)
            if not same:
                index.add_instances(transaction, self.job_id, [entry])
            self.folder.keep(self.staged.path, (same or entry).file)
            newer = entry if verdict is Verdict.NEWER else judged
            index.use_copy(transaction, self.job_id, entry.uid, newer.sha256)
            outcome = "both are kept" if is_intact else "the first is missing or cut short"
            detail = f"{self._what}; {outcome}, and the newer is used"
            if entry.kind is Kind.OTHER:  # no result rests on it
                transaction.record(self.job_id, "resent", detail, entry.sender)
            else:
                index.wake(transaction, self.job_id)
                transaction.record(self.job_id, index.SUPERSEDED, detail, entry.sender)
        log.warning("superseded", job=self.job_id, sender=entry.sender)
        return True


def judge_resend(stored: Instance, new: Instance, decoder: Decoder) -> Verdict:
    if _is_another_object(stored, new):
        return Verdict.CONFLICT
    if new.is_roi:
        # Planning systems export an edited structure set under its old UID.
        return Verdict.OLDER if new.drawn_s < stored.drawn_s else Verdict.NEWER
    if stored.pixel_problem and not new.pixel_problem:
        return Verdict.NEWER
    old_pixels, new_pixels = fingerprint_pixels(stored.path), fingerprint_pixels(new.path)
    if not (old_pixels and new_pixels):
        return Verdict.CONFLICT if old_pixels or new_pixels else Verdict.NEWER
    if old_pixels == new_pixels:
        return Verdict.SAME
    is_compressed = old_pixels.compression or new_pixels.compression
    if is_compressed and stored.is_image and not stored.pixel_problem:
        return _judge_decoded(stored, new, decoder)
    # Unlike encodings of what the node does not read: no result rests on it, so both are kept.
    return Verdict.CONFLICT if old_pixels.compression == new_pixels.compression else Verdict.NEWER


def _judge_decoded(stored: Instance, new: Instance, decoder: Decoder) -> Verdict:
    if new.pixel_problem or (new_sha256 := decoder.sha256(new)) is None:
        return Verdict.CONFLICT
    if (old_sha256 := decoder.sha256(stored)) is None:
        return Verdict.NEWER
    return Verdict.SAME if old_sha256 == new_sha256 else Verdict.CONFLICT


def _is_another_object(stored: Instance, new: Instance) -> bool:
    if (stored.sop_class, stored.patient_id) != (new.sop_class, new.patient_id):
        return True
    return not new.is_roi and _placing(stored) != _placing(new)


def _placing(instance: Instance) -> object:
    return instance.series_uid, instance.frame_uids, instance.frames
