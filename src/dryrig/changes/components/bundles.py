"""The files that come with a skill, or that a skill, command or agent names. The model reads or runs them."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence

from dryrig.agents.declarations import Project
from dryrig.changes.components.definitions import Definition, Pair
from dryrig.changes.components.named_files import FOR_PEOPLE, NamedFiles, is_script
from dryrig.changes.components.passages import changed_passages, line_of
from dryrig.changes.components.sides import Sides
from dryrig.changes.result import Change, DiffPart
from dryrig.sandbox.trees import read_regular_file

_MAX_BYTES = 2**21
_MAX_OTHERS = 5
_VERSION = re.compile(r"""(?m)^\s*"?version"?\s*[:=]\s*"\d[\w.+-]*""")


def compare_bundles(sides: Sides, pairs: Sequence[Pair], compared: Collection[str]) -> DiffPart:
    """Compare the changed files that are not `compared` already."""
    part, waiting = DiffPart(), sorted(sides.changed.difference(compared))
    if not waiting:
        return part
    old_names, new_names = (NamedFiles(project, sides.effects) for project in sides)
    # The users of each file, by its old name and its new one, which differ if its skill has moved.
    users: dict[tuple[str, str], list[Definition]] = {}
    for old, new in pairs:
        if not (old and new):
            part.files |= {name for name in waiting if name.startswith(_folder(old or new) or "/")}
            continue
        before, after = _used(old_names, old, waiting, compared), _used(new_names, new, waiting, compared)
        for name in before:
            users.setdefault((name, _moved(name, old, new)), []).append(new)
        for name in after:
            users.setdefault((_moved(name, new, old), name), []).append(new)
    for (old_name, new_name), definitions in sorted(users.items()):
        part.files |= {old_name, new_name}
        definitions.sort(key=lambda one: not new_name.startswith(_folder(one) or "/"))
        if found := _difference(sides, old_name, new_name, definitions):
            part.changes += found.changes
            part.gaps += found.gaps
    return part


def _folder(one: Definition | None) -> str:
    """Return a skill's folder with a closing slash, or "" if the definition has no folder of its own."""
    folder = os.path.dirname(one.file) if one and one.kind == "skill" else ""
    return folder and f"{folder}/"


def _moved(name: str, start: Definition, end: Definition) -> str:
    is_inside = _folder(start) and _folder(end) and name.startswith(_folder(start))
    return _folder(end) + name.removeprefix(_folder(start)) if is_inside else name


def _used(names: NamedFiles, one: Definition, waiting: Sequence[str], stop: Collection[str]) -> list[str]:
    direct = names.named_in(one.component.body, os.path.dirname(one.file), is_bundled=one.kind == "skill")
    named = names.reached(direct, stop, _folder(one))
    folders = tuple(filter(None, [_folder(one), *(name for name in named if name.endswith("/"))]))
    inside = names.without_hooks((name for name in waiting if name.startswith(folders)), _folder(one))
    below = (name for name in inside if not FOR_PEOPLE.search(name.removeprefix(_folder(one))))
    return sorted({*named.intersection(waiting), *below})


def _difference(sides: Sides, old_name: str, new_name: str, users: Sequence[Definition]) -> DiffPart | None:
    first, exists = users[0], os.path.lexists(sides.new.root / new_name)
    project, name = (sides.new, new_name) if exists else (sides.old, old_name)
    old, new = _content(sides.old, old_name), _content(sides.new, new_name)
    if old is None or new is None or is_script(project, name):
        if old is not None and old == new and old_name != new_name:
            return None
        what = "it is not text, or is too large" if old is None or new is None else "only the model would run it"
        reason = f"the {first.label} uses this file, and {what}"
        return DiffPart(gaps=[sides.gap(name, reason, first.label)])
    is_manifest = name.endswith((".json", ".toml"))
    is_bump = os.path.basename(name) == "VERSION" or (is_manifest and _VERSION.sub("", old) == _VERSION.sub("", new))
    if is_bump or not (found := changed_passages(old, new)):
        return None
    change = Change(
        component=first.label,
        file=name,
        line=line_of(found, new),
        kind="body",
        old=found.old,
        new=found.new,
        tokens=found.tokens,
        when=sides.where(first.component.scope, f"once the model reads {name}"),
        others=tuple(dict.fromkeys(f"with the {one.label}" for one in users if one != first))[:_MAX_OTHERS],
    )
    return DiffPart(changes=[change])


def _content(project: Project, name: str) -> str | None:
    """Return a file's text, which is "" for a missing file, or None if it cannot be compared as text."""
    path = project.root / name
    if not os.path.lexists(path):
        return ""
    text = read_regular_file(os.path.realpath(path), _MAX_BYTES) if project.contains(path) else None
    return None if text is None or "\0" in text or "\ufffd" in text else text
