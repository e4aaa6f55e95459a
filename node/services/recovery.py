"""Indexes what a receiver had acknowledged, but not yet indexed, when it died."""

import structlog

from dcenode.node.config.logs import loggable
from dcenode.node.dicom.files import UnreadableFileError
from dcenode.node.dicom.instance import read_instance
from dcenode.node.dicom.reasons import counted
from dcenode.node.services.entries import entry_of_stored
from dcenode.node.store import feeds, index
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder, first_copy_file, study_folder, sync_folder

_STAGED_FILES_LAST_S = 3600

log = structlog.get_logger()


def recover(database: Database, folder: DataFolder) -> None:
    """Any process may run this at any time."""
    with database.read() as connection:
        abandoned = feeds.abandoned(connection, database.clock())
    for feed in abandoned:
        try:
            _recover(database, folder, feed)
        except Exception as error:  # noqa: BLE001 - its feed stays, and holds up no other study
            log.error("cannot recover", job=feed.job_id, cause=loggable(error))
    folder.clear_incoming(_STAGED_FILES_LAST_S)


def _recover(database: Database, folder: DataFolder, feed: feeds.Abandoned) -> None:
    with database.read() as connection:
        known = index.known_files(connection, feed.job_id)
    entries = _unindexed(folder, feed, known)
    with database.write() as transaction:
        if feed not in feeds.abandoned(transaction.connection, transaction.now):
            return
        index.add_first_copies(transaction, feed.job_id, entries)
        feeds.end(transaction, feed.job_id, feed.feeder)
        detail = f"The receiver stopped; {counted(len(entries), 'object')} indexed from disk"
        transaction.record(feed.job_id, "recovered", detail, feed.feeder.sender)
    log.info("recovered", job=feed.job_id, objects=len(entries))


def _unindexed(folder: DataFolder, feed: feeds.Abandoned, known: set[str]) -> list[index.Entry]:
    home, entries = study_folder(feed.study_uid), []
    if not (folder.root / home).is_dir():
        folder.check_presence()
        return []
    sync_folder(folder.root / home)
    for path in (folder.root / home).iterdir():
        if (file := f"{home}/{path.name}") in known:
            continue
        try:
            instance = read_instance(path)
            # A later copy is indexed before it is acknowledged.
            if file == first_copy_file(instance.study_uid, instance.uid):
                entries.append(entry_of_stored(instance, file, feed.feeder.sender or "unknown"))
        except UnreadableFileError as error:
            if isinstance(error.__cause__, OSError):  # the storage's fault, which may pass
                raise error.__cause__ from None
            log.error("cannot recover", job=feed.job_id, file=file, cause=error.problem)
    return entries
