"""The store's tables, as the newest migration leaves them."""

from __future__ import annotations

import re
from datetime import UTC, datetime

import sqlalchemy as sa

_UNSTORABLE = re.compile("[\x00\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")


class AnyText(sa.TypeDecorator[str]):
    """PostgreSQL refuses NUL, and no driver takes half a surrogate pair, so they travel behind a non-character."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and _UNSTORABLE.sub(lambda found: f"\uffff{ord(found[0]):04x}", value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value) if value and "\uffff" in value else value


class Moment(sa.TypeDecorator[datetime]):
    """Always in UTC, which SQLite would otherwise forget."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


metadata = sa.MetaData()

harness_runs = sa.Table(
    "harness_runs",
    metadata,
    sa.Column("name", AnyText, primary_key=True),
    sa.Column("started_at", Moment, nullable=False),
    sa.Column("finished", sa.Boolean, nullable=False),
    # What the folder looked like when it was indexed. Trials are only ever added, so a larger size is a later state.
    sa.Column("trials_bytes", sa.BigInteger, nullable=False),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("summary", sa.JSON, nullable=False),
)

harness_results = sa.Table(
    "harness_results",
    metadata,
    sa.Column("run", AnyText, sa.ForeignKey("harness_runs.name"), primary_key=True),
    sa.Column("case_id", AnyText, primary_key=True),
    sa.Column("kind", AnyText, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("trials", sa.Integer, nullable=False),
    sa.Column("passed_trials", sa.Integer, nullable=False),
    sa.Column("failed_trials", sa.Integer, nullable=False),
    sa.Column("class_expected", AnyText),
    # The most common class, and how many different ones the trials got.
    sa.Column("class_observed", AnyText),
    sa.Column("distinct_classes", sa.Integer, nullable=False),
    sa.Column("latency_ms_p50", sa.Double),
    sa.Column("latency_ms_p95", sa.Double),
    sa.Column("cost_usd", sa.Double),
    sa.Column("message", AnyText, nullable=False),
    # The fields of the case's Version, with spaces between them.
    sa.Column("fingerprint", AnyText, nullable=False),
    sa.Column("input_fingerprint", AnyText, nullable=False),
    # The same wherever the same trials appear, as in a shard and in the run that it was merged into.
    sa.Column("evidence", sa.Text, nullable=False),
    sa.Column("failed_checks", sa.JSON, nullable=False),
    sa.Index("harness_results_by_case", "case_id"),
)

dispatch_fixtures = sa.Table(
    "dispatch_fixtures",
    metadata,
    sa.Column("id", AnyText, primary_key=True),
    sa.Column("class_expected", AnyText),
    sa.Column("body", sa.JSON, nullable=False),
    sa.Column("content_hash", sa.Text, nullable=False),
    sa.Column("updated_at", Moment, nullable=False),
)
