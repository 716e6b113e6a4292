"""The data of a sync: fixtures and their digests, the table's rows, the steps, and the record of the last sync."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Protocol

import msgspec

from dryrig.cases.case import Case
from dryrig.core.errors import InvalidInput, Place, SetupError
from dryrig.files import storage
from dryrig.files.documents import display_path, parse_json, read_bytes

RECORD_FORMAT = 1
CONCURRENT_CHANGE = "someone else changed this fixture during the sync; run it again"

FixtureData = dict[str, Any]
Side = Literal["file", "table"]
Action = Literal["unchanged", "add", "update", "delete", "kept", "conflict", "invalid", "failed"]
OTHER_SIDE: dict[Side, Side] = {"file": "table", "table": "file"}


class FixtureRow(NamedTuple):
    """A row of the table. `content` is unvalidated. `as_read` lets the table detect that the row has changed since."""

    id: str
    content: Any
    as_read: Any


class FixtureTable(Protocol):
    """The table's side of a sync. A write returns why it was skipped, and raises if the whole table is unavailable."""

    # `name` is for people, and `identity` selects the table's sync record. Neither holds a secret.
    name: str
    identity: str

    def rows(self) -> list[FixtureRow]:
        """Return all rows."""

    def add(self, fixtures: Mapping[str, FixtureData]) -> dict[str, str]:
        """Add rows by id, and return the reason for each that was not added."""

    def replace(self, row: FixtureRow, fixture: FixtureData | None) -> str | None:
        """Replace a row, or delete it for None. A row that changed after it was read is left alone."""


def decode_row(content: Any) -> Any:
    """Return a row's fixture, which may be stored as JSON text."""
    return parse_json(content, "row").data if isinstance(content, str) else content


def class_column(fixture: FixtureData) -> str:
    """Return the value of the `class_expected` column, which is for filtering and is never read back."""
    expected = fixture.get("class_expected") or ""
    return ", ".join(map(str, expected)) if isinstance(expected, list) else str(expected)


def digest(value: Any) -> str:
    """Return a hash of JSON data. It ignores key order and equates 5 with 5.0, since databases preserve neither."""
    return hashlib.sha256(json.dumps(_normalise_numbers(value), sort_keys=True).encode()).hexdigest()[:32]


def same_json(first: Any, second: Any) -> bool:
    """Return whether two values are the same JSON. Unlike `==`, this tells true from 1."""
    return digest(first) == digest(second)


def _normalise_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _normalise_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_normalise_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass
class SyncStep:
    """What a sync does with one fixture."""

    id: str
    file: Path | None
    row: FixtureRow | None
    content: dict[Side, FixtureData | None]
    action: Action = "unchanged"
    # The side that is written to, or that keeps what the other has deleted.
    side: Side | None = None
    reason: str = ""
    # The digest of what both sides held at the last sync.
    base_digest: str | None = None
    row_case: Case | None = None
    secrets: frozenset[str] = frozenset()

    @property
    def writes(self) -> bool:
        return self.action in ("add", "update", "delete")

    def writes_to(self, side: Side) -> bool:
        return self.writes and self.side == side

    @property
    def new_content(self) -> FixtureData | None:
        """What the step writes. None is a deletion."""
        return self.content[OTHER_SIDE[self.side or "table"]]

    @property
    def new_digest(self) -> str | None:
        return digest(self.new_content) if self.new_content else None

    def copy_from(self, source: Side) -> None:
        """Make the other side match `source`."""
        self.side = OTHER_SIDE[source]
        if not self.content[source]:
            self.action = "delete"
        else:
            self.action = "update" if self.content[self.side] else "add"

    def reject(self, action: Literal["conflict", "invalid"], reason: str) -> None:
        """Leave both sides as they are."""
        self.action, self.side, self.reason = action, None, reason


class PendingWrite(msgspec.Struct, frozen=True):
    """A write that is recorded before it is made. A digest of None is a deletion."""

    side: Side
    digest: str | None


class SyncEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One fixture in the sync record. With no digest and no intent, both sides have deleted it."""

    # Relative to the project.
    file: str
    digest: str | None = None
    intent: PendingWrite | None = None
    # The commit that was checked out when the sides last agreed, or empty if there was none.
    commit: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]*\Z")] | None = None
    # The id of HEAD's newest reflog entry at that time.
    move: str = ""
    # Whether this clone added the row and made every later change to it.
    is_own: bool = False

    def base_digest(self, digests: Mapping[Side, str | None]) -> str | None:
        """Return the digest on which both sides last agreed. An interrupted write counts if its side now has it."""
        if self.intent and self.intent.digest == digests[self.intent.side]:
            return self.intent.digest
        return self.digest


class _RecordFile(msgspec.Struct, frozen=True):
    format: int
    fixtures: dict[str, SyncEntry]


class SyncRecord:
    """What both sides held at the last sync, which shows which side has changed. A clone has one for each table."""

    def __init__(self, project: Path, table_identity: str) -> None:
        self._project = project
        name = hashlib.sha256(table_identity.encode(errors="replace")).hexdigest()[:16]
        self._path = project / storage.STATE_FOLDER / "sync" / f"{name}.json"

    def read(self) -> dict[str, SyncEntry]:
        """Return the entries by fixture id. Before the first sync there are none."""
        if not self._path.exists():
            return {}
        text, place = read_bytes(self._path), Place(display_path(self._path))
        storage.reject_newer_format(text, RECORD_FORMAT, place)
        try:
            return msgspec.json.decode(text, type=_RecordFile).fixtures
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            advice = "delete it, and every difference will be shown as a conflict"
            raise InvalidInput(f"the record of the last sync is damaged ({error}); {advice}", place) from None

    def write(self, entries: dict[str, SyncEntry]) -> None:
        text = msgspec.json.encode(_RecordFile(RECORD_FORMAT, entries), order="sorted")
        storage.write_atomically(self._path, text, b"\n")

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the project's sync lock, which all tables share. Raises SetupError if another sync holds it."""
        folder = storage.make_state_folder(self._project, "sync")
        with storage.writing(folder):
            file = open(folder / "lock", "a", opener=storage.open_private)  # noqa: SIM115 (closed below)
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SetupError("another dryrig sync is running in this project") from None
            except OSError:
                pass  # Some network file systems have no locks.
            yield
