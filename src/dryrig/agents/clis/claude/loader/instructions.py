"""A project's standing instructions: CLAUDE.md or else AGENTS.md, rules, and the files that they import."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.clis.claude.loader.front_matter import parse_markdown
from dryrig.agents.plugin import Instructions
from dryrig.files.documents import display_path

MAX_BYTES = 4 * 2**20
_MAX_IMPORT_DEPTH = 4
_CODE = re.compile(r"^[ \t]*+```(?s:.*?)(?:^[ \t]*+```|\Z)|`[^`\n]*+`", re.MULTILINE)
_IMPORT = re.compile(r"(?<!\S)@([\w.][^\s#]*+)")


def read_instructions(folder: Folder, excludes: list[str]) -> list[Instructions]:
    """`excludes` are patterns for absolute paths."""
    root = folder.root
    found: dict[str, Instructions] = {}

    def add(path: Path, depth: int = 0) -> None:
        if not folder.has(path) or os.path.realpath(path) in found:
            return
        if any(_matches(path, pattern) for pattern in excludes):
            return
        text = folder.read_text(path, MAX_BYTES)
        if not text or not text.strip():
            return
        found[os.path.realpath(path)] = Instructions(path=path, text=text, paths=_paths(text, path))
        if depth < _MAX_IMPORT_DEPTH:
            names = dict.fromkeys(_IMPORT.findall(_CODE.sub(" ", text)))
            folder.count_files(len(names), path)
            for name in names:
                imported = Path(os.path.normpath(path.parent / name))
                if os.path.isfile(imported) and folder.holds(imported):
                    add(imported, depth + 1)

    for name in ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"):
        add(root / name)
    has_claude_md = bool(found)
    for path in (root / "AGENTS.md", root / ".claude/AGENTS.md"):
        if not has_claude_md:
            add(path)
        elif os.path.isfile(path) and os.path.realpath(path) not in found:
            message = "is not read, since there is a CLAUDE.md; to load both, write @AGENTS.md in that"
            folder.warn("shadowed", "note", message, path)
    for path in folder.markdown_files(root / ".claude/rules", follow_links=True, any_case=False):
        add(path)
    return list(found.values())


def _matches(path: Path, pattern: str) -> bool:
    """`**` stands for any number of folders, and `*` stays within one name."""
    steps = str(path).split("/")
    reached = {0}
    for part in pattern.split("/"):
        if part == "**":
            reached = set(range(min(reached, default=len(steps) + 1), len(steps) + 1))
        else:
            reached = {index + 1 for index in reached if index < len(steps) and fnmatchcase(steps[index], part)}
    return len(steps) in reached


def _paths(text: str, path: Path) -> tuple[str, ...]:
    if "rules" not in path.parts:
        return ()
    paths = parse_markdown(text, display_path(path)).header.data.get("paths") or []
    listed = paths if isinstance(paths, list) else re.split(r",(?![^{]*\})", str(paths))
    return tuple(str(pattern).strip() for pattern in listed)
