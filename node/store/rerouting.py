"""Makes what is still owed follow a corrected address, or a changed choice of objects."""

import hashlib
import json

import sqlalchemy as sa

from dcenode.node.store.database import Database, Transaction
from dcenode.node.store.outbox import IS_PENDING, Routes, add, takers
from dcenode.node.store.schema import deliveries, outputs

_OWED = (
    sa.select(deliveries, outputs.c.kind)
    .join_from(deliveries, outputs)
    .where(IS_PENDING)
    .order_by(deliveries.c.id)
)
_BATCH_SIZE = 200


def digest(routes: Routes) -> str:
    text = json.dumps({name: sorted(kinds) for name, kinds in routes.items()}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def follow(database: Database, routes: Routes) -> None:
    """Only for routes that every worker and deliverer has."""
    is_wanted = sa.or_(
        sa.false(),
        *(
            (deliveries.c.destination == destination) & outputs.c.kind.in_(kinds)
            for destination, kinds in routes.items()
        ),
    )
    with database.read() as connection:
        ids = [row.id for row in connection.execute(_OWED.where(~is_wanted))]
    for start in range(0, len(ids), _BATCH_SIZE):  # so that senders do not wait for the lock
        batch = _OWED.where(deliveries.c.id.in_(ids[start : start + _BATCH_SIZE]))
        with database.write() as transaction:
            for row in transaction.connection.execute(batch).mappings().all():
                _reroute(transaction, row, routes)


def _reroute(transaction: Transaction, row: sa.RowMapping, routes: Routes) -> None:
    connection, job_id, old = transaction.connection, row["job_id"], row["destination"]
    is_this = deliveries.c.id == row["id"]
    same_output = deliveries.c.output_id == row["output_id"]
    served = set(connection.scalars(sa.select(deliveries.c.destination).where(same_output)))
    if old in routes:
        transaction.record(job_id, "dropped", f"{old} no longer takes the {row['kind']}")
    elif new := [one for one in takers(routes, row["kind"]) if one not in served]:
        add(transaction, job_id, row["output_id"], new)
        transaction.record(job_id, "redirected", f"From {old} to {', '.join(new)}")
    else:
        problem = "it is no longer in the settings"
        connection.execute(deliveries.update().where(is_this).values(problem=problem))
        return
    connection.execute(deliveries.delete().where(is_this))
