"""The first tables. A released migration never changes."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _job_id(*, primary_key: bool = False, index: bool = False) -> sa.Column[int]:
    return sa.Column(
        "job_id",
        sa.Integer,
        sa.ForeignKey("jobs.id"),
        nullable=False,
        primary_key=primary_key,
        index=index,
    )


def _required_text(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("study_uid", sa.Text, nullable=False, unique=True),
        sa.Column("patient_id", sa.Text, nullable=False, index=True),
        sa.Column("accession", sa.Text, nullable=False, index=True),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("reason", sa.Text),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("updated_at", sa.DateTime, nullable=False),
        sa.Column("last_arrival_at", sa.DateTime, nullable=False),
        sa.Column("images_quiet_since", sa.DateTime),
        sa.Column("due_at", sa.DateTime, index=True),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("lease", sa.Text),
        sa.Column("leased_until", sa.DateTime, index=True),
        sa.CheckConstraint("(lease IS NULL) = (leased_until IS NULL)", name="lease_has_an_end"),
        sa.CheckConstraint("state <> 'running' OR lease IS NOT NULL", name="running_is_leased"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "instances",
        sa.Column("id", sa.Integer, primary_key=True),
        _job_id(),
        *_required_text("uid", "sop_class", "series_uid", "kind", "file", "sha256", "sender"),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("received_at", sa.DateTime, nullable=False),
        sa.Column("superseded_at", sa.DateTime),
        sa.Column("summary_version", sa.Integer, nullable=False),
        *_required_text("summary"),
        sa.UniqueConstraint("job_id", "uid", "sha256"),
    )
    op.create_table(
        "frames_of_reference",
        _job_id(primary_key=True),
        sa.Column("uid", sa.Text, primary_key=True),
        sa.Column("patient_id", sa.Text, primary_key=True),
        sa.Index(None, "uid", "patient_id"),
    )
    op.create_table(
        "feeds",
        _job_id(primary_key=True),
        sa.Column("association", sa.Text, primary_key=True),
        sa.Column("last_object_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "results",
        sa.Column("id", sa.Integer, primary_key=True),
        _job_id(),
        sa.Column("revision", sa.Integer, nullable=False),
        *_required_text("fingerprint"),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("findings", sa.JSON, nullable=False),
        sa.UniqueConstraint("job_id", "revision"),
    )
    op.create_table(
        "outputs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("result_id", sa.Integer, sa.ForeignKey("results.id"), nullable=False, index=True),
        *_required_text("kind", "uid", "file"),
        sa.UniqueConstraint("uid"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Integer, primary_key=True),
        _job_id(index=True),
        sa.Column("output_id", sa.Integer, sa.ForeignKey("outputs.id"), nullable=False),
        *_required_text("destination", "state"),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("problem", sa.Text),
        sa.Column("due_at", sa.DateTime, index=True),
        sa.Column("sent_at", sa.DateTime),
        sa.UniqueConstraint("output_id", "destination"),
        sa.CheckConstraint("(state = 'pending') = (due_at IS NOT NULL)", name="pending_is_due"),
    )
    op.create_table(
        "events",
        sa.Column("id", sa.Integer, primary_key=True),
        _job_id(index=True),
        sa.Column("at", sa.DateTime, nullable=False),
        *_required_text("kind"),
        sa.Column("detail", sa.Text),
    )
