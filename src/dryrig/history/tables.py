"""The store's tables, as defined by the newest migration."""

from __future__ import annotations

import re
from datetime import UTC, datetime

import sqlalchemy as sa

_UNSTORABLE = re.compile("[\x00\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")


class EscapedText(sa.TypeDecorator[str]):
    """Text that may hold NUL and lone surrogates, which databases reject. They are stored as U+FFFF and hex digits."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and _UNSTORABLE.sub(lambda match: f"\uffff{ord(match[0]):04x}", value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value) if value and "\uffff" in value else value


class UtcDateTime(sa.TypeDecorator[datetime]):
    """A timestamp that is always in UTC. SQLite does not store time zones."""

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
    sa.Column("name", EscapedText, primary_key=True),
    sa.Column("started_at", UtcDateTime, nullable=False),
    sa.Column("finished", sa.Boolean, nullable=False),
    # The folder's state when it was indexed. Trials are only ever appended, so a larger size is a later state.
    sa.Column("trials_bytes", sa.BigInteger, nullable=False),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("summary", sa.JSON, nullable=False),
)

harness_results = sa.Table(
    "harness_results",
    metadata,
    sa.Column("run", EscapedText, sa.ForeignKey("harness_runs.name"), primary_key=True),
    sa.Column("case_id", EscapedText, primary_key=True),
    sa.Column("kind", EscapedText, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("trials", sa.Integer, nullable=False),
    sa.Column("passed_trials", sa.Integer, nullable=False),
    sa.Column("failed_trials", sa.Integer, nullable=False),
    sa.Column("class_expected", EscapedText),
    # The most common class, and how many different ones the trials got.
    sa.Column("class_observed", EscapedText),
    sa.Column("distinct_classes", sa.Integer, nullable=False),
    sa.Column("latency_ms_p50", sa.Double),
    sa.Column("latency_ms_p95", sa.Double),
    sa.Column("cost_usd", sa.Double),
    sa.Column("message", EscapedText, nullable=False),
    # The fields of the case's Version, separated by spaces.
    sa.Column("fingerprint", EscapedText, nullable=False),
    sa.Column("input_fingerprint", EscapedText, nullable=False),
    # A hash of the trials, which is equal in a shard and in the run that it was merged into.
    sa.Column("evidence", sa.Text, nullable=False),
    sa.Column("failed_checks", sa.JSON, nullable=False),
    sa.Index("harness_results_by_case", "case_id"),
)

dispatch_fixtures = sa.Table(
    "dispatch_fixtures",
    metadata,
    sa.Column("id", EscapedText, primary_key=True),
    sa.Column("class_expected", EscapedText),
    sa.Column("body", sa.JSON, nullable=False),
    sa.Column("content_hash", sa.Text, nullable=False),
    sa.Column("updated_at", UtcDateTime, nullable=False),
)
