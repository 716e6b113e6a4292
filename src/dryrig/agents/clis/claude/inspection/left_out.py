"""The components that a plugin evidently has, and that the CLI never gets to."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from dryrig.agents.inspection import Kind, Problem, Visit
from dryrig.agents.plugin import LoadWarning
from dryrig.core.errors import Place

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("hook-dropped", "unknown-event", "hooks-not-wrapped", "hooks-file-void"), "hook"),
    **dict.fromkeys(("mcp-server-dropped", "mcp-file-void"), "mcp"),
    "agent-dropped": "agent",
}
_FILE_FAULTS = ("misplaced", "shadowed", "link-skipped", "unreadable-file")
_USUAL_FILES = ("hooks/hooks.json", "skills/*/SKILL.md", "commands/*.md", "agents/*.md", ".mcp.json")
_REJECTED = "the whole plugin is rejected"
_MOST = 1000


def unloaded(root: Path, warnings: Sequence[LoadWarning]) -> list[Visit]:
    return list({(visit.kind, visit.name): visit for visit in _visits(root, warnings)}.values())


def _visits(root: Path, warnings: Sequence[LoadWarning]) -> Iterator[Visit]:
    for warning in warnings:
        if warning.place is None or warning.severity == "note":
            continue
        cause = Problem(warning.code, warning.severity, warning.message)
        if warning.code == "plugin-rejected":
            for path in itertools.islice((path for glob in _USUAL_FILES for path in sorted(root.glob(glob))), _MOST):
                if kind := kind_of(path.relative_to(root)):
                    yield Visit(kind, str(path.relative_to(root)), Place(str(path)), _REJECTED, problems=(cause,))
            continue
        name = os.path.relpath(warning.place.file, root)
        if kind := _KINDS.get(warning.code) or (kind_of(Path(name)) if warning.code in _FILE_FAULTS else None):
            yield Visit(kind, str(Place(name, warning.place.line)), warning.place, warning.message, problems=(cause,))


def kind_of(path: Path) -> Kind | None:
    if path.suffix == ".json":
        return "hook" if "hook" in path.name else "mcp" if "mcp" in path.name else None
    folders = {part.removesuffix("s") for part in path.parts}
    if path.name.lower() == "skill.md" or "skill" in folders:
        return "skill"
    return "command" if "command" in folders else "agent" if "agent" in folders else None
