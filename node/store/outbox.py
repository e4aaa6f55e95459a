"""What is still to be sent to each destination."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from dcenode.node.config.roles import Role
from dcenode.node.store.backend import Bell
from dcenode.node.store.database import Database, Transaction
from dcenode.node.store.pauses import is_paused
from dcenode.node.store.schema import DeliveryState, deliveries, events, outputs

Routes = Mapping[str, Collection[str]]  # the kinds of object that each destination gets

_BATCH_SIZE = 20
_UNSENT = "unsent"  # a kind of event
IS_PENDING = deliveries.c.state == DeliveryState.PENDING


@dataclass(frozen=True)
class Delivery:
    id: int
    job_id: int
    destination: str
    file: str
    failures: int
    problem: str | None
    kind: str
    uid: str
    due_at: datetime


_DELIVERIES = sa.select(
    deliveries.c.id,
    deliveries.c.job_id,
    deliveries.c.destination,
    outputs.c.file,
    deliveries.c.failures,
    deliveries.c.problem,
    outputs.c.kind,
    outputs.c.uid,
    deliveries.c.due_at,
).join_from(deliveries, outputs)
_TO = sa.bindparam("to", type_=sa.Text)
_MAY_LEAVE = (deliveries.c.destination == _TO) & ~is_paused(Role.DELIVER, _TO)
_DUE = (
    _DELIVERIES.where(_MAY_LEAVE, deliveries.c.due_at <= sa.bindparam("now"))
    .order_by(deliveries.c.due_at, deliveries.c.id)
    .limit(_BATCH_SIZE)
)
_NEXT_DUE_AT = (
    sa.select(deliveries.c.due_at)
    .where(deliveries.c.destination == _TO, deliveries.c.due_at > sa.bindparam("after"))
    .order_by(deliveries.c.due_at)
    .limit(1)
)
# Whatever an operator does to a delivery changes its due time, and a courier must not undo it.
_IS_AS_READ = (deliveries.c.id == sa.bindparam("delivery")) & (
    deliveries.c.due_at == sa.bindparam("was_due_at")
)
_IS_STILL_OWED = sa.select(sa.exists().where(_IS_AS_READ, _MAY_LEAVE))
_UPDATE = deliveries.update().where(_IS_AS_READ)
# A destination that has the newer revision no longer needs an older one that it would not take.
_sent, _newer = deliveries.alias("sent"), outputs.alias("newer")
_older, _older_output = deliveries.alias("older"), outputs.alias("older_output")
_REPLACED = (
    sa.select(_older.c.id)
    .join_from(_sent, _newer, _sent.c.output_id == _newer.c.id)
    .join(
        _older, (_older.c.job_id == _sent.c.job_id) & (_older.c.destination == _sent.c.destination)
    )
    .join(_older_output, _older.c.output_id == _older_output.c.id)
    .where(_sent.c.id == sa.bindparam("sent"), _older.c.due_at.is_not(None), _older.c.failures > 0)
    .where(_older_output.c.kind == _newer.c.kind, _older_output.c.result_id < _newer.c.result_id)
)
_DROP_REPLACED = (
    deliveries.update()
    .where(deliveries.c.id.in_(_REPLACED))
    .values(state=DeliveryState.CANCELLED, due_at=None, problem="a newer revision was sent")
)
# Unlike the state, the due time has an index.
_IS_OWED = deliveries.c.due_at > datetime.min.replace(tzinfo=UTC)


def takers(routes: Routes, kind: str) -> list[str]:
    return [destination for destination, kinds in routes.items() if kind in kinds]


def add(transaction: Transaction, job_id: int, output_id: int, destinations: Sequence[str]) -> None:
    new = deliveries.insert().values(
        job_id=job_id,
        output_id=output_id,
        state=DeliveryState.PENDING,
        failures=0,
        due_at=transaction.now,
    )
    for destination in destinations:
        transaction.connection.execute(new.values(destination=destination))
        transaction.bells.add(Bell.HISTORY)


def due(database: Database, destination: str) -> list[Delivery]:
    """In the order they were made, so that a revision follows its predecessor."""
    with database.read() as connection:
        rows = connection.execute(_DUE, {"to": destination, "now": database.clock()})
        return sorted((Delivery(*row) for row in rows), key=lambda delivery: delivery.id)


def pending(
    database: Database, destination: str, among: Collection[int] | None = None
) -> list[Delivery]:
    """Whether or not they are due, but none while paused."""
    query = _DELIVERIES.where(_MAY_LEAVE, IS_PENDING).order_by(deliveries.c.id)
    if among is not None:
        query = query.where(deliveries.c.id.in_(among))
    with database.read() as connection:
        return [Delivery(*row) for row in connection.execute(query, {"to": destination})]


def next_due_at(database: Database, destination: str, after: datetime) -> datetime | None:
    with database.read() as connection:
        due_at: datetime | None = connection.scalar(
            _NEXT_DUE_AT, {"to": destination, "after": after}
        )
        return due_at


def is_still_owed(database: Database, delivery: Delivery) -> bool:
    with database.read() as connection:
        keys = _keys(delivery) | {"to": delivery.destination}
        return bool(connection.scalar(_IS_STILL_OWED, keys))


def mark_sent(database: Database, delivery: Delivery) -> None:
    """The history shows it even if it was cancelled on its way."""
    with database.write() as transaction:
        sent = {"state": DeliveryState.SENT, "sent_at": transaction.now}
        values = sent | {"due_at": None, "problem": None}
        transaction.connection.execute(_UPDATE, _keys(delivery) | values)
        detail = f"The {delivery.kind}, to {delivery.destination}: {delivery.uid}"
        transaction.record(delivery.job_id, "sent", detail, actor=delivery.destination)
        if transaction.connection.execute(_DROP_REPLACED, {"sent": delivery.id}).rowcount:
            detail = f"An older {delivery.kind} that {delivery.destination} did not take"
            transaction.record(delivery.job_id, "dropped", detail)


def postpone(
    transaction: Transaction, failed: Sequence[Delivery], problem: str, delay: timedelta
) -> None:
    """Takes deliveries to one destination."""
    later = _UPDATE.values(
        failures=deliveries.c.failures + 1, problem=problem, due_at=transaction.now + delay
    )
    transaction.connection.execute(later, list(map(_keys, failed)))
    # A weekend's outage is a line of each job's history for each cause, however they alternate.
    detail = f"{failed[0].destination}: {problem}"
    is_told = sa.exists().where(events.c.kind == _UNSENT, events.c.detail == detail)
    fresh = {one.job_id for one in failed if one.problem is None}
    for job_id in sorted({one.job_id for one in failed if one.problem != problem}):
        told = sa.select(is_told.where(events.c.job_id == job_id))
        if job_id in fresh or not transaction.connection.scalar(told):
            transaction.record(job_id, _UNSENT, detail)


def explain_wait(transaction: Transaction, destination: str, problem: str) -> None:
    """Gives a reason to the deliveries that wait behind those that were tried, once each."""
    untold = deliveries.update().where(
        deliveries.c.destination == destination, _IS_OWED, deliveries.c.problem.is_(None)
    )
    told = untold.values(problem=problem).returning(deliveries.c.job_id)
    for job_id in sorted(set(transaction.connection.scalars(told))):
        transaction.record(job_id, _UNSENT, f"{destination}: {problem}")


def hasten(database: Database, destination: str) -> None:
    with database.write() as transaction:
        owed = deliveries.update().where(deliveries.c.destination == destination, _IS_OWED)
        transaction.connection.execute(owed.values(due_at=transaction.now))


def _keys(delivery: Delivery) -> dict[str, object]:
    return {"delivery": delivery.id, "was_due_at": delivery.due_at}
