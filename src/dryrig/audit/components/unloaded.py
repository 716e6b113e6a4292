"""The components that a plugin evidently has, but that the CLI does not load."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import cast

from dryrig.agents.loader.common_format import HOOKS_FILE, SERVERS_FILE
from dryrig.agents.plugin import Plugin
from dryrig.audit.observations import ComponentKind, ComponentResult, ComponentStatus
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.rules import plugins, rule_of

_USUAL_FILES = (HOOKS_FILE, "skills/*/SKILL.md", "commands/*.md", "agents/*.md", SERVERS_FILE)
_MAX_FILES = 1000


def unloaded_components(plugin: Plugin, diagnostics: Sequence[Diagnostic]) -> list[ComponentResult]:
    """Return a result for each component that one of the diagnostics keeps from loading. It is named by its place."""
    results: list[ComponentResult] = []
    for diagnostic in diagnostics:
        if diagnostic.code == plugins.PLUGIN_REJECTED.code:
            results += _usual_components(plugin.root)
        elif diagnostic.place and diagnostic.severity != "note":
            results += _unloaded_by(diagnostic, plugin.root)
    return list({(result.kind, result.name): result for result in results}.values())


def _usual_components(root: Path) -> Iterator[ComponentResult]:
    for path in islice((path for pattern in _USUAL_FILES for path in sorted(root.glob(pattern))), _MAX_FILES):
        name = path.relative_to(root)
        if kind := _kind_at(name):
            yield _result(Place(str(path)), kind, str(name), "the whole plugin is rejected", "broken")


def _unloaded_by(diagnostic: Diagnostic, root: Path) -> Iterator[ComponentResult]:
    """Yield the component that a diagnostic unloads, according to its own data or to its rule."""
    file = os.path.relpath(diagnostic.file, root)
    unloads = diagnostic.data.get("unloads") or rule_of(diagnostic).unloads
    kind = _kind_at(Path(file)) if unloads == "by-path" else cast(ComponentKind, unloads)
    if not kind:
        return
    is_whole_file = unloads in ("skill", "command")
    # A warning about a misplaced or shadowed file leaves doubt that it was meant to load. These leave none.
    is_certain = diagnostic.severity == "error" or is_whole_file or "unloads" in diagnostic.data
    name = file if is_whole_file else str(Place(file, diagnostic.line))
    yield _result(diagnostic.place, kind, name, diagnostic.message, "broken" if is_certain else "suspect")


def _result(
    place: Place | None, kind: ComponentKind, name: str, detail: str, status: ComponentStatus
) -> ComponentResult:
    return ComponentResult.at(place, kind, name, detail, status=status, exercised=True, loaded=False)


def _kind_at(path: Path) -> ComponentKind | None:
    """Return the kind of component that a relative path suggests."""
    names = {part.removesuffix("s") for part in path.parts}
    if path.name.lower() == "skill.md":
        return "skill"
    if path.suffix == ".json":
        in_file_name: tuple[ComponentKind, ...] = ("hook", "mcp")
        return next((kind for kind in in_file_name if kind in path.name), None)
    in_path: tuple[ComponentKind, ...] = ("skill", "command", "agent")
    return next((kind for kind in in_path if kind in names), None)
