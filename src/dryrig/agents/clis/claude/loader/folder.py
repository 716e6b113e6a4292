"""Files as Claude Code decodes them."""

from __future__ import annotations

import codecs
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from dryrig.agents.loader import folder as shared
from dryrig.agents.loader.folder import MAX_DEPTH, MAX_TOTAL_BYTES, near_miss, place_of, with_kept_lines
from dryrig.agents.plugin import Severity
from dryrig.core.errors import InvalidInput, nearest
from dryrig.core.text import shorten
from dryrig.files.documents import Document, KeyPath, display_path, parse_json

_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Folder(shared.Folder):
    def warn_unknown_keys(self, document: Document, at: KeyPath, mapping: Any, valid: Collection[str]) -> None:
        for key in mapping:
            if key not in valid:
                guess = nearest(key, valid)
                advice = f"; did you mean {guess!r}?" if guess else ""
                # A key that resembles nothing is a remark for people, or meant for another tool.
                severity: Severity = "warning" if near_miss(key, valid) else "note"
                message = f"Claude Code ignores the key {shorten(key, 80)!r}{advice}"
                self.warn("ignored-key", severity, message, document.place((*at, key)))

    def markdown_files(self, top: Path, *, follow_links: bool, any_case: bool) -> Iterator[Path]:
        """The .md files at any depth, by name."""
        visited = set()

        def walk(directory: Path, depth: int) -> Iterator[Path]:
            if depth > MAX_DEPTH:
                raise InvalidInput(f"nested deeper than the limit of {MAX_DEPTH} folders", place_of(directory))
            visited.add(os.path.realpath(directory))
            for path in self.entries(directory):
                is_folder = os.path.isdir(path)
                is_markdown = (path.name.lower() if any_case else path.name).endswith(".md")
                if os.path.islink(path) and not follow_links and (is_folder or is_markdown):
                    self.seen.add(path)
                    message = "does not load: Claude Code skips links in this folder of a plugin; copy the file"
                    self.warn("link-skipped", "error", message, path)
                elif is_folder:
                    if os.path.realpath(path) not in visited:
                        yield from walk(path, depth + 1)
                elif is_markdown:
                    yield path

        return walk(top, 0)

    def read_text(self, path: Path, limit: int) -> str | None:
        """The file as the CLI decodes it, or None, with a warning, if it cannot be read."""
        if self._bytes > MAX_TOTAL_BYTES:
            raise InvalidInput(f"holds more than the limit of {MAX_TOTAL_BYTES // 2**20} MiB", place_of(self.root))
        self.seen.add(path)
        try:
            if os.path.isfile(path) and os.path.getsize(path) > limit:
                raise InvalidInput(f"larger than the limit of {limit // 2**20} MiB")
            raw = self.read(path)
        except InvalidInput as error:
            self.warn("unreadable-file", "error", f"does not load: {error.cause}", path)
            return None
        if raw.startswith(_UTF16_MARKS):
            self.warn("wrong-encoding", "error", "is UTF-16, which Claude Code reads as noise; save it as UTF-8", path)
        return raw.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    def read_json(self, path: Path, *, bom: bool = False, utf16: bool = False) -> Document:
        """A JSON object. Which encodings the CLI takes differs from file to file."""
        raw = self.read(path)
        if utf16 and raw.startswith(codecs.BOM_UTF16_LE):
            text = raw.decode("utf-16", errors="replace")
        elif raw.startswith(_UTF16_MARKS) or b"\0" in raw[:2]:
            raise InvalidInput("Claude Code cannot read this file as UTF-16; save it as UTF-8", place_of(path, 1))
        elif raw.startswith(codecs.BOM_UTF8) and not bom:
            cause = "Claude Code cannot read this file with a byte-order mark (BOM); save it as plain UTF-8"
            raise InvalidInput(cause, place_of(path, 1))
        else:
            text = raw.decode("utf-8-sig", errors="replace")
        document = parse_json(text, display_path(path), forgiving=False)
        if not isinstance(document.data, dict):
            raise InvalidInput("expected a JSON object, {...}", document.place())
        return with_kept_lines(document)
