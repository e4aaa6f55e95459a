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
