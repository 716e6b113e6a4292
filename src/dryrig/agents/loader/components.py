"""The search for skills, commands and agents, and the rules for two that have the same name."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dryrig.agents.loader.common_format import SKILL_FILE
from dryrig.agents.loader.folder import Folder, listed
from dryrig.agents.loader.hook_tables import HookFormat
from dryrig.agents.loader.manifest import InlineTable, Location, Manifest
from dryrig.agents.plugin import Component, Hook, Kind, Scope
from dryrig.core.text import count
from dryrig.rules import layout


@dataclass(frozen=True)
class Search:
    """The state that a CLI's functions get while components are searched in one scope."""

    folder: Folder
    manifest: Manifest
    hooks: HookFormat
    settings: dict[str, Any]
    scope: Scope


@dataclass(frozen=True)
class ComponentFile:
    """A file that should hold a component.

    Attributes:
        name: The name that its path gives it, without the plugin's name.
        standalone: Whether it is a skill whose own folder was named, and not a folder of skills.
    """

    kind: Kind
    name: str
    path: Path
    standalone: bool = False


@dataclass(frozen=True)
class LoadedComponent:
    """A component with the hooks of its front matter, which are lost with it if another takes its name."""

    kind: Kind
    component: Component
    hooks: list[Hook] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ComponentSource:
    """One place where a CLI looks for components.

    Args:
        location: The folders or files to search.
        find: Yields the candidates in one of them.
        read: Returns the component in a candidate, or reports why it does not load and returns None.
        read_inline: Yields the components of a table in the manifest.
        loads_files_once: Whether a file that several paths lead to is loaded only once.
    """

    location: Location
    find: Callable[[Search, Path], Iterable[ComponentFile]]
    read: Callable[[Search, ComponentFile], LoadedComponent | None]
    read_inline: Callable[[Search, InlineTable], Iterable[LoadedComponent]] = lambda search, table: ()
    loads_files_once: bool = True


@dataclass(frozen=True)
class Namespace:
    """Sources whose components compete for names. `resolve` takes them all, and returns those that the CLI keeps."""

    scope: Scope
    sources: tuple[ComponentSource, ...]
    resolve: Callable[[Folder, list[LoadedComponent]], list[LoadedComponent]] = lambda folder, loaded: loaded


def read_namespace(search: Search, namespace: Namespace) -> list[LoadedComponent]:
    """Return the components that the CLI loads from the sources of one namespace."""
    loaded = [component for source in namespace.sources for component in _read_source(search, source)]
    return namespace.resolve(search.folder, loaded)


def _read_source(search: Search, source: ComponentSource) -> Iterator[LoadedComponent]:
    already_read = set()
    for place in search.manifest.find(source.location):
        if isinstance(place, InlineTable):
            yield from source.read_inline(search, place)
            continue
        for file in source.find(search, place):
            real_path = os.path.realpath(file.path)
            is_repeat = source.loads_files_once and real_path in already_read
            already_read.add(real_path)
            search.folder.seen.add(file.path)
            if not is_repeat and (component := source.read(search, file)):
                yield component


def first_wins(folder: Folder, loaded: list[LoadedComponent]) -> list[LoadedComponent]:
    """Keep the first component of each name, and report the others."""
    winners: dict[str, LoadedComponent] = {}
    for candidate in loaded:
        name, path = candidate.component.name, candidate.component.path
        winner = winners.setdefault(name, candidate)
        if winner.component.path != path:
            other = f"the {winner.kind} in {folder.relative(winner.component.path)}"
            message = f"the {candidate.kind} {name} never loads: {other} has the same name and shadows it"
            folder.report(layout.SHADOWED, message, path, fix="rename one")
    return list(winners.values())


def last_wins(folder: Folder, loaded: list[LoadedComponent]) -> list[LoadedComponent]:
    """Keep the last component of each name, and report the others."""
    return first_wins(folder, loaded[::-1])[::-1]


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


def find_skills(search: Search, top: Path) -> Iterator[ComponentFile]:
    """Yield each `NAME/SKILL.md` in `top`. In a plugin, a `SKILL.md` directly in `top` makes it one skill."""
    if search.scope == "plugin" and os.path.lexists(top / SKILL_FILE):
        yield ComponentFile("skill", top.name, top / SKILL_FILE, standalone=True)
        return
    for entry in search.folder.entries(top):
        if os.path.lexists(entry / SKILL_FILE):
            yield ComponentFile("skill", entry.name, entry / SKILL_FILE)


def find_commands(search: Search, top: Path) -> Iterator[ComponentFile]:
    """Yield the commands below `top`, named `folder:file`.

    A folder with a `SKILL.md` is one skill, and its other files are not commands. In a plugin, nor are those in its
    subfolders.
    """
    files = list(markdown_files(search.folder, top, search.scope))
    skills = {path.parent: path for path in files if path.name.lower() == SKILL_FILE.lower()}
    hidden = []
    for path in files:
        steps = path.parent.relative_to(top).parts
        parents = path.parents[: len(steps) + 1] if search.scope == "plugin" else [path.parent]
        skill = next((skills[parent] for parent in reversed(parents) if parent in skills), None)
        if skill is None:
            yield ComponentFile("command", ":".join([*steps, path.name.removesuffix(".md")]), path)
        elif skill == path:
            yield ComponentFile("skill", ":".join(steps) or top.name, path)
        elif skill.parent == top and top.name == "commands":
            hidden.append(path)
    if hidden:
        search.folder.seen.update(hidden)
        message = (
            f"this file's name turns the whole folder into one skill, which hides {count(len(hidden), 'command')} "
            f"({listed([path.name for path in hidden])})"
        )
        search.folder.report(layout.SHADOWED, message, skills[top], fix="rename it")


def find_agents(search: Search, top: Path) -> Iterator[ComponentFile]:
    """Yield the agents below a default folder, named `folder:file`, or the one file that the manifest names."""
    if search.scope == "plugin" and "agents" in search.manifest.data:
        yield ComponentFile("agent", top.name.removesuffix(".md"), top)
        return
    for path in markdown_files(search.folder, top, search.scope):
        steps = path.parent.relative_to(top).parts
        yield ComponentFile("agent", ":".join([*steps, path.name.removesuffix(".md")]), path)
