"""A project's instruction files, and the files that they import with `@path`."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from dryrig.agents.loader.components import markdown_files
from dryrig.agents.loader.folder import Folder
from dryrig.agents.loader.front_matter import parse_markdown
from dryrig.agents.plugin import Instructions
from dryrig.files.documents import display_path
from dryrig.rules import layout

MAX_BYTES = 4 * 2**20
_CODE = re.compile(r"^[ \t]*+```(?s:.*?)(?:^[ \t]*+```|\Z)|`[^`\n]*+`", re.MULTILINE)
_IMPORT = re.compile(r"(?<!\S)@([\w.][^\s#]*+)")


@dataclass(frozen=True, kw_only=True)
class InstructionFiles:
    """The instruction files of a CLI that expands imports. Its `read` method serves as `Layout.read_instructions`.

    Args:
        files: The files that are always read.
        fallbacks: The files that are read only if none of those has any text.
        rule_folders: Folders whose Markdown files are all read.
        import_depth: How many imports deep the CLI goes.
        excludes_key: The setting that lists patterns for the absolute paths of files to skip.
    """

    files: tuple[str, ...]
    fallbacks: tuple[str, ...] = ()
    rule_folders: tuple[str, ...] = ()
    import_depth: int
    excludes_key: str = ""

    def read(self, folder: Folder, settings: dict[str, Any]) -> list[Instructions]:
        """Return the instruction files that the CLI loads, in order."""
        found: dict[str, Instructions] = {}

        def add(path: Path, depth: int = 0) -> None:
            is_excluded = any(_matches(path, pattern) for pattern in settings.get(self.excludes_key, []))
            if not folder.has(path) or os.path.realpath(path) in found or is_excluded:
                return
            text = folder.read_any_text(path, MAX_BYTES)
            if not text or not text.strip():
                return
            found[os.path.realpath(path)] = Instructions(path=path, text=text, paths=_rule_paths(text, path))
            if depth < self.import_depth:
                for imported in _imports(folder, path, text):
                    add(imported, depth + 1)

        for name in self.files:
            add(folder.root / name)
        has_own_files = bool(found)
        for name in self.fallbacks:
            path = folder.root / name
            if not has_own_files:
                add(path)
            elif os.path.isfile(path) and os.path.realpath(path) not in found:
                message = f"this file is not read, since there is a {self.files[0]}"
                fix = f"to load both, write @{path.name} in {self.files[0]}"
                folder.report(layout.SHADOWED, message, path, severity="note", fix=fix)
        for name in self.rule_folders:
            for path in markdown_files(folder, folder.root / name, "project"):
                add(path)
        return list(found.values())


def _imports(folder: Folder, path: Path, text: str) -> list[Path]:
    """Return the files inside the folder that a text imports, apart from mentions in code."""
    names = dict.fromkeys(_IMPORT.findall(_CODE.sub(" ", text)))
    folder.count_files(len(names), path)
    targets = (Path(os.path.normpath(path.parent / name)) for name in names)
    return [target for target in targets if os.path.isfile(target) and folder.contains(target)]


def _matches(path: Path, pattern: str) -> bool:
    """Match a glob in which `**` is any number of folders, and `*` stays within one name."""
    steps = str(path).split("/")
    reached = {0}
    for part in pattern.split("/"):
        if part == "**":
            reached = set(range(min(reached, default=len(steps) + 1), len(steps) + 1))
        else:
            reached = {index + 1 for index in reached if index < len(steps) and fnmatchcase(steps[index], part)}
    return len(steps) in reached


def _rule_paths(text: str, path: Path) -> tuple[str, ...]:
    if "rules" not in path.parts:
        return ()
    paths = parse_markdown(text, display_path(path)).front_matter.data.get("paths") or []
    patterns = paths if isinstance(paths, list) else re.split(r",(?![^{]*\})", str(paths))
    return tuple(str(pattern).strip() for pattern in patterns)
