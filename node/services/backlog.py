"""The objects of one association that are on disk, and not yet in the index."""

import threading
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

import structlog

from dcenode.node.config.logs import loggable
from dcenode.node.dicom.instance import Instance
from dcenode.node.dicom.reasons import counted
from dcenode.node.net.objects import Failure, RefusedError
from dcenode.node.services.entries import as_key
from dcenode.node.store import feeds, index, sweeping
from dcenode.node.store.database import Database, Transaction
from dcenode.node.store.folder import DataFolder, create_folder, study_folder, sync_folder
from dcenode.node.store.leases import FEED_LAPSES_AFTER

_INDEX_EVERY_S = 0.25
_PAUSE_AFTER_ERROR_S = 1
_FEW_OBJECTS = 20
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
        if self.objects >= _FEW_OBJECTS:
            return uid in self._uids
        with self.database.read() as connection:  # many senders bring only a few
            return bool(index.stored_copies(connection, self.job_id, uid))

    @cached_property
    def _uids(self) -> set[str]:
        with self.database.read() as connection:
            return index.known_uids(connection, self.job_id)


class Backlog:
    """Its own thread indexes it in batches, while the association's thread adds to it."""

    def __init__(self, database: Database, folder: DataFolder, feeder: feeds.Feeder) -> None:
        self._database = database
        self._folder = folder
        self._feeder = feeder
        self._feeds: dict[str, Feed] = {}  # the most recently used last
        self._indexing = threading.RLock()
        self._is_closed = False
        self._is_finished = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def feed_for(self, instance: Instance) -> Feed:
        """On return, the study has a job, a folder and a feed that will last a moment."""
        feed = self._feeds.get(instance.study_uid)
        if feed and self._age(feed) < feeds.TRUSTED_FOR:
            return feed
        with self._indexing:
            if feed := self._feeds.get(instance.study_uid):
                self._index(feed)
            else:
                if len(self._feeds) >= _MOST_STUDIES:
                    self._end(next(iter(self._feeds.values())))
                feed = self._open(instance)
            self._feeds.pop(feed.study_uid, None)
            self._feeds[feed.study_uid] = feed
        return feed

    def add(self, feed: Feed, entry: index.Entry) -> None:
        """On return, a file that is on disk will be indexed, whatever becomes of this process."""
        feed.entries.append(entry)
        if self._age(feed) >= feeds.TRUSTED_FOR:
            with self._indexing:
                self._index(self._feeds.setdefault(feed.study_uid, feed))

    def index_now(self) -> None:
        with self._indexing:
            for feed in self._feeds.values():
                if feed.entries:
                    self._index(feed)

    def close(self) -> None:
        """What cannot be written now, as on a full disk, is tried again until it can."""
        self._is_closed = True
        self._catch_up()

    def _run(self) -> None:
        pause_s = _INDEX_EVERY_S
        while not self._is_finished.wait(pause_s):
            pause_s = _INDEX_EVERY_S if self._catch_up() else _PAUSE_AFTER_ERROR_S

    def _catch_up(self) -> bool:
        try:
            with self._indexing:
                for feed in list(self._feeds.values()):
                    if self._is_closed or self._age(feed) > FEED_LAPSES_AFTER:
                        self._end(feed)
                self.index_now()
                if self._is_closed and not self._feeds:
                    self._is_finished.set()
        except Exception as error:  # noqa: BLE001 - these objects have been acknowledged
            log.error("cannot index", sender=self._feeder.sender, cause=loggable(error))
            return False
        return True

    def _age(self, feed: Feed) -> timedelta:
        return self._database.clock() - feed.renewed_at

    def _open(self, instance: Instance, *, may_sweep: bool = True) -> Feed:
        study_uid, sender = instance.study_uid, str(self._feeder.sender)
        patient_id, accession = as_key(instance.patient_id), as_key(instance.accession)
        with self._database.write() as transaction:
            job_id = index.open_job(transaction, study_uid, patient_id, accession, sender)
            # The files that a purge has yet to delete would be taken for new ones.
            if not sweeping.is_owed(transaction.connection, job_id):
                self._renew(transaction, job_id, study_uid)
                return Feed(self._database, study_uid, job_id, transaction.now)
        if not may_sweep:
            raise RefusedError(Failure.OUT_OF_RESOURCES, f"Job {job_id} is being purged")
        sweeping.sweep(self._database, self._folder, job_id)
        return self._open(instance, may_sweep=False)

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
