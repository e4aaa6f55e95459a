"""Copies one job out of the data folder, and reads the findings of many."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from dcenode.models.errors import InputError
from dcenode.node.store import admin
from dcenode.node.store.bulk import Ids, Progress
from dcenode.node.store.database import Database
from dcenode.node.store.folder import PRIVATE_FILE, PRIVATE_FOLDER, DataFolder
from dcenode.node.store.lookup import IS_NEWEST_RESULT, in_batches
from dcenode.node.store.records import Record, records
from dcenode.node.store.related import is_job_or_related
from dcenode.node.store.schema import Kind, instances, jobs, results

EXPORTED = "exported"  # a kind of event
_SUPERSEDED = "superseded.zip"  # packed, or `classify` would take them for objects in use


class Copy(NamedTuple):
    source: Path
    part: str
    job_id: int


def export_job(
    database: Database,
    folder: DataFolder,
    job_id: int,
    target: Path,
    actor: str,
    progress: Callable[[Sequence[Copy]], Iterable[Copy]] = iter,
) -> Record:
    """`target` appears whole or not at all. Gives the job, and how many files each part has."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} is not an empty folder")
    job = admin.describe_job(database, folder, str(job_id))
    copies, files = _copies(database, folder, job), dict[str, int]()
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, "job")
        draft.mkdir(PRIVATE_FOLDER)
        for source, part, _ in progress(copies):
            if not source.exists():
                raise InputError(f"Job {job_id} has lost {source}: restore it from a backup")
            _copy(source, draft / part)
            files[part] = files.get(part, 0) + 1
        (draft / "job.json").write_text(json.dumps(job, indent=2))
        for path in draft.rglob("*"):
            path.chmod(PRIVATE_FOLDER if path.is_dir() else PRIVATE_FILE)
        with database.write() as transaction:
            # Not where to: operators name folders after patients.
            transaction.record(job_id, EXPORTED, f"{len(copies)} files", actor)
            for other in sorted({copy.job_id for copy in copies} - {job_id}):
                transaction.record(other, EXPORTED, f"Images and ROIs, with job {job_id}", actor)
        draft.replace(target)
    return {"id": job_id, "folder": str(target), "purged_at": job["purged_at"], "files": files}


def newest_findings(database: Database, ids: Ids, progress: Progress = iter) -> Iterator[Record]:
    query = (
        sa.select(*jobs.c["id", "study_uid", "patient_id", "accession", "state"])
        .add_columns(results.c.revision, results.c.created_at, results.c.findings)
        .join_from(jobs, results)
        .where(IS_NEWEST_RESULT)
        .order_by(jobs.c.id)
    )
    for batch in progress(in_batches(ids)):
        with database.read() as connection:
            found = records(connection, query.where(jobs.c.id.in_(batch)))
        yield from found


def record_findings_export(database: Database, ids: Ids, identifiers: bool, actor: str) -> None:
    """One event for them all, with runs of ids as ranges."""
    runs = [[job_id for _, job_id in run] for _, run in groupby(enumerate(ids), _offset)]
    named = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    detail = (
        f"Findings {'with' if identifiers else 'without'} identifiers, of jobs {named or 'none'}"
    )
    with database.write() as transaction:
        transaction.record(None, EXPORTED, detail, actor)


def _offset(numbered: tuple[int, int]) -> int:
    return numbered[1] - numbered[0]


def _copies(database: Database, folder: DataFolder, job: Record) -> list[Copy]:
    """The worker also reads the images and ROIs of related studies."""
    is_own = instances.c.job_id == job["id"]
    is_current = instances.c.superseded_at.is_(None)
    part = sa.case((~is_own, "related"), (is_current, "received"), else_=_SUPERSEDED)
    received = (
        sa.select(instances.c.file, part, instances.c.job_id)
        .where(is_job_or_related(instances.c.job_id, job["id"]))
        .where(is_own | (is_current & (instances.c.kind != Kind.OTHER)))
        .order_by(instances.c.id)
    )
    with database.read() as connection:
        copies = [Copy(folder.root / file, *rest) for file, *rest in connection.execute(received)]
    made = (one for result in job["results"] for one in result["objects"] if not one["purged_at"])
    return copies + [Copy(Path(one["file"]), "results", job["id"]) for one in made]


def _copy(source: Path, part: Path) -> None:
    if part.name == _SUPERSEDED:
        with zipfile.ZipFile(part, "a", strict_timestamps=False) as packed:
            packed.write(source, source.name)
    else:
        part.mkdir(exist_ok=True)
        shutil.copyfile(source, part / source.name)
