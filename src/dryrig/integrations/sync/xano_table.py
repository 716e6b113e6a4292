"""`dispatch_fixtures` in Xano, which has no transaction, no conditional write and no upsert."""

from __future__ import annotations

from collections.abc import Mapping

from dryrig.config import Config
from dryrig.core.errors import InvalidInput
from dryrig.http.service import ServiceError
from dryrig.integrations.sync.model import CHANGED_MEANWHILE, Fixture, Row, class_of, fixture_in, same
from dryrig.integrations.xano import XanoRow, XanoTable

_ALTERED = "Xano did not keep it as it was sent; is `body` a column of type json?"


class XanoFixtures:
    def __init__(self, config: Config) -> None:
        settings = config.settings.xano
        if not settings or not settings.fixtures_table:
            raise InvalidInput("to sync with Xano, set url, workspace and fixtures_table under [xano] in dryrig.toml")
        self._table = XanoTable(config, settings.fixtures_table)
        self.name, self.identity = self._table.name, self._table.identity

    def rows(self) -> list[Row]:
        rows = self._table.rows()
        if rows and not any("fixture_id" in row and "body" in row for row in rows):
            raise ServiceError(f"{self.name} has no columns fixture_id and body; is it the right table?")
        return [Row(str(row.get("fixture_id") or f"(row {row['id']})"), row.get("body"), row) for row in rows]

    def add(self, fixtures: Mapping[str, Fixture]) -> dict[str, str]:
        refused = dict.fromkeys(fixtures.keys() & {row.id for row in self.rows()}, CHANGED_MEANWHILE)
        names = [name for name in fixtures if name not in refused]
        self._table.add([_columns(name, fixtures[name]) for name in names])
        saved: dict[str, list[Row]] = {name: [] for name in names}
        for row in self.rows():
            saved.get(row.id, []).append(row)
        for name, rows in saved.items():
            if len(rows) > 1:
                refused[name] = "someone else added it at the same moment, so it has several rows; delete all but one"
            elif not rows or not _holds(rows[0].stored, fixtures[name]):
                refused[name] = _ALTERED
        return refused

    def replace(self, row: Row, fixture: Fixture | None) -> str | None:
        now = self._table.row(row.stored["id"])
        if not now or not all(same(now.get(column), row.stored.get(column)) for column in ("fixture_id", "body")):
            return CHANGED_MEANWHILE
        if not fixture:
            self._table.delete(now["id"])
            return None
        return None if _holds(self._table.update(now, _columns(row.id, fixture)), fixture) else _ALTERED


def _columns(name: str, fixture: Fixture) -> XanoRow:
    return {"fixture_id": name, "class_expected": class_of(fixture), "body": fixture}


def _holds(row: XanoRow, fixture: Fixture) -> bool:
    try:
        return same(fixture_in(row.get("body")), fixture)
    except InvalidInput:
        return False
