"""Which objects have arrived for which study, and which associations are still sending."""

from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from dcenode.node.store.database import Database, Transaction
from dcenode.node.store.related import is_job_or_related
from dcenode.node.store.schema import (
    Kind,
    State,
    feeds,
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


@dataclass(frozen=True)
class StoredCopy:
    sha256: str
    file: str
    is_current: bool


# These run for every object received, so they are built once.
_JOB = sa.bindparam("job", type_=sa.Integer)
_FIND_JOB = sa.select(jobs.c.id).where(jobs.c.study_uid == sa.bindparam("study_uid"))
_SAME_UID = (instances.c.job_id == _JOB) & (instances.c.uid == sa.bindparam("instance_uid"))
_FIND_COPIES = sa.select(
    instances.c.sha256, instances.c.file, instances.c.superseded_at.is_(None)
).where(_SAME_UID)
_FIND_FRAMES = sa.select(frames_of_reference.c.uid, frames_of_reference.c.patient_id).where(
    frames_of_reference.c.job_id == _JOB
)
_ADD_INSTANCE = instances.insert()
_RENEW_FEED = feeds.update().where(
    feeds.c.job_id == _JOB, feeds.c.association == sa.bindparam("feeder")
)
_UPDATE_JOB = jobs.update().where(jobs.c.id == _JOB)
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
    job_id: int | None = connection.scalar(_FIND_JOB, {"study_uid": study_uid})
    if job_id is None:
        new_job = jobs.insert().values(
            study_uid=study_uid,
            patient_id=patient_id,
            accession=accession,
            state=State.WAITING,
            reason=_NEWS,
            created_at=now,
            updated_at=now,
            last_arrival_at=now,
            due_at=now,
            failures=0,
        )
        job_id = int(connection.execute(new_job.returning(jobs.c.id)).scalar_one())
        transaction.record(job_id, "opened", f"First object from {sender}")
    return job_id


def renew_feed(transaction: Transaction, job_id: int, association: str) -> None:
    connection, stamp = transaction.connection, {"last_object_at": transaction.now}
    if not connection.execute(_RENEW_FEED, {"job": job_id, "feeder": association} | stamp).rowcount:
        connection.execute(feeds.insert(), {"job_id": job_id, "association": association} | stamp)


def end_feeds(database: Database, association: str) -> list[int]:
    """Gives the jobs that the association sent to."""
    ended = feeds.delete().where(feeds.c.association == association).returning(feeds.c.job_id)
    with database.write() as transaction:
        return sorted(transaction.connection.scalars(ended))


def stored_copies(transaction: Transaction, job_id: int, uid: str) -> list[StoredCopy]:
    rows = transaction.connection.execute(_FIND_COPIES, {"job": job_id, "instance_uid": uid})
    return [StoredCopy(*row) for row in rows]


def use_copy(transaction: Transaction, job_id: int, uid: str, sha256: str) -> None:
    """Takes the other copies of an instance out of use. Their rows and their files stay."""
    connection, now = transaction.connection, transaction.now
    copies, keys = instances.update().where(_SAME_UID), {"job": job_id, "instance_uid": uid}
    connection.execute(
        copies.where(instances.c.superseded_at.is_(None)), keys | {"superseded_at": now}
    )
    connection.execute(copies.where(instances.c.sha256 == sha256), keys | {"superseded_at": None})
    connection.execute(_WAKE_JOBS, {"job": job_id, "due_at": now, "updated_at": now})


def add_instance(
    transaction: Transaction,
    job_id: int,
    entry: Entry,
    patient_id: str,
    frame_uids: tuple[str, ...],
) -> None:
    """An image or ROI also makes its job, and those of related studies, due for a look."""
    connection, now = transaction.connection, transaction.now
    connection.execute(_ADD_INSTANCE, vars(entry) | {"job_id": job_id, "received_at": now})
    if entry.kind is Kind.OTHER:
        return
    known = {tuple(row) for row in connection.execute(_FIND_FRAMES, {"job": job_id})}
    for uid in set(frame_uids):
        if (uid, patient_id) not in known:
            frame = {"job_id": job_id, "uid": uid, "patient_id": patient_id}
            connection.execute(frames_of_reference.insert(), frame)
    if entry.kind is Kind.IMAGE:
        connection.execute(_UPDATE_JOB, {"job": job_id, "images_quiet_since": now})
    times = {"due_at": now + _LOOK_AFTER[entry.kind], "updated_at": now, "last_arrival_at": now}
    connection.execute(_WAKE_JOBS, {"job": job_id} | times)
