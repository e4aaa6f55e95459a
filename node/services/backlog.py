"""The objects of one association that are on disk, and not yet in the index."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import structlog

from dcenode.node.dicom.instance import Instance
from dcenode.node.dicom.reasons import counted
from dcenode.node.services.entries import as_key
from dcenode.node.store import feeds, index
from dcenode.node.store.database import STORE_ERRORS, Database, Transaction
from dcenode.node.store.folder import DataFolder, create_folder, study_folder, sync_folder

_INDEX_AFTER_S = 0.25
_AGAIN_AFTER_ERROR_S = 1
_MOST_STUDIES = 16  # a PACS may send over one association all day

log = structlog.get_logger()


@dataclass
class Feed:
    database: Database
    study_uid: str
    job_id: int
    renewed_at: datetime
    objects: int = 0
    entries: list[index.Entry] = field(default_factory=list)

    def had(self, uid: str) -> bool:
        """Whether the index held this UID early in the feed. Newer ones show as files."""
        if self.objects:
            return uid in self._uids
        with self.database.read() as connection:  # many senders bring one object at a time
            return bool(index.stored_copies(connection, self.job_id, uid))

    @cached_property
    def _uids(self) -> set[str]:
        with self.database.read() as connection:
            return index.known_uids(connection, self.job_id)


class Backlog:
    """A timer's thread indexes it in batches, while the association's thread adds to it."""

    def __init__(self, database: Database, folder: DataFolder, feeder: feeds.Feeder) -> None:
        self._database = database
        self._folder = folder
        self._feeder = feeder
        self._feeds: dict[str, Feed] = {}  # the most recently used last
        self._indexing = threading.RLock()
        self._timer_is_set = False

    def feed_for(self, instance: Instance) -> Feed:
        """On return, the study has a job, a folder and a feed that will last a moment."""
        feed = self._feeds.get(instance.study_uid)
        if feed and self._database.clock() - feed.renewed_at < feeds.TRUSTED_FOR:
            return feed
        with self._indexing:
            if len(self._feeds) >= _MOST_STUDIES and not feed:
                self._end(next(iter(self._feeds.values())))
            if feed:
                self._index(feed)
            else:
                feed = self._open(instance)
            self._feeds.pop(feed.study_uid, None)
            self._feeds[feed.study_uid] = feed
        return feed

    def add(self, feed: Feed, entry: index.Entry) -> None:
        """On return, a file that is on disk will be indexed, whatever becomes of this process."""
        feed.entries.append(entry)
        if self._database.clock() - feed.renewed_at >= feeds.TRUSTED_FOR:
            self.index_now()
        elif not self._timer_is_set:
            self._timer_is_set = True
            _after(_INDEX_AFTER_S, self._index_later)

    def index_now(self) -> None:
        with self._indexing:
            for feed in self._feeds.values():
                if feed.entries:
                    self._index(feed)

    def close(self) -> None:
        try:
            with self._indexing:
                for feed in list(self._feeds.values()):
                    self._end(feed)
        except STORE_ERRORS:
            # Otherwise a disk that was full for a moment would hold the study until a restart.
            _after(_AGAIN_AFTER_ERROR_S, self.close)

    def _index_later(self) -> None:
        self._timer_is_set = False
        try:
            self.index_now()
        except STORE_ERRORS:
            if not self._timer_is_set:
                self._timer_is_set = True
                _after(_AGAIN_AFTER_ERROR_S, self._index_later)

    def _open(self, instance: Instance) -> Feed:
        study_uid, sender = instance.study_uid, str(self._feeder.sender)
        patient_id, accession = as_key(instance.patient_id), as_key(instance.accession)
        with self._database.write() as transaction:
            job_id = index.open_job(transaction, study_uid, patient_id, accession, sender)
            self._renew(transaction, job_id, study_uid)
        return Feed(self._database, study_uid, job_id, transaction.now)

    def _renew(self, transaction: Transaction, job_id: int, study_uid: str) -> None:
        if feeds.renew(transaction, job_id, self._feeder):
            create_folder(home := self._folder.root / study_folder(study_uid))
            sync_folder(home.parent)  # whoever made it may have died before this step

    def _index(self, feed: Feed) -> None:
        entries = feed.entries[:]
        with self._database.write() as transaction:
            self._renew(transaction, feed.job_id, feed.study_uid)
            index.add_first_copies(transaction, feed.job_id, entries)
        del feed.entries[: len(entries)]
        feed.renewed_at = transaction.now

    def _end(self, feed: Feed) -> None:
        sender = self._feeder.sender
        with self._database.write() as transaction:
            index.add_first_copies(transaction, feed.job_id, feed.entries)
            feeds.end(transaction, feed.job_id, self._feeder)
            if feed.objects:
                detail = f"{counted(feed.objects, 'object')} from {sender}"
                transaction.record(feed.job_id, "received", detail, sender)
        del self._feeds[feed.study_uid]
        log.info("received", job=feed.job_id, objects=feed.objects, sender=sender)


def _after(delay_s: float, step: Callable[[], None]) -> None:
    timer = threading.Timer(delay_s, step)
    timer.daemon = True
    timer.start()
