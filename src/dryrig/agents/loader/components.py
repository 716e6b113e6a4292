"""The search for skills, commands and agents in the common plugin format, and for skills in the wrong place."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.loader.common_format import SKILL_FILE
from dryrig.agents.loader.folder import Folder, listed, moving
from dryrig.agents.loader.front_matter import Markdown, parse_markdown
from dryrig.agents.loader.layout import LoadedComponent
from dryrig.agents.plugin import Kind, Scope
from dryrig.core.diagnostics import Severity
from dryrig.core.edits import Repair
from dryrig.core.errors import InvalidInput
from dryrig.core.text import count
from dryrig.files.documents import display_path
from dryrig.rules import layout
from dryrig.sandbox.trees import read_regular_file

MAX_BYTES = 2**20
_SEARCH_DEPTH = 3
_MAX_REFERRERS = 100
_SMALL_FILE = 100_000


class ComponentFile(NamedTuple):
    """A file that should hold a component, and the name that its path gives it."""

    kind: Kind
    name: str
    path: Path


def read_markdown(folder: Folder, path: Path) -> Markdown | None:
    """Return a component's file in its parts, or None if it cannot be read. Its faults are reported."""
    text = folder.read_any_text(path, MAX_BYTES)
    if text is None:
        return None
    markdown = parse_markdown(text, display_path(path))
    if markdown.error:
        effect = "part of the front matter is lost" if markdown.front_matter.data else "the front matter is ignored"
        message, edits = f"{effect}: {markdown.error.cause}", [Repair(display_path(path), "front-matter")]
        folder.report(layout.BAD_FRONT_MATTER, message, markdown.error.place or path, edits=edits)
    return markdown


def distinct(folder: Folder, files: Iterable[ComponentFile]) -> Iterator[ComponentFile]:
    """Yield the files, apart from those that are links to an earlier one."""
    real_paths = set()
    for file in files:
        folder.seen.add(file.path)
        if (real_path := os.path.realpath(file.path)) not in real_paths:
            real_paths.add(real_path)
            yield file


def first_wins(folder: Folder, loaded: Iterable[LoadedComponent | None]) -> list[LoadedComponent]:
    """Keep the first component of each name, and report the others."""
    winners: dict[str, LoadedComponent] = {}
    for candidate in filter(None, loaded):
        name, path = candidate.component.name, candidate.component.path
        winner = winners.setdefault(name, candidate)
        if winner.component.path != path:
            other = f"the {winner.kind} in {folder.relative(winner.component.path)}"
            message = f"the {candidate.kind} {name} never loads: {other} has the same name and shadows it"
            folder.report(layout.SHADOWED, message, path, fix="rename one")
    return list(winners.values())


def markdown_files(folder: Folder, top: Path, scope: Scope) -> Iterator[Path]:
    """Yield the .md files below `top`. In a plugin, the suffix may be in any case, and links are skipped."""
    for path in folder.walk(top, follow_links=scope == "project"):
        is_markdown = (path.name.lower() if scope == "plugin" else path.name).endswith(".md")
        if scope == "plugin" and os.path.islink(path) and (is_markdown or os.path.isdir(path)):
            folder.seen.add(path)
            message = f"this link does not load: {folder.title} skips links in this folder of a plugin"
            folder.report(layout.LINK_SKIPPED, message, path, fix="copy the file")
        elif is_markdown:
            yield path


def find_skills(folder: Folder, top: Path, scope: Scope) -> Iterator[ComponentFile]:
    """Yield each `NAME/SKILL.md` in `top`. In a plugin, a `SKILL.md` directly in `top` makes it one skill."""
    if scope == "plugin" and os.path.lexists(top / SKILL_FILE):
        yield ComponentFile("skill", top.name, top / SKILL_FILE)
        return
    for entry in folder.entries(top):
        if os.path.lexists(entry / SKILL_FILE):
            yield ComponentFile("skill", entry.name, entry / SKILL_FILE)


def find_commands(folder: Folder, top: Path, scope: Scope) -> Iterator[ComponentFile]:
    """Yield the commands below `top`, named `folder:file`.

    A folder with a `SKILL.md` is one skill, and its other files are not commands. In a plugin, nor are those in its
    subfolders.
    """
    files = list(markdown_files(folder, top, scope))
    skills = {path.parent: path for path in files if path.name.lower() == SKILL_FILE.lower()}
    hidden = []
    for path in files:
        steps = path.parent.relative_to(top).parts
        parents = path.parents[: len(steps) + 1] if scope == "plugin" else [path.parent]
        skill = next((skills[parent] for parent in reversed(parents) if parent in skills), None)
        if skill is None:
            yield ComponentFile("command", ":".join([*steps, path.name.removesuffix(".md")]), path)
        elif skill == path:
            yield ComponentFile("skill", ":".join(steps) or top.name, path)
        elif skill.parent == top and top.name == "commands":
            hidden.append(path)
    if hidden:
        folder.seen.update(hidden)
        message = (
            f"this file's name turns the whole folder into one skill, which hides {count(len(hidden), 'command')} "
            f"({listed([path.name for path in hidden])})"
        )
        folder.report(layout.SHADOWED, message, skills[top], fix="rename it")


def report_misplaced_skills(folder: Folder, home: Path, wrong_homes: list[Path]) -> None:
    """Report the skills in or near `home` that did not load, for a CLI that looks only at `home/NAME/SKILL.md`."""
    loaded = {path.parent.name for path in folder.seen if path.name == SKILL_FILE and path.parent.parent == home}
    copies = []
    for top in [home, *wrong_homes]:
        for path in _unloaded_skills(folder, top, 0):
            if path.parent.name in loaded and path.name == SKILL_FILE:
                copies.append(path)
                continue
            if top != home and path.parent.name in ("commands", "agents"):
                continue  # The whole folder is reported as misplaced.
            if top == home and home / SKILL_FILE in folder.seen:
                message = f"this skill never loads: {folder.relative(home / SKILL_FILE)} hides every skill beside it"
                folder.report(layout.SHADOWED, message, path, fix="move that file into its own folder")
            else:
                is_certain = path.name.lower() == SKILL_FILE.lower()
                report_misplaced_skill(folder, path, home, "error" if is_certain else "warning")
    if copies:
        names = listed([folder.relative(path.parent) for path in copies])
        message = f"{folder.title} loads these skills from {folder.relative(home)}/, and not their copies: {names}"
        folder.report(layout.STALE_COPY, message, copies[0])


def report_misplaced_skill(folder: Folder, path: Path, home: Path, severity: Severity) -> None:
    """Report one skill, with its right place. It is only a note if another file sends the model to it."""
    name = path.stem if path.parent == home and path.name != SKILL_FILE else path.parent.name
    right = f"{folder.relative(home)}/{'NAME' if name == home.name else name}/{SKILL_FILE}"
    message = f"this skill does not load: {folder.title} looks for it at {right}"
    # A skill's other files move with it, unless its folder holds more than this skill.
    is_alone = path.name == SKILL_FILE and path.parent not in (folder.root, home, folder.root / ".claude-plugin")
    edits = moving(path.parent, home / name) if is_alone else moving(path, home / name / SKILL_FILE)
    # Any other file in a folder may be one of several notes.
    is_named = path.parent == home or (path.parent == home / name and path.stem.lower() in ("skill", name.lower()))
    if name == home.name or not (is_alone or is_named):
        edits = []
    severity = "note" if _is_referenced(folder, path) else severity
    shared = f"{severity} {path.parent.parent if is_alone else path.parent}" if edits else ""
    folder.report(layout.MISPLACED, message, path, severity=severity, edits=edits, shared=shared)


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
            # Skills are retired by moving them to a hidden folder.
            is_set_aside = path.name.startswith(".") or path.name == "node_modules"
            if depth < _SEARCH_DEPTH and not is_set_aside and folder.contains(path):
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
