"""Which jobs an operator means, and the line that stands for each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from dcenode.models.errors import InputError
from dcenode.node.config.printable import printable
from dcenode.node.store.outbox import IS_PENDING
from dcenode.node.store.records import Record, records
from dcenode.node.store.schema import Kind, State, deliveries, events, instances, jobs, results

# The same as the state "pending", by a constraint, but this has an index.
IS_OWED = deliveries.c.due_at.between(
    datetime.fromtimestamp(0, UTC), datetime.max.replace(tzinfo=UTC)
)
IS_CURRENT = instances.c.superseded_at.is_(None)
IS_WITHOUT_ITS_IMAGES = jobs.c.purged_at.is_not(None) & ~sa.exists().where(
    instances.c.job_id == jobs.c.id, instances.c.kind == Kind.IMAGE
)
_later = results.alias("later")
IS_NEWEST_RESULT = ~sa.exists().where(
    _later.c.job_id == results.c.job_id, _later.c.revision > results.c.revision
)

_BATCH_JOBS = 500
_CANDIDATES_NAMED = 10
_IS_DONE = jobs.c.state == State.DONE
_UNSENT = (
    sa.select(
        "Not yet sent to "
        + deliveries.c.destination
        + sa.func.coalesce(": " + deliveries.c.problem, "")
    )
    .where(deliveries.c.job_id == jobs.c.id, IS_PENDING)
    .order_by(deliveries.c.id)
    .limit(1)
    .scalar_subquery()
)
_IS_SENDING = _IS_DONE & _UNSENT.is_not(None)
JOB_LINES = sa.select(
    jobs.c.id,
    jobs.c.study_uid,
    jobs.c.accession,
    sa.case((_IS_SENDING, State.SENDING), else_=jobs.c.state).label("state"),
    sa.select(sa.func.count())
    .where(instances.c.job_id == jobs.c.id, IS_CURRENT)
    .scalar_subquery()
    .label("instances"),
    sa.case((_IS_SENDING, _UNSENT), else_=jobs.c.reason).label("reason"),
    jobs.c.updated_at,
    sa.case((IS_WITHOUT_ITS_IMAGES, jobs.c.purged_at)).label("purged_at"),
)


@dataclass(frozen=True)
class Choice:
    """The jobs that fit everything given."""

    names: tuple[str, ...] = ()  # ids and Study Instance UIDs
    study: str | None = None
    accession: str | None = None
    patient: str | None = None
    states: tuple[str, ...] = ()
    since: datetime | None = None  # of the last image or ROI
    until: datetime | None = None
    sender: str | None = None
    destination: str | None = None

    @property
    def is_empty(self) -> bool:
        return self == Choice()

    @property
    def is_lookup(self) -> bool:
        """It names its jobs, where a filter only describes them."""
        return bool(self.names or self.study or self.accession or self.patient)

    @property
    def condition(self) -> sa.ColumnElement[bool]:
        return sa.and_(sa.true(), *self._conditions())

    def _conditions(self) -> Iterator[sa.ColumnElement[bool]]:
        if self.names:
            ids = [int(name) for name in self.names if _is_id(name)]
            uids = [name for name in self.names if not _is_id(name)]
            yield jobs.c.id.in_(ids) | jobs.c.study_uid.in_(uids)
        exact = {"study_uid": self.study, "accession": self.accession, "patient_id": self.patient}
        yield from (jobs.c[key] == value for key, value in exact.items() if value is not None)
        if self.states:
            yield sa.or_(*map(is_in_state, self.states))
        if self.since:
            yield jobs.c.last_arrival_at >= self.since
        if self.until:
            yield jobs.c.last_arrival_at < self.until
        if self.sender is not None:
            yield _was_sent_by(self.sender)
        if self.destination is not None:
            to = is_called(deliveries.c.destination, self.destination)
            yield sa.exists().where(deliveries.c.job_id == jobs.c.id, to)


def is_in_state(state: str) -> sa.ColumnElement[bool]:
    owing = jobs.c.id.in_(sa.select(deliveries.c.job_id).where(IS_OWED))
    if state in (State.SENDING, State.DONE):
        return _IS_DONE & (owing if state == State.SENDING else ~owing)
    return jobs.c.state == state


def is_called(column: sa.ColumnElement[Any], name: str) -> sa.ColumnElement[bool]:
    """NAME@PLACE is also called NAME. LIKE would ignore case in one database only."""
    return (column == name) | (sa.func.substr(column, 1, len(name) + 1) == f"{name}@")


def chosen_ids(connection: sa.Connection, choice: Choice, *, several: bool) -> list[int]:
    """A lookup must find its jobs. An accession number or patient id may fit `several`, or one."""
    for name in choice.names:
        _require(connection, name)
    ids = list(connection.scalars(sa.select(jobs.c.id).where(choice.condition).order_by("id")))
    if not ids and choice.is_lookup:
        raise InputError("No job fits what was given")
    if len(ids) > 1 and choice.is_lookup and not choice.names and not several:
        newest = job_lines(connection, ids[-_CANDIDATES_NAMED:])
        named = (f"job {job['id']} ({job['state']}, study {job['study_uid']})" for job in newest)
        more = "; and older ones" if len(ids) > len(newest) else ""
        raise AmbiguousError(printable(f"{len(ids)} jobs fit: {'; '.join(named)}{more}"))
    return ids


class AmbiguousError(InputError):
    """A lookup fits more than one job."""


def job_lines(connection: sa.Connection, ids: Sequence[int]) -> list[Record]:
    return [
        job
        for batch in in_batches(ids)
        for job in records(connection, JOB_LINES.where(jobs.c.id.in_(batch)).order_by(jobs.c.id))
    ]


def in_batches(ids: Sequence[int]) -> list[Sequence[int]]:
    return [ids[start : start + _BATCH_JOBS] for start in range(0, len(ids), _BATCH_JOBS)]


def _is_id(name: str) -> bool:
    """With a leading zero it is somebody's accession number."""
    return bool(re.fullmatch("[1-9][0-9]{0,8}", name))


def _require(connection: sa.Connection, name: str) -> None:
    def finds(choice: Choice) -> bool:
        return connection.scalar(sa.select(jobs.c.id).where(choice.condition).limit(1)) is not None

    if not finds(Choice(names=(name,))):
        advice = ""
        if finds(Choice(accession=name)):
            advice = ". It is an accession number: write --accession before it"
        elif finds(Choice(patient=name)):
            advice = ". It is a patient id: write --patient before it"
        raise InputError(f"No job has the id or Study Instance UID {name!r}{advice}")


def _was_sent_by(sender: str) -> sa.ColumnElement[bool]:
    """The history outlasts the index, but has not always named each sender as an actor."""
    in_history = sa.exists().where(
        events.c.job_id == jobs.c.id,
        ((events.c.kind == "received") & is_called(events.c.actor, sender))
        | ((events.c.kind == "opened") & is_called(events.c.detail, f"First object from {sender}")),
    )
    in_index = sa.exists().where(
        instances.c.job_id == jobs.c.id, is_called(instances.c.sender, sender)
    )
    return in_history | in_index
