"""Files that were evidently meant to load, but are in a place where the CLI does not look."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from dryrig.agents.loader.common_format import SKILL_FILE
from dryrig.agents.loader.folder import Folder
from dryrig.core.diagnostics import Severity
from dryrig.core.errors import InvalidInput
from dryrig.rules import layout
from dryrig.sandbox.trees import read_regular_file

_SEARCH_DEPTH = 3
_MAX_REFERRERS = 100
_SMALL_FILE = 100_000


def report_misplaced_files(folder: Folder, right_places: Mapping[str, str], general_files: Collection[str]) -> None:
    """Report each file or folder that is at a key of `right_places`.

    One that is beside the right file is probably there for another tool. That is no excuse if the right file is one
    of `general_files`, which have other uses.
    """
    for wrong, right in right_places.items():
        path = folder.root / wrong
        is_excused = os.path.exists(folder.root / right) and right not in general_files
        if not os.path.exists(path) or is_excused:
            continue
        files = [entry for entry in folder.entries(path) if entry.suffix == ".md"] if os.path.isdir(path) else [path]
        if files and folder.seen.isdisjoint(files):
            message = f"{folder.title} does not look here: this belongs in {right}"
            folder.report(layout.MISPLACED, message, path, severity="warning")


def report_misplaced_skills(folder: Folder, home: Path, wrong_homes: list[Path]) -> None:
    """Report the skills in or near `home` that did not load, for a CLI that looks only at `home/NAME/SKILL.md`."""
    for top in [home, *wrong_homes]:
        for path in _unloaded_skills(folder, top, 0):
            if top != home and path.parent.name in ("commands", "agents"):
                continue  # The whole folder is reported as misplaced.
            if top == home and home / SKILL_FILE in folder.seen:
                message = f"this skill never loads: {folder.relative(home / SKILL_FILE)} hides every skill beside it"
                folder.report(layout.SHADOWED, message, path, fix="move that file into its own folder")
            else:
                is_certain = path.name.lower() == SKILL_FILE.lower()
                report_misplaced_skill(folder, path, home, "error" if is_certain else "warning")


def report_misplaced_skill(folder: Folder, path: Path, home: Path, severity: Severity) -> None:
    """Report one skill, with its right place. It is only a note if another file sends the model to it."""
    name = path.stem if path.parent == home and path.name != SKILL_FILE else path.parent.name
    right = f"{folder.relative(home)}/{'NAME' if name == home.name else name}/{SKILL_FILE}"
    message = f"this skill does not load: {folder.title} looks for it at {right}"
    folder.report(layout.MISPLACED, message, path, severity="note" if _is_referenced(folder, path) else severity)


def _is_referenced(folder: Folder, path: Path) -> bool:
    reference = f"/{folder.relative(path)}"
    others = sorted(other for other in folder.seen if other.suffix == ".md" and other != path)[:_MAX_REFERRERS]
    return any(reference in (read_regular_file(other, _SMALL_FILE) or "") for other in others)


def _unloaded_skills(folder: Folder, directory: Path, depth: int) -> Iterator[Path]:
    """Yield the files that look like skills and were not read. A skill's own folder is not searched further."""
    entries = folder.entries(directory)
    skill = next((path for path in entries if path.name.lower() == SKILL_FILE.lower()), None)
    if depth and skill:
        if folder.seen.isdisjoint(entries):
            yield skill
        return
    for path in entries:
        if os.path.isdir(path):
            if depth < _SEARCH_DEPTH and path.name != "node_modules" and folder.contains(path):
                yield from _unloaded_skills(folder, path, depth + 1)
        elif depth < 2 and path not in folder.seen and (path == skill or _has_description(folder, path)):
            yield path


def _has_description(folder: Folder, path: Path) -> bool:
    if path.suffix.lower() != ".md" or not folder.contains(path):
        return False
    try:
        start = folder.read_bytes(path)[:2000]
    except InvalidInput:
        return False
    return start.startswith(b"---") and b"\ndescription:" in start
