"""Several processes, pauses, purging and the audit trail."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("leased_by", sa.Text))
    op.add_column("jobs", sa.Column("purged_at", sa.DateTime))
    op.add_column("feeds", sa.Column("process", sa.Text))
    op.add_column("feeds", sa.Column("sender", sa.Text))
    op.add_column("results", sa.Column("finished_at", sa.DateTime))
    op.execute("UPDATE results SET finished_at = created_at")
    op.add_column("outputs", sa.Column("purged_at", sa.DateTime))
    op.create_index("ix_deliveries_destination_due_at", "deliveries", ["destination", "due_at"])
    with op.batch_alter_table("events") as events:
        events.alter_column("job_id", existing_type=sa.Integer, nullable=True)
        events.add_column(sa.Column("actor", sa.Text))
    op.create_table(
        "processes",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("pid", sa.Integer, nullable=False),
        sa.Column("roles", sa.JSON, nullable=False),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("alive_until", sa.DateTime, nullable=False),
    )
    op.create_table(
        "duties",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("process", sa.Text, nullable=False),
    )
    op.create_table(
        "pauses",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("since", sa.DateTime, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
    )
    _add_archive_tables()


def _add_archive_tables() -> None:
    for name, table, columns, condition in (
        (
            "ix_jobs_unpurged",
            "jobs",
            ["state", "updated_at"],
            sa.text("(purged_at IS NULL OR purged_at < updated_at)"),
        ),
        ("ix_instances_other", "instances", ["received_at"], sa.text("kind = 'other'")),
    ):
        op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)
    op.create_table(
        "purged_series",
        sa.Column("job_id", sa.Integer, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("series_uid", sa.Text, primary_key=True),
        sa.Column("frame_uid", sa.Text, nullable=False),
        sa.Column("images", sa.Integer, nullable=False),
    )
    op.create_table(
        "errands",
        sa.Column("job_id", sa.Integer, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("token", sa.Text, nullable=False, unique=True),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("found", sa.JSON, nullable=False),
        sa.Column("seen_at", sa.DateTime),
        sa.Column("due_at", sa.DateTime),
        sa.Column("tried_at", sa.DateTime),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("problem", sa.Text),
        sa.Index(None, "kind", "due_at"),
    )
