"""Each job's results, one a revision."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from dcenode.node.store import leases, outbox
from dcenode.node.store.database import Database, Transaction
from dcenode.node.store.folder import DataFolder, output_file
from dcenode.node.store.schema import State, events, outputs, results

REPORT = "report"  # the kind of output that every result has
REPROCESS = "reprocess"  # a kind of event

_RESULT_ID = sa.select(results.c.id).where(
    results.c.job_id == sa.bindparam("job"), results.c.revision == sa.bindparam("number")
)
_ADD_OUTPUT = outputs.insert().returning(outputs.c.id)


@dataclass(frozen=True)
class StoredResult:
    revision: int
    fingerprint: str
    findings: Mapping[str, Any]
    report_file: str
    is_finished: bool  # else its report was sent without the other objects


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
        .add_columns(results.c.finished_at.is_not(None))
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


def storable(value: Any) -> Any:
    """As the database gives it back. PostgreSQL's JSON holds neither NaN nor NUL."""
    match value:
        case Mapping():
            return {storable(key): storable(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(storable, value))
        case str():
            return value.replace("\0", " ")
        case float() if not math.isfinite(value):
            return None
    return value


def finish(
    database: Database,
    folder: DataFolder,
    lease: leases.Lease,
    result: NewResult,
    routes: outbox.Routes,
) -> None:
    """Keeps the result, fills the outbox and ends the job in one transaction."""
    with _writing(database, folder, lease, result.outputs, routes) as writer:
        writer.add_result(result)
        writer.add_outputs(result.revision)
        writer.end_job()


def begin(
    database: Database,
    folder: DataFolder,
    lease: leases.Lease,
    result: NewResult,
    routes: outbox.Routes,
) -> None:
    """Keeps a result and sends its report, while the job goes on to `complete` it."""
    with _writing(database, folder, lease, result.outputs, routes) as writer:
        writer.add_result(result)
        writer.add_outputs(result.revision)


def complete(
    database: Database,
    folder: DataFolder,
    lease: leases.Lease,
    revision: int,
    rest: Sequence[NewOutput],
    routes: outbox.Routes,
) -> None:
    """Adds all the other objects to a result that was begun, and ends the job."""
    with _writing(database, folder, lease, rest, routes) as writer:
        writer.add_outputs(revision)
        writer.end_job()


@dataclass(frozen=True)
class _Writer:
    transaction: Transaction
    folder: DataFolder
    lease: leases.Lease
    staged: list[tuple[NewOutput, Path]]
    routes: outbox.Routes

    def add_result(self, result: NewResult) -> None:
        row = {
            "job_id": self.lease.job_id,
            "revision": result.revision,
            "fingerprint": result.fingerprint,
            "created_at": self.transaction.now,
            "findings": result.findings,
        }
        self.transaction.connection.execute(results.insert(), row)
        self.transaction.record(self.lease.job_id, "reported", f"Revision {result.revision}")

    def add_outputs(self, revision: int) -> None:
        """A file left by a try that never committed was never sent, and is overwritten."""
        connection, job_id = self.transaction.connection, self.lease.job_id
        result_id = connection.execute(_RESULT_ID, {"job": job_id, "number": revision}).scalar_one()
        numbers: Counter[str] = Counter()
        for output, path in self.staged:
            numbers[output.kind] += 1
            file = output_file(job_id, revision, output.kind, numbers[output.kind])
            row = {"result_id": result_id, "kind": output.kind, "uid": output.uid, "file": file}
            output_id = connection.execute(_ADD_OUTPUT, row).scalar_one()
            self.folder.keep(path, file)
            outbox.add(self.transaction, job_id, output_id, outbox.takers(self.routes, output.kind))

    def end_job(self) -> None:
        """An older revision that was left unfinished is replaced, and gets nothing more."""
        unfinished = results.update().where(
            results.c.job_id == self.lease.job_id, results.c.finished_at.is_(None)
        )
        self.transaction.connection.execute(unfinished.values(finished_at=self.transaction.now))
        leases.release(self.transaction, self.lease, State.DONE)


@contextmanager
def _writing(
    database: Database,
    folder: DataFolder,
    lease: leases.Lease,
    new: Sequence[NewOutput],
    routes: outbox.Routes,
) -> Iterator[_Writer]:
    prefix = f"job-{lease.job_id}-"
    with ExitStack() as held:
        paths = [held.enter_context(folder.staged(output.content, prefix)) for output in new]
        transaction = held.enter_context(leases.holding(database, lease))
        # A worker that froze in this transaction has lost it, but could still move its files.
        folder.withdraw_staged(prefix, but=paths)
        yield _Writer(transaction, folder, lease, list(zip(new, paths, strict=True)), routes)
