"""Which objects have arrived for which study."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from dcenode.node.store.database import Transaction
from dcenode.node.store.related import is_job_or_related
from dcenode.node.store.schema import (
    Kind,
    State,
    frames_of_reference,
    instances,
    jobs,
)

# A sender that opens an association for each image must not cause a look at the study for each.
_LOOK_AFTER = {Kind.IMAGE: timedelta(seconds=0.5), Kind.ROI: timedelta(0)}
SUPERSEDED = "superseded"  # a kind of event
_NEWS = "Objects are arriving; the study is looked at when the sender has finished."


@dataclass(frozen=True)
class Entry:
    """A row of the index."""

    uid: str
    sop_class: str
    series_uid: str
    kind: Kind
    file: str
    size_bytes: int
    sha256: str
    sender: str
    summary_version: int
    summary: str
    frames_of_reference: tuple[tuple[str, str], ...]  # each with its patient id


@dataclass(frozen=True)
class StoredCopy:
    sha256: str
    file: str
    is_current: bool
    size_bytes: int
    summary_version: int
    summary: str


_LONGEST_LIST = 500

# These run for every association, so they are built once.
_JOB = sa.bindparam("job", type_=sa.Integer)
_FIND_JOB = sa.select(jobs.c.id).where(jobs.c.study_uid == sa.bindparam("study_uid"))
_SAME_UID = (instances.c.job_id == _JOB) & (instances.c.uid == sa.bindparam("instance_uid"))
_FIND_COPIES = sa.select(
    instances.c.sha256,
    instances.c.file,
    instances.c.superseded_at.is_(None),
    instances.c.size_bytes,
    instances.c.summary_version,
    instances.c.summary,
).where(_SAME_UID)
_FIND_UIDS = sa.select(instances.c.uid).where(
    instances.c.job_id == _JOB, instances.c.uid.in_(sa.bindparam("uids", expanding=True))
)
_FIND_FRAMES = sa.select(frames_of_reference.c.uid, frames_of_reference.c.patient_id).where(
    frames_of_reference.c.job_id == _JOB
)
_ADD_INSTANCE = instances.insert()
_UPDATE_JOB = jobs.update().where(jobs.c.id == _JOB)
_NAME_ERASED_JOB = _UPDATE_JOB.where(
    jobs.c.purged_at.is_not(None), jobs.c.patient_id == "", jobs.c.accession == ""
)
_IS_RUNNING = jobs.c.state == State.RUNNING
_WAKE_JOBS = (
    jobs.update()
    .where(is_job_or_related(jobs.c.id, _JOB))
    .values(
        state=sa.case((_IS_RUNNING, jobs.c.state), else_=State.WAITING),
        reason=sa.case((_IS_RUNNING, jobs.c.reason), else_=_NEWS),
        failures=0,
    )
)


def open_job(
    transaction: Transaction, study_uid: str, patient_id: str, accession: str, sender: str
) -> int:
    """The study's job, which its first object creates."""
    connection, now = transaction.connection, transaction.now
    identifiers = {"patient_id": patient_id, "accession": accession}
    job_id: int | None = connection.scalar(_FIND_JOB, {"study_uid": study_uid})
    if job_id is None:
        new_job = jobs.insert().values(
            study_uid=study_uid,
            **identifiers,
            state=State.WAITING,
            reason=_NEWS,
            created_at=now,
            updated_at=now,
            last_arrival_at=now,
            due_at=now,
            failures=0,
        )
        job_id = int(connection.execute(new_job.returning(jobs.c.id)).scalar_one())
        transaction.record(job_id, "opened", f"First object from {sender}", sender)
    else:
        connection.execute(_NAME_ERASED_JOB, {"job": job_id} | identifiers)
    return job_id


def stored_copies(connection: sa.Connection, job_id: int, uid: str) -> list[StoredCopy]:
    rows = connection.execute(_FIND_COPIES, {"job": job_id, "instance_uid": uid})
    return [StoredCopy(*row) for row in rows]


def use_copy(transaction: Transaction, job_id: int, uid: str, sha256: str) -> None:
    """Takes the other copies of an instance out of use. Their rows and their files stay."""
    connection, now = transaction.connection, transaction.now
    copies, keys = instances.update().where(_SAME_UID), {"job": job_id, "instance_uid": uid}
    connection.execute(
        copies.where(instances.c.superseded_at.is_(None)), keys | {"superseded_at": now}
    )
    connection.execute(copies.where(instances.c.sha256 == sha256), keys | {"superseded_at": None})


def wake(transaction: Transaction, job_id: int) -> None:
    now = transaction.now
    transaction.connection.execute(_WAKE_JOBS, {"job": job_id, "due_at": now, "updated_at": now})


def known_uids(connection: sa.Connection, job_id: int) -> set[str]:
    return set(connection.scalars(sa.select(instances.c.uid).where(instances.c.job_id == job_id)))


def known_files(connection: sa.Connection, job_id: int) -> set[str]:
    return set(connection.scalars(sa.select(instances.c.file).where(instances.c.job_id == job_id)))


def add_first_copies(transaction: Transaction, job_id: int, entries: Sequence[Entry]) -> None:
    """Leaves out those that another receiver has already found and added."""
    for start in range(0, len(entries), _LONGEST_LIST):
        batch = entries[start : start + _LONGEST_LIST]
        keys = {"job": job_id, "uids": [entry.uid for entry in batch]}
        known = set(transaction.connection.scalars(_FIND_UIDS, keys))
        add_instances(transaction, job_id, [entry for entry in batch if entry.uid not in known])


def add_instances(transaction: Transaction, job_id: int, entries: Sequence[Entry]) -> None:
    """An image or ROI also makes its job, and those of related studies, due for a look."""
    connection, now = transaction.connection, transaction.now
    if entries:
        shared = {"job_id": job_id, "received_at": now}
        connection.execute(_ADD_INSTANCE, [vars(entry) | shared for entry in entries])
    usable = [entry for entry in entries if entry.kind is not Kind.OTHER]
    if not usable:
        return
    frames = {frame for entry in usable for frame in entry.frames_of_reference}
    known = {tuple(row) for row in connection.execute(_FIND_FRAMES, {"job": job_id})}
    for uid, patient_id in frames - known:
        frame = {"job_id": job_id, "uid": uid, "patient_id": patient_id}
        connection.execute(frames_of_reference.insert(), frame)
    if any(entry.kind is Kind.IMAGE for entry in usable):
        connection.execute(_UPDATE_JOB, {"job": job_id, "images_quiet_since": now})
    due_at = now + _LOOK_AFTER[usable[-1].kind]
    times = {"due_at": due_at, "updated_at": now, "last_arrival_at": now}
    connection.execute(_WAKE_JOBS, {"job": job_id} | times)
