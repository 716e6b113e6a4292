"""What the two sides of a sync have in common."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from dryrig.files.documents import parse_json

Fixture = dict[str, Any]

MAX_FIXTURE_BYTES = 2**20
CHANGED_MEANWHILE = "someone else changed it during this sync; run again"


@dataclass(frozen=True)
class Row:
    """`content` is as the table gave it, unchecked. `stored` is what the table needs to tell if the row has changed."""

    id: str
    content: Any
    stored: Any


class Table(Protocol):
    """A write returns why it was not made. It raises if the table as a whole is out of use."""

    # For people, and for telling the record of this table from that of another. Neither holds a secret.
    name: str
    identity: str

    def rows(self) -> list[Row]: ...

    def add(self, fixtures: Mapping[str, Fixture]) -> dict[str, str]: ...

    def replace(self, row: Row, fixture: Fixture | None) -> str | None:
        """None deletes the row. A row that is no longer as it was read is left alone."""


def fixture_in(content: Any) -> Any:
    """A row may hold its fixture as the text of JSON."""
    return parse_json(content, "row").data if isinstance(content, str) else content


def class_of(fixture: Fixture) -> str:
    """For a column that people filter by. It is never read back."""
    expected = fixture.get("class_expected") or ""
    return ", ".join(map(str, expected)) if isinstance(expected, list) else str(expected)


def digest(value: Any) -> str:
    """The same whatever the order of keys, and for 5 and 5.0, since databases keep neither."""
    return hashlib.sha256(json.dumps(_plain(value), sort_keys=True).encode()).hexdigest()[:32]


def same(one: Any, other: Any) -> bool:
    # Python alone takes true for 1.
    return digest(one) == digest(other)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
