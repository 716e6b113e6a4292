"""The `dispatch_fixtures` table in Xano."""

from __future__ import annotations

from collections.abc import Mapping

from dryrig.config import Config
from dryrig.core.errors import InvalidInput
from dryrig.http.service import ServiceError
from dryrig.integrations.sync import state
from dryrig.integrations.sync.state import CONCURRENT_CHANGE, FixtureData, FixtureRow, same_json
from dryrig.integrations.xano import XanoRow, XanoTable

_ALTERED = "Xano did not store the fixture as it was sent; is `body` a column of type json?"


class XanoFixtureTable:
    """A `FixtureTable` in Xano, which has no transactions or conditional writes, so rows are read around each write."""

    def __init__(self, config: Config) -> None:
        settings = config.settings.xano
        if not settings or not settings.fixtures_table:
            raise InvalidInput("to sync with Xano, set url, workspace and fixtures_table under [xano] in dryrig.toml")
        self._table = XanoTable(config, settings.fixtures_table)
        self.name, self.identity = self._table.name, self._table.identity

    def rows(self) -> list[FixtureRow]:
        rows = self._table.rows()
        if rows and not any("fixture_id" in row and "body" in row for row in rows):
            raise ServiceError(f"{self.name} has no columns fixture_id and body; is it the right table?")
        return [FixtureRow(str(row.get("fixture_id") or f"(row {row['id']})"), row.get("body"), row) for row in rows]

    def add(self, fixtures: Mapping[str, FixtureData]) -> dict[str, str]:
        skipped = dict.fromkeys(fixtures.keys() & {row.id for row in self.rows()}, CONCURRENT_CHANGE)
        names = [name for name in fixtures if name not in skipped]
        self._table.add([_columns(name, fixtures[name]) for name in names])
        saved: dict[str, list[FixtureRow]] = {name: [] for name in names}
        for row in self.rows():
            saved.get(row.id, []).append(row)
        for name, rows in saved.items():
            if len(rows) > 1:
                skipped[name] = "someone else added this fixture at the same time; delete all but one of its rows"
            elif not rows or not _has_fixture(rows[0].as_read, fixtures[name]):
                skipped[name] = _ALTERED
        return skipped

    def replace(self, row: FixtureRow, fixture: FixtureData | None) -> str | None:
        current = self._table.row(row.as_read["id"])
        if not current or not all(same_json(current.get(key), row.as_read.get(key)) for key in ("fixture_id", "body")):
            return CONCURRENT_CHANGE
        if not fixture:
            self._table.delete(current["id"])
            return None
        return None if _has_fixture(self._table.update(current, _columns(row.id, fixture)), fixture) else _ALTERED


def _columns(name: str, fixture: FixtureData) -> XanoRow:
    return {"fixture_id": name, "class_expected": state.class_column(fixture), "body": fixture}


def _has_fixture(row: XanoRow, fixture: FixtureData) -> bool:
    try:
        return same_json(state.decode_row(row.get("body")), fixture)
    except InvalidInput:
        return False
