"""A project's settings and a plugin's manifest, apart from the hooks, rules and servers that they declare."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from dryrig.agents.declarations import Project
from dryrig.agents.plugin import Scope
from dryrig.changes.components.sides import Sides, file_of
from dryrig.changes.components.values import changed_values
from dryrig.changes.result import Change, DiffPart
from dryrig.core.errors import InvalidInput
from dryrig.rules import plugins


def compare_settings(sides: Sides) -> DiffPart:
    effects, names = sides.effects, sides.new.layout.settings_files
    part = DiffPart(changes=[*_dropped_files(sides)], files={*names})
    part.files |= {file_of(project, path) for project in sides for path in project.existing(*names)}
    for value in changed_values(effects, *map(effects.settings, sides)):
        file, line = _place(sides.new if value.new else sides.old, names, value.path)
        when = sides.where("project")
        part.changes.append(value.of(f"setting {value.key}", file, line=line if value.new else None, when=when))

    old, new = map(effects.manifest, sides)
    for file in {**old, **new}:
        part.files.add(file)
        for value in changed_values(effects, old.get(file, {}), new.get(file, {})):
            part.changes.append(value.of(f"setting {value.key}", file))

    scopes: set[Scope] = {"project", *(project.plugin.kind for project in sides)}
    unread = [glob for scope in scopes for glob in effects.unread_files.get(scope, ())]
    for file in (file for file in sorted(sides.changed) if any(fnmatchcase(file, glob) for glob in unread)):
        part.gaps.append(sides.gap(file, f"{sides.profile.title} may load this file, and dryrig does not read it"))
        part.files.add(file)
    return part


def _dropped_files(sides: Sides) -> Iterator[Change]:
    """Yield a change for each file of settings or rules that loads on one side only. Its losses are listed too."""
    old, new = (
        {
            file_of(project, found.place): found
            for found in project.plugin.diagnostics
            if found.code == plugins.SETTINGS_VOID.code
        }
        for project in sides
    )
    for file in sorted(old.keys() ^ new.keys()):
        texts = [found[file].message if file in found else "" for found in (old, new)]
        line = new[file].line if file in new else None
        yield Change(component=f"settings {file}", file=file, kind="crash", old=texts[0], new=texts[1], line=line)


def _place(project: Project, names: Sequence[str], path: tuple[str, ...]) -> tuple[str, int | None]:
    """Return the last file that has a setting, and its line."""
    for file in reversed(project.existing(*names)):
        with contextlib.suppress(InvalidInput, LookupError, TypeError):
            document = project.read_object(file, project.layout.settings_decoding)
            value = document.data
            for key in path:
                value = value[key]
            return file_of(project, file), document.place(path).line
    return names[0], None
