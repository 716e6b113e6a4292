"""A client for one Xano table, through the Metadata API."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

from dryrig.config import Config
from dryrig.core.errors import InvalidInput
from dryrig.http.service import JsonClient, ServiceError

XanoRow = dict[str, Any]

MAX_ROWS = 1_000_000

# Large pages and batches, because the free plan allows ten requests in 20 seconds.
_PAGE_ROWS = 1000
_BATCH_ROWS, _BATCH_BYTES = 500, 2**20
_HINTS = {
    401: "a Metadata API token expires after 7 days unless it is made to last longer",
    403: "the token needs the Workspace Content scope",
    404: "check url, workspace and the table's number under [xano]",
}


class XanoTable:
    """The rows of a table. Its methods raise ServiceError."""

    def __init__(self, config: Config, number: int) -> None:
        settings = config.settings.xano
        assert settings
        token = config.expand(settings.token).strip()
        if not token:
            raise InvalidInput("the Xano token is empty")
        source = config.expand(settings.data_source or "")
        base = config.expand(settings.url).strip().rstrip("/").removesuffix("/api:meta")
        self._client = JsonClient(
            "Xano",
            f"{base}/api:meta/workspace/{settings.workspace}/table/{number}/content",
            timeout=settings.timeout,
            max_retry_wait=settings.max_retry_wait,
            headers={"Authorization": f"Bearer {token}", **({"X-Data-Source": source} if source else {})},
            secrets=[token],
            hints=_HINTS,
        )
        self._url = self._client.url
        self.name = f"Xano table {number}"
        self.identity = f"{self._url} {source}".strip()

    def rows(self, condition: XanoRow | None = None) -> list[XanoRow]:
        """Return all rows, or those that Xano finds for a condition."""
        rows: dict[int, XanoRow] = {}
        for page in itertools.count(1):
            if condition:
                body = {"page": page, "per_page": _PAGE_ROWS, "sort": {"id": "asc"}, "search": [condition]}
                response = self._client.call("POST", f"{self._url}/search", body, repeatable=True)
            else:
                response = self._client.call("GET", f"{self._url}?page={page}&per_page={_PAGE_ROWS}")
            data = response.json()
            items = data.get("items") if isinstance(data, dict) and "nextPage" in data else None
            if not isinstance(items, list) or not all(map(_is_row, items)):
                raise self._client.unexpected(response, "a page of rows")
            before = len(rows)
            rows.update((row["id"], row) for row in items)
            if data["nextPage"] is None:
                break
            if len(rows) == before:
                raise self._client.unexpected(response, f"new rows on page {page}")
            if len(rows) > MAX_ROWS:
                raise self._client.error(f"{self.name} has more than the limit of {MAX_ROWS:,} rows")
        return list(rows.values())

    def rows_with(self, column: str, value: str) -> list[XanoRow]:
        """Return the rows in which `column` equals `value`."""
        try:
            found = self.rows({column: value})
        except ServiceError as error:
            # Xano has documented more than one form of condition. The plain list always works.
            if error.status not in (400, 404, 405, 422):
                raise
            found = self.rows()
        return [row for row in found if row.get(column) == value]

    def row(self, number: int) -> XanoRow | None:
        """Return the row with this id, or None if there is none."""
        try:
            return self._call("GET", f"/{number}")
        except ServiceError as error:
            if error.status not in (404, 405):
                raise
        # A 404 may mean that the route is missing, and not the row.
        return next((row for row in self.rows() if row["id"] == number), None)

    def add(self, rows: Sequence[XanoRow]) -> None:
        """Add rows. Xano silently drops unknown columns, so the first row is sent alone to check for that."""
        if not rows:
            return
        saved = self._call("POST", "", rows[0])
        if missing := [column for column in rows[0] if column not in saved]:
            lacking = f"{self.name} lacks the columns {', '.join(missing)}; add them in Xano"
            try:
                self.delete(saved["id"])
            except ServiceError:
                lacking += f", and delete the incomplete row {saved['id']}"
            raise ServiceError(lacking, 400)
        for batch in _batches(rows[1:]):
            self._client.call("POST", f"{self._url}/bulk", {"items": batch, "allow_id_field": False})

    def update(self, row: XanoRow, values: XanoRow) -> XanoRow:
        """Update a row and return it. The whole row is sent, so that the team's own columns keep their values."""
        whole = {column: value for column, value in {**row, **values}.items() if column != "id"}
        return self._call("PUT", f"/{row['id']}", whole)

    def delete(self, number: int) -> None:
        """Delete the row with this id, if it exists."""
        try:
            self._client.call("DELETE", f"{self._url}/{number}")
        except ServiceError as error:
            if error.status != 404 or self.row(number):
                raise

    def _call(self, method: str, path: str, body: XanoRow | None = None) -> XanoRow:
        response = self._client.call(method, self._url + path, body)
        row: XanoRow = response.json()
        if not _is_row(row):
            raise self._client.unexpected(response, "a row")
        return row


def _is_row(value: Any) -> bool:
    return isinstance(value, dict) and type(value.get("id")) is int


def _batches(rows: Sequence[XanoRow]) -> Iterator[list[XanoRow]]:
    batch: list[XanoRow] = []
    size = 0
    for row in rows:
        length = len(json.dumps(row))
        if batch and (len(batch) == _BATCH_ROWS or size + length > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += length
    if batch:
        yield batch
