"""Each job's results, one a revision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from dcenode.node.store import leases, outbox
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder, output_file
from dcenode.node.store.schema import State, outputs, results

REPORT = "report"


@dataclass(frozen=True)
class StoredResult:
    revision: int
    fingerprint: str
    findings: Mapping[str, object]
    report_file: str


@dataclass(frozen=True)
class NewResult:
    revision: int
    fingerprint: str
    findings: Mapping[str, object]
    report_uid: str
    report: bytes


def latest(database: Database, job_id: int) -> StoredResult | None:
    query = (
        sa.select(results.c.revision, results.c.fingerprint, results.c.findings, outputs.c.file)
        .join_from(results, outputs)
        .where(results.c.job_id == job_id, outputs.c.kind == REPORT)
        .order_by(results.c.revision.desc())
        .limit(1)
    )
    with database.read() as connection:
        row = connection.execute(query).first()
    return StoredResult(*row) if row else None


def finish(
    database: Database,
    folder: DataFolder,
    lease: leases.Lease,
    result: NewResult,
    destinations: Sequence[str],
) -> None:
    """Keeps the result, fills the outbox and ends the job in one transaction.

    A file left by a try that never committed was never sent, and is overwritten.
    """
    file = output_file(lease.job_id, result.revision, REPORT)
    with folder.staged(result.report) as staged, leases.holding(database, lease) as transaction:
        connection = transaction.connection
        new_result = results.insert().values(
            job_id=lease.job_id,
            revision=result.revision,
            fingerprint=result.fingerprint,
            created_at=transaction.now,
            findings=result.findings,
        )
        result_id = connection.execute(new_result.returning(results.c.id)).scalar_one()
        new_output = outputs.insert().values(
            result_id=result_id, kind=REPORT, uid=result.report_uid, file=file
        )
        output_id = connection.execute(new_output.returning(outputs.c.id)).scalar_one()
        folder.keep(staged, file)
        outbox.add(transaction, lease.job_id, output_id, destinations)
        transaction.record(lease.job_id, "reported", f"Revision {result.revision}")
        leases.release(transaction, lease, State.DONE)
