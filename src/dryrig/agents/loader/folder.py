"""Reading one source's files within limits, and gathering the warnings about them."""

from __future__ import annotations

import difflib
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from dryrig.agents.personal_settings import left_out_note, personal_files
from dryrig.agents.plugin import LoadWarning, Severity
from dryrig.core.errors import InvalidInput, Place, nearest
from dryrig.core.text import shorten
from dryrig.files.documents import Document, display_path, read_bytes
from dryrig.files.validation import convert

MAX_ENTRIES = 50_000
MAX_TOTAL_BYTES = 256 * 2**20
MAX_DEPTH = 32
MAX_WARNINGS = 1000


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.warnings: dict[str, LoadWarning] = {}
        # Files that were looked at, whether or not they loaded; what is left over may be misplaced.
        self.seen: set[Path] = set()
        self._left_out: set[Path] = set()
        self._real_root = Path(os.path.realpath(root))
        self._entries = self._bytes = 0

    def warn(self, code: str, severity: Severity, message: str, place: Place | Path) -> None:
        if len(self.warnings) >= MAX_WARNINGS:
            raise InvalidInput(
                f"has more than the limit of {MAX_WARNINGS:,} faults; the first is {next(iter(self.warnings))}",
                place_of(self.root),
            )
        warning = LoadWarning(code, severity, message, place_of(place) if isinstance(place, Path) else place)
        self.warnings.setdefault(str(warning), warning)

    def leave_out_personal_settings(self) -> None:
        for name in personal_files(self.root):
            path = self.root / name
            self._left_out.update([path, path.parent] if path.name == "SKILL.md" else [path])
            self.seen.add(path)
            self.warn("personal-settings", "note", left_out_note(self.root, name), self.root)

    def has(self, path: Path) -> bool:
        """Whether `path` is there for a test to load."""
        return os.path.lexists(path) and path not in self._left_out

    def holds(self, path: Path) -> bool:
        """Whether `path` is inside the folder, once links are followed."""
        try:
            return Path(os.path.realpath(path)).is_relative_to(self._real_root)
        except ValueError:
            return False

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root)

    def entries(self, directory: Path) -> list[Path]:
        try:
            names = sorted(os.listdir(directory))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            self.warn("unreadable-file", "error", f"nothing in it loads: {error.strerror}", directory)
            return []
        self.count_files(len(names), directory)
        return [directory / name for name in names if directory / name not in self._left_out]

    def count_files(self, number: int, named_by: Path) -> None:
        self._entries += number
        if self._entries > MAX_ENTRIES:
            raise InvalidInput(f"leads to more than the limit of {MAX_ENTRIES:,} files", place_of(named_by))

    def read(self, path: Path) -> bytes:
        self.seen.add(path)
        raw = read_bytes(path)
        self._bytes += len(raw)
        if not self.holds(path):
            message = "is a link out of the folder: it loads here, but a confined run or a copy may not have it"
            self.warn("link-outside", "warning", message, path)
        return raw


def with_kept_lines(document: Document) -> Document:
    """Every hook asks for its line, so the table is built once."""
    lines = document.find_lines()
    return Document(document.file, document.data, lambda: lines)


def place_of(path: Path, line: int | None = None) -> Place:
    return Place(display_path(path), line)


def listed(names: list[str], limit: int = 8) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(shorten(name, 100) for name in names[:limit]) + more


def near_miss(key: str, valid: Collection[str]) -> str | None:
    """The valid key that `key` was almost surely meant to be."""
    guess = nearest(key, valid)
    if guess is None:
        return None
    typed, meant = (word.lower().replace("_", "").replace("-", "") for word in (key, guess))
    return guess if difflib.SequenceMatcher(None, typed, meant).ratio() >= 0.8 else None


def check_fields(mapping: Any, kinds: Mapping[str, Any], required: Collection[str] = ()) -> None:
    """Raise for the first key that is missing or of the wrong type. A nested table stands for a nested mapping."""
    if not isinstance(mapping, dict):
        raise InvalidInput(f"expected a mapping, got {shorten(repr(mapping), 40)}")
    for key in required:
        if key not in mapping:
            typed = nearest(key, [other for other in mapping if other not in kinds])
            if typed:
                raise InvalidInput(f"unknown key {shorten(typed, 80)!r}; did you mean {key!r}?", path=(typed,))
            raise InvalidInput(f"the key {key!r} is missing")
    for key, value in mapping.items():
        try:
            if isinstance(kinds.get(key), dict):
                check_fields(convert(value, dict, key), kinds[key])
            elif key in kinds:
                convert(value, kinds[key], key)
        except InvalidInput as error:
            raise InvalidInput(error.cause, path=(key, *error.path)) from None
        except UnicodeError:
            raise InvalidInput(f"{key}: not valid text", path=(key,)) from None
