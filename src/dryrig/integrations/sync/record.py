"""What both sides held at the last sync. It tells which of two differing sides has changed."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from dryrig.core.errors import InvalidInput, Place, SetupError
from dryrig.files.documents import display_path, read_bytes
from dryrig.files.storage import STATE_FOLDER, make_state_folder, open_private, refuse_newer, write_whole, writing

RECORD_FORMAT = 1

Side = Literal["file", "table"]


class Intent(msgspec.Struct, frozen=True):
    """A write that was about to be made. No digest means a deletion."""

    side: Side
    digest: str | None


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """`file` is relative to the project. With no digest and no intent, both sides have deleted the fixture."""

    file: str
    digest: str | None = None
    intent: Intent | None = None
    # What git had checked out when the sides last agreed; empty if nothing.
    commit: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]*\Z")] | None = None
    # Where HEAD's reflog stood then.
    move: str = ""
    # This clone added the row, and has made every change of it since.
    is_own: bool = False

    def agreed(self, in_file: str | None, in_table: str | None) -> str | None:
        """An interrupted sync may or may not have made its write. The side that it was meant for tells."""
        if self.intent and self.intent.digest == (in_file if self.intent.side == "file" else in_table):
            return self.intent.digest
        return self.digest


class _Stored(msgspec.Struct, frozen=True):
    format: int
    fixtures: dict[str, Entry]


class Record:
    """There is one for each table, and for each clone, as it speaks of that clone's files."""

    def __init__(self, project: Path, table: str) -> None:
        self._project, name = project, hashlib.sha256(table.encode(errors="replace")).hexdigest()[:16]
        self.path = project / STATE_FOLDER / "sync" / f"{name}.json"

    def read(self) -> dict[str, Entry]:
        if not self.path.exists():
            return {}
        text, place = read_bytes(self.path), Place(display_path(self.path))
        refuse_newer(text, RECORD_FORMAT, place)
        try:
            return msgspec.json.decode(text, type=_Stored).fixtures
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            advice = "delete it, and whatever differs will be shown as a conflict"
            raise InvalidInput(f"the record of the last sync is damaged ({error}); {advice}", place) from None

    def write(self, entries: dict[str, Entry]) -> None:
        write_whole(self.path, msgspec.json.encode(_Stored(RECORD_FORMAT, entries), order="sorted"), b"\n")

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """One sync at a time in a project, whatever the table."""
        with writing(folder := make_state_folder(self._project, "sync")):
            lock = open(folder / "lock", "a", opener=open_private)  # noqa: SIM115 (closed below)
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SetupError("another dryrig sync is running in this project") from None
            except OSError:
                pass  # Some network file systems have no locks.
            yield
