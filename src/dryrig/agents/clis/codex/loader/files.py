"""Files as Codex reads them: plain UTF-8, and nothing forgiven."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterator
from pathlib import Path

from dryrig.agents.loader.folder import MAX_DEPTH, Folder, place_of, with_kept_lines
from dryrig.core.errors import InvalidInput
from dryrig.files.documents import Document, display_path, parse_json, parse_toml


def read_text(folder: Folder, path: Path) -> str:
    raw = folder.read(path)
    if raw.startswith(codecs.BOM_UTF8) and path.suffix != ".toml":
        raise InvalidInput(
            "Codex cannot read it with a byte-order mark (BOM); save it as plain UTF-8", place_of(path, 1)
        )
    try:
        return raw.decode("utf-8-sig")
    except UnicodeError:
        raise InvalidInput("Codex reads only UTF-8; save it as that", place_of(path, 1)) from None


def read_object(folder: Folder, path: Path) -> Document:
    """A JSON object, or a TOML file."""
    text, shown = read_text(folder, path), display_path(path)
    document = parse_toml(text, shown) if path.suffix == ".toml" else parse_json(text, shown, forgiving=False)
    if not isinstance(document.data, dict):
        raise InvalidInput("expected a JSON object, {...}", document.place())
    return with_kept_lines(document)


def is_installed(folder: Folder, path: Path) -> bool:
    """Whether `path` is in Codex's copy of a plugin, which has no links."""
    inside = Path(folder.relative(path))
    link = next((step for step in (inside, *inside.parents[:-1]) if os.path.islink(folder.root / step)), None)
    if link:
        message = "does not load: Codex leaves links out when it installs a plugin; copy what it leads to"
        folder.warn("link-skipped", "error", message, folder.root / link)
    return link is None


def walk(folder: Folder, top: Path, *, hidden: bool = True) -> Iterator[tuple[Path, int]]:
    """Each file below `top`, with the number of folders between the two. Links are followed once."""
    visited, pending = set(), [(top, 0)]
    while pending:
        directory, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise InvalidInput(f"nested deeper than the limit of {MAX_DEPTH} folders", place_of(directory))
        if (real := os.path.realpath(directory)) in visited:
            continue
        visited.add(real)
        entries = [path for path in folder.entries(directory) if hidden or not path.name.startswith(".")]
        yield from ((path, depth) for path in entries if not os.path.isdir(path))
        pending += [(path, depth + 1) for path in reversed(entries) if os.path.isdir(path)]
