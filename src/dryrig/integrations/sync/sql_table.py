"""`dispatch_fixtures` in SQLite or PostgreSQL."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from dryrig.config import Config
from dryrig.history.database import open_store, peek_store
from dryrig.history.tables import dispatch_fixtures
from dryrig.integrations.sync.model import CHANGED_MEANWHILE, Fixture, Row, class_of, digest

_ID = dispatch_fixtures.c.id
# As text, so that one broken row does not stop the reading, and a row that was edited by hand is seen to differ.
_BODY = sa.cast(dispatch_fixtures.c.body, sa.Text)


class SqlTable:
    def __init__(self, config: Config, url: str | None, *, read_only: bool) -> None:
        self._store = peek_store(config, url) if read_only else open_store(config, url)
        self.name = f"dispatch_fixtures in {self._store.label}"
        self.identity = os.path.relpath(self._store.file, config.root) if self._store.file else self._store.label

    def rows(self) -> list[Row]:
        if not self._store.exists():
            return []
        with self._store.transaction(write=False) as connection:
            return [Row(name, body, body) for name, body in connection.execute(sa.select(_ID, _BODY))]

    def add(self, fixtures: Mapping[str, Fixture]) -> dict[str, str]:
        statement = self._store.insert(dispatch_fixtures).on_conflict_do_nothing().returning(_ID)
        # In order of id, so that two syncs cannot lock each other out.
        values = [{"id": name, **_columns(fixtures[name])} for name in sorted(fixtures)]
        with self._store.transaction() as connection:
            added = set(connection.scalars(statement, values))
        return dict.fromkeys(fixtures.keys() - added, CHANGED_MEANWHILE)

    def replace(self, row: Row, fixture: Fixture | None) -> str | None:
        as_read = sa.and_(dispatch_fixtures.c.id == row.id, sa.literal(row.stored, sa.Text) == _BODY)
        change = dispatch_fixtures.update().values(_columns(fixture)) if fixture else dispatch_fixtures.delete()
        with self._store.transaction() as connection:
            changed = connection.execute(change.where(as_read)).rowcount
        return None if changed else CHANGED_MEANWHILE


def _columns(fixture: Fixture) -> dict[str, Any]:
    return {
        "class_expected": class_of(fixture) or None,
        "body": fixture,
        "content_hash": digest(fixture),
        "updated_at": datetime.now(UTC),
    }
