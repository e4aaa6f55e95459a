"""Indexes what a receiver had acknowledged, but not yet indexed, when it died."""

import structlog

from dcenode.node.config.logs import loggable
from dcenode.node.dicom.reasons import counted
from dcenode.node.services.entries import entry_of_unindexed
from dcenode.node.store import feeds, index
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder, study_folder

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
    """A torn file was never acknowledged, and is left for the purge."""
    home, sender = study_folder(feed.study_uid), feed.feeder.sender or "unknown"
    if not (folder.root / home).is_dir():
        folder.check_presence()
        return []
    files = {f"{home}/{path.name}" for path in (folder.root / home).iterdir()} - known
    return list(filter(None, (entry_of_unindexed(folder, file, sender) for file in sorted(files))))
