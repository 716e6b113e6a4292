"""Create the tables of runs, results and fixtures."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "harness_runs",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished", sa.Boolean, nullable=False),
        sa.Column("trials_bytes", sa.BigInteger, nullable=False),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("summary", sa.JSON, nullable=False),
    )
    op.create_table(
        "harness_results",
        sa.Column("run", sa.Text, sa.ForeignKey("harness_runs.name"), primary_key=True),
        sa.Column("case_id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("kind", "outcome")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("trials", "passed_trials", "failed_trials")),
        *(sa.Column(name, sa.Text) for name in ("class_expected", "class_observed")),
        sa.Column("distinct_classes", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Double) for name in ("latency_ms_p50", "latency_ms_p95", "cost_usd")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("message", "fingerprint", "input_fingerprint")),
        sa.Column("evidence", sa.Text, nullable=False),
        sa.Column("failed_checks", sa.JSON, nullable=False),
    )
    op.create_index("harness_results_by_case", "harness_results", ["case_id"])
    op.create_table(
        "dispatch_fixtures",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("class_expected", sa.Text),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Column("content_hash", sa.Text, nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
    )
