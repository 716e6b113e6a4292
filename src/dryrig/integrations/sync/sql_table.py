"""The `dispatch_fixtures` table in SQLite or PostgreSQL."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from dryrig.config import Config
from dryrig.history.database import find_store, open_store
from dryrig.history.tables import dispatch_fixtures
from dryrig.integrations.sync.state import CONCURRENT_CHANGE, FixtureData, FixtureRow, class_column, digest

_ID = dispatch_fixtures.c.id
# The body is read as text, so that one invalid row cannot fail the query, and any manual edit is detected.
_BODY = sa.cast(dispatch_fixtures.c.body, sa.Text)


class SqlFixtureTable:
    """A `FixtureTable` in the project's store. With `read_only`, a missing store is not created."""

    def __init__(self, config: Config, url: str | None, *, read_only: bool) -> None:
        self._store = find_store(config, url) if read_only else open_store(config, url)
        self.name = f"dispatch_fixtures in {self._store.label}"
        self.identity = os.path.relpath(self._store.file, config.root) if self._store.file else self._store.label

    def rows(self) -> list[FixtureRow]:
        if not self._store.exists():
            return []
        with self._store.transaction(write=False) as connection:
            return [FixtureRow(name, body, body) for name, body in connection.execute(sa.select(_ID, _BODY))]

    def add(self, fixtures: Mapping[str, FixtureData]) -> dict[str, str]:
        statement = self._store.insert(dispatch_fixtures).on_conflict_do_nothing().returning(_ID)
        # Rows are inserted in order of id, so that two syncs cannot deadlock.
        values = [{"id": name, **_columns(fixtures[name])} for name in sorted(fixtures)]
        with self._store.transaction() as connection:
            added = set(connection.scalars(statement, values))
        return dict.fromkeys(fixtures.keys() - added, CONCURRENT_CHANGE)

    def replace(self, row: FixtureRow, fixture: FixtureData | None) -> str | None:
        is_unchanged = sa.and_(dispatch_fixtures.c.id == row.id, sa.literal(row.as_read, sa.Text) == _BODY)
        change = dispatch_fixtures.update().values(_columns(fixture)) if fixture else dispatch_fixtures.delete()
        with self._store.transaction() as connection:
            changed = connection.execute(change.where(is_unchanged)).rowcount
        return None if changed else CONCURRENT_CHANGE


def _columns(fixture: FixtureData) -> dict[str, Any]:
    return {
        "class_expected": class_column(fixture) or None,
        "body": fixture,
        "content_hash": digest(fixture),
        "updated_at": datetime.now(UTC),
    }
