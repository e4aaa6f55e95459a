"""What is still to be sent to each destination."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from dcenode.node.store.database import Database, Transaction
from dcenode.node.store.schema import DeliveryState, deliveries, outputs

Routes = Mapping[str, Collection[str]]  # the kinds of object that each destination gets

_BATCH_SIZE = 20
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


_DELIVERIES = sa.select(
    deliveries.c.id,
    deliveries.c.job_id,
    deliveries.c.destination,
    outputs.c.file,
    deliveries.c.failures,
    deliveries.c.problem,
    outputs.c.kind,
).join_from(deliveries, outputs)
_DUE = (
    _DELIVERIES.where(deliveries.c.destination == sa.bindparam("to"))
    .where(deliveries.c.due_at <= sa.bindparam("now"))
    .order_by(deliveries.c.due_at, deliveries.c.id)
    .limit(_BATCH_SIZE)
)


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


def due(database: Database, destination: str) -> list[Delivery]:
    """In the order they were made, so that a revision follows its predecessor."""
    with database.read() as connection:
        rows = connection.execute(_DUE, {"to": destination, "now": database.clock()})
        return sorted((Delivery(*row) for row in rows), key=lambda delivery: delivery.id)


def pending(database: Database, destination: str) -> list[Delivery]:
    query = _DELIVERIES.where(deliveries.c.destination == destination, IS_PENDING)
    with database.read() as connection:
        return [Delivery(*row) for row in connection.execute(query)]


def mark_sent(database: Database, delivery: Delivery) -> None:
    with database.write() as transaction:
        sent = {"state": DeliveryState.SENT, "sent_at": transaction.now}
        _update(transaction, delivery.id, due_at=None, problem=None, **sent)
        transaction.record(
            delivery.job_id, "sent", f"The {delivery.kind}, to {delivery.destination}"
        )


def postpone(
    database: Database, failed: Sequence[Delivery], problem: str, delay: timedelta
) -> None:
    with database.write() as transaction:
        transaction.connection.execute(
            deliveries.update()
            .where(deliveries.c.id == sa.bindparam("delivery"))
            .values(failures=deliveries.c.failures + 1, problem=problem)
            .values(due_at=transaction.now + delay),
            [{"delivery": delivery.id} for delivery in failed],
        )
        # A weekend's outage is one line of each job's history.
        for job_id, to in {
            (one.job_id, one.destination) for one in failed if one.problem != problem
        }:
            transaction.record(job_id, "unsent", f"{to}: {problem}")


def resume(database: Database, routes: Routes) -> None:
    """At start-up everything is due, and follows the corrected address or kinds of its route."""
    with database.write() as transaction:
        connection = transaction.connection
        connection.execute(deliveries.update().where(IS_PENDING).values(due_at=transaction.now))
        stranded = (
            sa.select(deliveries, outputs.c.kind)
            .join_from(deliveries, outputs)
            .where(IS_PENDING, deliveries.c.destination.not_in(routes))
        )
        unwanted = sa.or_(
            sa.false(),
            *(
                (deliveries.c.destination == destination)
                & deliveries.c.output_id.in_(
                    sa.select(outputs.c.id).where(outputs.c.kind.not_in(kinds))
                )
                for destination, kinds in routes.items()
            ),
        )
        connection.execute(deliveries.delete().where(IS_PENDING, unwanted))
        for row in connection.execute(stranded.order_by(deliveries.c.id)).all():
            same_output = deliveries.c.output_id == row.output_id
            served = set(connection.scalars(sa.select(deliveries.c.destination).where(same_output)))
            if new := [one for one in takers(routes, row.kind) if one not in served]:
                add(transaction, row.job_id, row.output_id, new)
                connection.execute(deliveries.delete().where(deliveries.c.id == row.id))
                detail = f"From {row.destination} to {', '.join(new)}"
                transaction.record(row.job_id, "redirected", detail)
            else:
                _update(transaction, row.id, problem="it is no longer in the settings")


def _update(transaction: Transaction, delivery_id: int, **values: object) -> None:
    update = deliveries.update().where(deliveries.c.id == delivery_id)
    transaction.connection.execute(update.values(**values))
