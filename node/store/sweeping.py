"""Deletes the files whose rows a purge has deleted. It can be cut off and begun again."""

import time
from collections.abc import Collection
from pathlib import Path

import sqlalchemy as sa

from dcenode.node.store import errands, schema
from dcenode.node.store.database import Database
from dcenode.node.store.errands import Purpose
from dcenode.node.store.folder import DataFolder, output_file, study_folder, sync_folder
from dcenode.node.store.schema import feeds, instances, jobs, outputs, results

_LONGEST_TURN_S = 0.5  # with the write lock, which PostgreSQL takes from a writer that is silent
_TURN_FOR_OTHERS_S = 0.01
_IS_OWED = sa.select(
    sa.exists().where(
        schema.errands.c.job_id == sa.bindparam("job"), schema.errands.c.kind == Purpose.SWEEP
    )
)


def unswept(database: Database) -> list[int]:
    with database.read() as connection:
        owed = errands.where(connection, schema.errands.c.kind == Purpose.SWEEP)
        return [errand.job_id for errand in owed]


def is_owed(connection: sa.Connection, job_id: int) -> bool:
    return bool(connection.scalar(_IS_OWED, {"job": job_id}))


def sweep(database: Database, folder: DataFolder, job_id: int) -> None:
    """Stays owed while a receiver or a worker may have a file that is not yet in the index."""
    while _has_more_after_a_turn(database, folder, job_id):
        time.sleep(_TURN_FOR_OTHERS_S)


def _has_more_after_a_turn(database: Database, folder: DataFolder, job_id: int) -> bool:
    is_idle = jobs.c.lease.is_(None) & ~sa.exists().where(feeds.c.job_id == jobs.c.id)
    indexed = sa.union(
        sa.select(instances.c.file).where(instances.c.job_id == job_id),
        sa.select(outputs.c.file)
        .join_from(outputs, results)
        .where(results.c.job_id == job_id, outputs.c.purged_at.is_(None)),
    )
    with database.write() as transaction:
        connection = transaction.connection
        study_uid = connection.scalar(
            sa.select(jobs.c.study_uid).where(jobs.c.id == job_id, is_idle)
        )
        if study_uid is None:
            return False
        until = time.monotonic() + _LONGEST_TURN_S
        kept = {folder.root / file for file in connection.scalars(indexed)}
        for directory in (study_folder(study_uid), Path(output_file(job_id, 0, "", 0)).parent):
            if not _clear(folder.root / directory, kept, until):
                return True
        errands.drop(connection, job_id, Purpose.SWEEP)
        return False


def _clear(directory: Path, kept: Collection[Path], until: float) -> bool:
    """Whether it came to an end in time."""
    if not directory.is_dir():
        return True
    for file in directory.iterdir():
        if file not in kept:
            file.unlink()
            if time.monotonic() > until:
                return False
    if not any(directory.iterdir()):
        directory.rmdir()
        directory = directory.parent
    sync_folder(directory)  # or a power cut could bring back files that nothing remembers
    return True
