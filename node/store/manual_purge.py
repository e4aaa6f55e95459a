"""A purge that an operator orders, and what it would take."""

import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime

import sqlalchemy as sa

from dcenode.models.errors import InputError
from dcenode.node.store import purging
from dcenode.node.store.bulk import Outcome
from dcenode.node.store.database import Database
from dcenode.node.store.errands import Purpose
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.lookup import job_lines
from dcenode.node.store.purging import Purged
from dcenode.node.store.remains import plan_purge
from dcenode.node.store.schema import errands, events

_TURN_FOR_THE_NODE_S = 0.005


def uses_commitment(database: Database) -> bool:
    """Whether the node is asking for commitment, or got it for its latest purge."""
    is_asking = sa.exists().where(errands.c.kind == Purpose.COMMITMENT)
    latest = (
        sa.select(events.c.job_id)
        .where(events.c.kind == purging.PURGED, events.c.actor.is_(None))
        .order_by(events.c.id.desc())
        .limit(1)
        .correlate(None)
        .scalar_subquery()
    )
    got_it = sa.exists().where(events.c.job_id == latest, events.c.kind == "committed")
    with database.read() as connection:
        return bool(connection.scalar(sa.select(is_asking | got_it)))


@dataclass(frozen=True)
class Order:
    database: Database
    folder: DataFolder
    actor: str
    everything: bool
    finished_before: datetime | None
    waives_commitment: bool

    def preview(self, ids: Iterable[int]) -> Outcome:
        done: dict[int, Purged | str] = {}
        with self.database.read() as connection:
            for job_id in ids:
                cause = purging.why_not(connection, job_id, everything=self.everything)
                done[job_id] = _refusal(job_id, cause) if cause else self._size(connection, job_id)
        return self._outcome(done)

    def carry_out(self, ids: Iterable[int]) -> Outcome:
        done: dict[int, Purged | str] = {}
        for job_id in ids:
            try:
                done[job_id] = self._purge(job_id)
            except InputError as error:
                done[job_id] = str(error)
            time.sleep(_TURN_FOR_THE_NODE_S)
        return self._outcome(done)

    def _purge(self, job_id: int) -> Purged:
        database = self.database
        if self.finished_before:
            with database.read() as connection:
                if not purging.is_purgeable(connection, job_id, self.finished_before):
                    raise InputError(_refusal(job_id, "it has changed since it was chosen"))
        purged = purging.purge_job(
            database, self.folder, job_id, self.actor, everything=self.everything
        )
        if self.waives_commitment:
            with database.write() as transaction:
                transaction.record(job_id, "waived", "Storage commitment", self.actor)
        return purged

    def _size(self, connection: sa.Connection, job_id: int) -> Purged:
        plan = plan_purge(connection, job_id, everything=self.everything)
        files = (self.folder.root / row.file for row in plan.outputs)
        sizes = [row.size_bytes for row in plan.objects] + list(map(purging.file_bytes, files))
        return Purged(len(sizes), sum(sizes))

    def _outcome(self, done: dict[int, Purged | str]) -> Outcome:
        outcome = Outcome()
        with self.database.read() as connection:
            for job in job_lines(connection, list(done)):
                if isinstance(result := done[job["id"]], Purged):
                    outcome.changed.append(job | asdict(result))
                else:
                    outcome.skipped.append(job | {"why": result})
        return outcome


def _refusal(job_id: int, cause: str) -> str:
    return f"Job {job_id} cannot be purged: {cause}"
