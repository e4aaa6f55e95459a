"""The tables of the queue database. A change here needs a migration and a new REVISION."""

from datetime import UTC, datetime
from enum import StrEnum

import sqlalchemy as sa

REVISION = "0002"


class State(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    SENDING = "sending"  # never stored: a done job with a pending delivery shows as this
    DONE = "done"
    FAILED = "failed"
    MOVED = "moved"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


class Kind(StrEnum):
    IMAGE = "image"
    ROI = "roi"
    OTHER = "other"


class DeliveryState(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    CANCELLED = "cancelled"


class UtcTime(sa.TypeDecorator[datetime]):
    """SQLite forgets time zones, so every database holds plain UTC."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)

# The conditions of partial indexes, which SQLite uses only for a query that has the same text.
IS_UNPURGED = sa.text("(purged_at IS NULL OR purged_at < updated_at)")
IS_OTHER = sa.text("kind = 'other'")

# One job a study, for life. Revisions are its results.
jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("study_uid", sa.Text, nullable=False, unique=True),
    sa.Column("patient_id", sa.Text, nullable=False, index=True),
    sa.Column("accession", sa.Text, nullable=False, index=True),
    sa.Column("state", sa.Text, nullable=False, index=True),
    sa.Column("reason", sa.Text),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("updated_at", UtcTime, nullable=False),
    sa.Column("last_arrival_at", UtcTime, nullable=False),
    sa.Column("images_quiet_since", UtcTime),
    # When a worker should next look. A lease clears it, so a value beside a lease means news.
    sa.Column("due_at", UtcTime, index=True),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("lease", sa.Text),
    sa.Column("leased_until", UtcTime, index=True),
    sa.Column("leased_by", sa.Text),  # a process
    sa.Column("purged_at", UtcTime),
    sa.CheckConstraint("(lease IS NULL) = (leased_until IS NULL)", name="lease_has_an_end"),
    sa.CheckConstraint("state <> 'running' OR lease IS NOT NULL", name="running_is_leased"),
    sa.Index(
        "ix_jobs_unpurged",
        "state",
        "updated_at",
        sqlite_where=IS_UNPURGED,
        postgresql_where=IS_UNPURGED,
    ),
    # The id of a deleted job must never name another study.
    sqlite_autoincrement=True,
)

instances = sa.Table(
    "instances",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("job_id", sa.ForeignKey("jobs.id"), nullable=False),
    sa.Column("uid", sa.Text, nullable=False),
    sa.Column("sop_class", sa.Text, nullable=False),
    sa.Column("series_uid", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("file", sa.Text, nullable=False),
    sa.Column("size_bytes", sa.BigInteger, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    sa.Column("sender", sa.Text, nullable=False),
    sa.Column("received_at", UtcTime, nullable=False),
    sa.Column("superseded_at", UtcTime),
    sa.Column("summary_version", sa.Integer, nullable=False),
    sa.Column("summary", sa.Text, nullable=False),
    sa.UniqueConstraint("job_id", "uid", "sha256"),
    sa.Index("ix_instances_other", "received_at", sqlite_where=IS_OTHER, postgresql_where=IS_OTHER),
)

# What a purge took, so that a study that comes again can be told from a part of it.
purged_series = sa.Table(
    "purged_series",
    metadata,
    sa.Column("job_id", sa.ForeignKey("jobs.id"), primary_key=True),
    sa.Column("series_uid", sa.Text, primary_key=True),
    sa.Column("frame_uid", sa.Text, nullable=False),
    sa.Column("images", sa.Integer, nullable=False),
)

# Finds the studies between which an ROI may have been misfiled.
frames_of_reference = sa.Table(
    "frames_of_reference",
    metadata,
    sa.Column("job_id", sa.ForeignKey("jobs.id"), primary_key=True),
    sa.Column("uid", sa.Text, primary_key=True),
    sa.Column("patient_id", sa.Text, primary_key=True),
    sa.Index(None, "uid", "patient_id"),
)

# The studies that open associations have sent to. Only these can have files outside the index.
feeds = sa.Table(
    "feeds",
    metadata,
    sa.Column("job_id", sa.ForeignKey("jobs.id"), primary_key=True),
    sa.Column("association", sa.Text, primary_key=True),
    sa.Column("last_object_at", UtcTime, nullable=False),
    sa.Column("process", sa.Text),
    sa.Column("sender", sa.Text),
)

results = sa.Table(
    "results",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("job_id", sa.ForeignKey("jobs.id"), nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("findings", sa.JSON, nullable=False),
    sa.Column("finished_at", UtcTime),  # when its last object was made
    sa.UniqueConstraint("job_id", "revision"),
)

# The DICOM objects of a result.
outputs = sa.Table(
    "outputs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("result_id", sa.ForeignKey("results.id"), nullable=False, index=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("uid", sa.Text, nullable=False, unique=True),
    sa.Column("file", sa.Text, nullable=False),
    sa.Column("purged_at", UtcTime),
)

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("job_id", sa.ForeignKey("jobs.id"), nullable=False, index=True),
    sa.Column("output_id", sa.ForeignKey("outputs.id"), nullable=False),
    sa.Column("destination", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("problem", sa.Text),
    sa.Column("due_at", UtcTime),
    sa.Column("sent_at", UtcTime),
    sa.UniqueConstraint("output_id", "destination"),
    sa.Index(None, "due_at"),
    sa.Index(None, "destination", "due_at"),
    sa.CheckConstraint("(state = 'pending') = (due_at IS NOT NULL)", name="pending_is_due"),
)

# Each job's history, and the audit trail. No row is ever changed or deleted.
events = sa.Table(
    "events",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("job_id", sa.ForeignKey("jobs.id"), index=True),
    sa.Column("at", UtcTime, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("detail", sa.Text),
    sa.Column("actor", sa.Text),  # a sender or an operator; none for the node itself
)

# What is being asked of the archive for a job, and files that a purge has yet to delete.
errands = sa.Table(
    "errands",
    metadata,
    sa.Column("job_id", sa.ForeignKey("jobs.id"), primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("token", sa.Text, nullable=False, unique=True),  # an answer must bear it
    sa.Column("request", sa.JSON, nullable=False),
    sa.Column("found", sa.JSON, nullable=False),  # the archive's count of images in each series
    sa.Column("seen_at", UtcTime),  # the last arrival that the request takes account of
    sa.Column("due_at", UtcTime),
    sa.Column("tried_at", UtcTime),  # none while a pull is under way
    sa.Column("tries", sa.Integer, nullable=False),
    sa.Column("problem", sa.Text),
    sa.Index(None, "kind", "due_at"),
)

# The running `serve` commands. One that has not renewed its row in time counts as dead.
processes = sa.Table(
    "processes",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("roles", sa.JSON, nullable=False),
    sa.Column("started_at", UtcTime, nullable=False),
    sa.Column("alive_until", UtcTime, nullable=False),
)

# Work that one process at a time does, such as sending to one destination.
duties = sa.Table(
    "duties",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("process", sa.Text, nullable=False),
)

pauses = sa.Table(
    "pauses",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),  # a role or a destination
    sa.Column("since", UtcTime, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
)
