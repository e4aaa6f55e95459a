"""Each job's results, one a revision."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import sqlalchemy as sa

from dcenode.node.store import leases, outbox
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder, output_file
from dcenode.node.store.schema import State, events, outputs, results

REPORT = "report"  # the kind of output that every result has
REPROCESS = "reprocess"  # a kind of event


@dataclass(frozen=True)
class StoredResult:
    revision: int
    fingerprint: str
    findings: Mapping[str, object]
    report_file: str


@dataclass(frozen=True)
class NewOutput:
    kind: str
    uid: str
    content: bytes


@dataclass(frozen=True)
class NewResult:
    revision: int
    fingerprint: str
    findings: Mapping[str, object]
    outputs: Sequence[NewOutput]


def newest_first(database: Database, job_id: int) -> list[StoredResult]:
    query = (
        sa.select(results.c.revision, results.c.fingerprint, results.c.findings, outputs.c.file)
        .join_from(results, outputs)
        .where(results.c.job_id == job_id, outputs.c.kind == REPORT)
        .order_by(results.c.revision.desc())
    )
    with database.read() as connection:
        return [StoredResult(*row) for row in connection.execute(query)]


def reprocessings(database: Database, job_id: int) -> int:
    """How often an operator has asked for a new revision."""
    query = sa.select(sa.func.count()).where(events.c.job_id == job_id, events.c.kind == REPROCESS)
    with database.read() as connection:
        return connection.execute(query).scalar_one()


def finish(
    database: Database,
    folder: DataFolder,
    lease: leases.Lease,
    result: NewResult,
    routes: outbox.Routes,
) -> None:
    """Keeps the result, fills the outbox and ends the job in one transaction.

    A file left by a try that never committed was never sent, and is overwritten.
    """
    with ExitStack() as held:
        staged = [held.enter_context(folder.staged(output.content)) for output in result.outputs]
        transaction = held.enter_context(leases.holding(database, lease))
        connection = transaction.connection
        new_result = results.insert().values(
            job_id=lease.job_id,
            revision=result.revision,
            fingerprint=result.fingerprint,
            created_at=transaction.now,
            findings=result.findings,
        )
        result_id = connection.execute(new_result.returning(results.c.id)).scalar_one()
        numbers: Counter[str] = Counter()
        for output, path in zip(result.outputs, staged, strict=True):
            numbers[output.kind] += 1
            file = output_file(lease.job_id, result.revision, output.kind, numbers[output.kind])
            new_output = outputs.insert().values(
                result_id=result_id, kind=output.kind, uid=output.uid, file=file
            )
            output_id = connection.execute(new_output.returning(outputs.c.id)).scalar_one()
            folder.keep(path, file)
            outbox.add(transaction, lease.job_id, output_id, outbox.takers(routes, output.kind))
        transaction.record(lease.job_id, "reported", f"Revision {result.revision}")
        leases.release(transaction, lease, State.DONE)
