"""`Folder`, which reads the files of one plugin or project within limits and collects diagnostics about them."""

from __future__ import annotations

import codecs
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.loader.fields import LoadError, did_you_mean, edits_of, fix_of, likely_typo_of
from dryrig.agents.personal_settings import left_out_note, personal_files
from dryrig.agents.plugin import InvalidManifest, LoadWarning
from dryrig.core.diagnostics import Diagnostic, Rule, Severity
from dryrig.core.edits import Edit, Move, Repair
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import printable, shorten
from dryrig.core.typos import nearest, only_correction
from dryrig.files.documents import Document, KeyPath, display_path, parse_json, parse_toml, read_bytes
from dryrig.files.json_documents import without_trailing_commas
from dryrig.rules import layout, notes, plugins

MAX_ENTRIES = 50_000
MAX_TOTAL_BYTES = 256 * 2**20
MAX_DEPTH = 32
MAX_DIAGNOSTICS = 1000

_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Decoding(NamedTuple):
    """What a CLI accepts in one kind of file beyond plain UTF-8. Invalid bytes, if accepted, are replaced."""

    bom: bool = False
    utf16: bool = False
    invalid_bytes: bool = False


UTF8 = Decoding()


class IgnoredKey(NamedTuple):
    """A key that a CLI ignores although it was evidently meant to work. `effect` continues the message."""

    effect: str
    fix: str = ""
    severity: Severity = "warning"
    meant: str | None = None  # The key to rename it to, if that is all it takes.

    @classmethod
    def unknown(cls, key: str, valid: Collection[str]) -> IgnoredKey:
        """Describe any other key. One that is no typo may be a comment, or be meant for another tool."""
        severity: Severity = "warning" if likely_typo_of(key, valid) else "note"
        return cls(did_you_mean(nearest(key, valid)), severity=severity, meant=only_correction(key, valid))


class Folder:
    """The root folder of a plugin or project while it is being read. `title` is what messages call the CLI."""

    def __init__(self, root: Path, title: str = "the CLI") -> None:
        self.root = root
        self.title = title
        # The files that were looked at, whether or not they loaded. Any other file may be misplaced.
        self.seen: set[Path] = set()
        self._diagnostics: dict[tuple[object, str], Diagnostic] = {}
        self._personal: set[Path] = set()
        self._real_root = Path(os.path.realpath(root))
        self._entries = self._bytes = 0

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """What has been reported, in order and without repeats."""
        return list(self._diagnostics.values())

    def report(
        self,
        rule: Rule,
        message: str,
        place: Place | Path | None = None,
        *,
        severity: Severity | None = None,
        fix: str = "",
        edits: Sequence[Edit] = (),
        swap: tuple[str, str | None] = ("", None),
        **data: str,
    ) -> None:
        """Record a diagnostic, as `Rule.report` makes it. Without a place, it points to the folder.

        `swap` is the old and new text for `Diagnostic.fixed_by`.
        """
        if len(self._diagnostics) >= MAX_DIAGNOSTICS:
            first = LoadWarning.of(self.diagnostics[0])
            cause = f"has more than the limit of {MAX_DIAGNOSTICS:,} faults; the first is {first}"
            raise InvalidInput(cause, place_of(self.root))
        if not isinstance(place, Place):
            place = place_of(place or self.root)
        diagnostic = rule.report(printable(message), place, severity=severity, fix=printable(fix), edits=edits, **data)
        self._diagnostics.setdefault((self._identity(place), message), diagnostic.fixed_by(*swap))

    def _identity(self, place: Place) -> object:
        """Return what is equal for two places if one problem at both is a repeat."""
        return place

    def report_error(self, rule: Rule, effect: str, error: InvalidInput, path: Place | Path | None = None) -> None:
        """Record an error as the cause of `effect`. `path` is used if the error has no place."""
        self.report(rule, f"{effect}: {error.cause}", error.place or path, fix=fix_of(error), edits=edits_of(error))

    def report_ignored_key(self, key: str, ignored: IgnoredKey, place: Place | None, shared: str = "") -> None:
        message = f"{self.title} ignores the key {shorten(key, 80)!r}{ignored.effect}"
        severity, swap = ignored.severity, (key, ignored.meant)
        self.report(layout.IGNORED_KEY, message, place, severity=severity, fix=ignored.fix, swap=swap, shared=shared)

    def report_unknown_keys(
        self,
        document: Document,
        at: KeyPath,
        keys: Iterable[str],
        valid: Collection[str],
        known: Mapping[str, IgnoredKey] = {},
    ) -> None:
        """Report each key at `at` that is not valid. `known` describes the usual mistakes."""
        for key in keys:
            if key not in valid:
                ignored = known.get(key) or IgnoredKey.unknown(key, valid)
                self.report_ignored_key(key, ignored, document.place((*at, key)))

    def report_misplaced(self, right_places: Mapping[str, str], general_file: str = "") -> None:
        """Report each file or folder that is at a key of `right_places`.

        One that is beside the right file is probably there for another tool. That is no excuse if the right file is
        `general_file`, which has other uses.
        """
        for wrong, right in right_places.items():
            path = self.root / wrong
            if not os.path.exists(path) or (os.path.exists(self.root / right) and right != general_file):
                continue
            files = [entry for entry in self.entries(path) if entry.suffix == ".md"] if os.path.isdir(path) else [path]
            if files and self.seen.isdisjoint(files):
                message = f"{self.title} does not look here: this belongs in {right}"
                # Beside another tool's manifest, the file may be where that tool looks.
                is_shared = len([*self.root.glob(".*-plugin"), *self.root.glob("gemini-extension.json")]) > 1
                edits = [] if is_shared or path.suffix != Path(right).suffix else moving(path, self.root / right)
                self.report(layout.MISPLACED, message, path, severity="warning", edits=edits)

    def rejection(self, error: InvalidInput, path: Path) -> InvalidManifest:
        """Return the error for a plugin that the CLI rejects because of `error` in the file at `path`."""
        message, place = printable(f"{self.title} rejects the whole plugin: {error.cause}"), place_of(path)
        place, edits = error.place or place, edits_of(error)
        return InvalidManifest(plugins.PLUGIN_REJECTED.report(message, place, fix=fix_of(error), edits=edits))

    def hide_personal_settings(self) -> None:
        """Treat the settings that git ignores as missing, with a note for each."""
        for name in personal_files(self.root):
            path = self.root / name
            self._personal.update([path, path.parent] if path.name == "SKILL.md" else [path])
            self.seen.add(path)
            self.report(notes.PERSONAL_SETTINGS, left_out_note(self.root, name))

    def has(self, path: Path) -> bool:
        """Return whether `path` exists and is not a hidden personal setting."""
        return os.path.lexists(path) and path not in self._personal

    def existing(self, *names: str) -> list[Path]:
        return [self.root / name for name in names if self.has(self.root / name)]

    def contains(self, path: Path) -> bool:
        """Return whether `path` is inside the folder, after following links."""
        try:
            return Path(os.path.realpath(path)).is_relative_to(self._real_root)
        except ValueError:
            return False

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root)

    def entries(self, directory: Path) -> list[Path]:
        """Return the entries of a directory, sorted by name. A missing directory has none."""
        try:
            names = sorted(os.listdir(directory))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            self.report(layout.UNREADABLE_FILE, f"nothing in this folder loads: {error.strerror}", directory)
            return []
        self.count_files(len(names), directory)
        return [directory / name for name in names if directory / name not in self._personal]

    def walk(self, top: Path, *, follow_links: bool = True, hidden: bool = True) -> Iterator[Path]:
        """Yield the files at any depth below `top`, by name. Links that are not followed count as files."""
        visited = set()

        def visit(directory: Path, depth: int) -> Iterator[Path]:
            if depth > MAX_DEPTH:
                raise InvalidInput(f"nested deeper than the limit of {MAX_DEPTH} folders", place_of(directory))
            visited.add(os.path.realpath(directory))
            for path in self.entries(directory):
                if path.name.startswith(".") and not hidden:
                    continue
                if not os.path.isdir(path) or (os.path.islink(path) and not follow_links):
                    yield path
                elif os.path.realpath(path) not in visited:
                    yield from visit(path, depth + 1)

        return visit(top, 0)

    def count_files(self, number: int, named_by: Path) -> None:
        """Count files against the limit, and raise InvalidInput once it is exceeded."""
        self._entries += number
        if self._entries > MAX_ENTRIES:
            raise InvalidInput(f"leads to more than the limit of {MAX_ENTRIES:,} files", place_of(named_by))

    def read_bytes(self, path: Path) -> bytes:
        """Return a file's content and mark the file as seen. Raises InvalidInput if it cannot be read."""
        self.seen.add(path)
        raw = read_bytes(path)
        self._bytes += len(raw)
        if not self.contains(path):
            message = "this link leads out of the folder: it loads here, but a sandboxed run or a copy may not have it"
            self.report(layout.LINK_OUTSIDE, message, path)
        return raw

    def read_text(self, path: Path, decoding: Decoding = UTF8) -> str:
        """Return a file's text. Raises InvalidInput if the CLI cannot decode it."""
        raw, place = self.read_bytes(path), place_of(path, 1)
        edits = [Repair(place.file, "encoding")]
        if decoding.utf16 and raw.startswith(codecs.BOM_UTF16_LE):
            return raw.decode("utf-16", errors="replace")
        if raw.startswith(_UTF16_BOMS) or b"\0" in raw[:2]:
            raise LoadError(f"{self.title} cannot read this file as UTF-16", place, fix="save it as UTF-8", edits=edits)
        if raw.startswith(codecs.BOM_UTF8) and not decoding.bom:
            cause = f"{self.title} cannot read this file with a byte-order mark (BOM)"
            raise LoadError(cause, place, fix="save it as plain UTF-8", edits=edits)
        try:
            return raw.decode("utf-8-sig", errors="replace" if decoding.invalid_bytes else "strict")
        except UnicodeError:
            raise LoadError(f"{self.title} reads only UTF-8", place, fix="save the file as UTF-8") from None

    def read_object(self, path: Path, decoding: Decoding = UTF8) -> Document:
        """Return a parsed JSON object or TOML file. Raises InvalidInput if the CLI cannot read it."""
        text, file = self.read_text(path, decoding), display_path(path)
        document = parse_toml(text, file) if path.suffix == ".toml" else _parse_json(text, file)
        if not isinstance(document.data, dict):
            raise InvalidInput("expected a JSON object, {...}", document.place())
        return document

    def read_any_text(self, path: Path, max_bytes: int) -> str | None:
        """Return a file as UTF-8 text, whatever its bytes. If it cannot be read, report that and return None."""
        if self._bytes > MAX_TOTAL_BYTES:
            raise InvalidInput(f"holds more than the limit of {MAX_TOTAL_BYTES // 2**20} MiB", place_of(self.root))
        self.seen.add(path)
        try:
            if os.path.isfile(path) and os.path.getsize(path) > max_bytes:
                raise InvalidInput(f"larger than the limit of {max_bytes // 2**20} MiB")
            raw = self.read_bytes(path)
        except InvalidInput as error:
            self.report(layout.UNREADABLE_FILE, f"this file does not load: {error.cause}", path)
            return None
        if raw.startswith(_UTF16_BOMS):
            message = f"this file is UTF-16, which {self.title} reads as garbage"
            self.report(
                layout.WRONG_ENCODING,
                message,
                path,
                fix="save it as UTF-8",
                edits=[Repair(display_path(path), "encoding")],
            )
        return raw.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _parse_json(text: str, file: str) -> Document:
    try:
        return parse_json(text, file, forgiving=False)
    except InvalidInput as error:
        edits = [] if without_trailing_commas(text) == text else [Repair(file, "trailing-commas")]
        raise LoadError(error.cause, error.place, edits=edits) from None


def moving(path: Path, to: Path) -> list[Edit]:
    """Return the edit that moves a file or folder, unless something is in the way."""
    return [] if os.path.lexists(to) else [Move(display_path(path), display_path(to))]


def place_of(path: Path, line: int | None = None) -> Place:
    """Return the place of a file, as the user would type its path."""
    return Place(display_path(path), line)


def place_in(path: Path, text: str, offset: int) -> Place:
    """Return the place of an offset in a file's text."""
    return place_of(path, text.count("\n", 0, offset) + 1)


def listed(names: list[str], limit: int = 8) -> str:
    """Return up to `limit` names with commas between them, and the number of the rest."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(shorten(name, 100) for name in names[:limit]) + more
