"""What loads without complaint and then has no effect, and the components that Codex never gets to."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from dryrig.agents.clis.claude.inspection import left_out
from dryrig.agents.clis.claude.inspection.references import FENCED, blanked, check_references
from dryrig.agents.clis.claude.loader.components import MAX_BYTES
from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.inspection import Kind, Problem, Visit
from dryrig.agents.loader.folder import place_of
from dryrig.agents.plugin import Component, LoadWarning, Plugin
from dryrig.core.text import shorten

_VARIABLE = re.compile(r'\$\{?((?:CLAUDE_)?PLUGIN_ROOT|CLAUDE_SKILL_DIR)\}?"?/([\w./-]*\w)')
_INLINE_COMMAND = re.compile(r"(?<!\S)!`[^`\n]+`")
_KINDS: dict[str, Kind] = {"skill-dropped": "skill", "command-dropped": "command"}


def review(plugin: Plugin) -> list[LoadWarning]:
    folder = Folder(plugin.root)
    for kind, components in (("skill", plugin.skills), ("command", plugin.commands)):
        for component in components:
            text = Folder(plugin.root).read_text(component.path, MAX_BYTES) or ""
            own = Folder(plugin.root)
            check_references(own, kind, component, text)
            folder.warnings |= {key: one for key, one in own.warnings.items() if one.code == "missing-file"}
            _check_body(folder, f"the {kind} {component.name}", component, text)
    return list(folder.warnings.values())


def _check_body(folder: Folder, subject: str, component: Component, text: str) -> None:
    """Codex hands the model a skill's file as it is."""

    def warn(code: str, found: re.Match[str], message: str) -> None:
        folder.warn(code, "warning", message, place_of(component.path, text.count("\n", 0, found.start()) + 1))

    start = max(text.find(component.body[:200]), 0)
    for found in _VARIABLE.finditer(text, start):
        target = (folder.root if "ROOT" in found[1] else component.path.parent) / found[2]
        if os.path.isfile(target) and not re.search(rf"{found[1]}(=|:-)", text):
            relative = shorten(os.path.relpath(target, component.path.parent), 120)
            cause = f"{subject} has ${{{found[1]}}}, which Codex neither fills in nor sets in the model's shell"
            warn("unexpanded-variable", found, f"{cause}; write {relative}, relative to the skill's own file")
            break
    prose = blanked(FENCED, text)
    if inline := _INLINE_COMMAND.search(prose, start):
        cause = f"{subject} has the inline command {shorten(inline[0], 80)}, which Codex does not run"
        warn("unsupported", inline, f"{cause}; ask the model to run it")
    if not component.body.strip():
        folder.warn("empty-body", "warning", f"{subject} has no instructions", component.path)


def unloaded(root: Path, warnings: Sequence[LoadWarning]) -> list[Visit]:
    visits = left_out.unloaded(root, warnings)
    for warning in warnings:
        if warning.place is None or warning.severity == "note":
            continue
        name = os.path.relpath(warning.place.file, root)
        kind = _KINDS.get(warning.code)
        if warning.code == "unsupported" and "never runs" in warning.message:
            kind, name = "hook", f"{name}:{warning.place.line}"
        elif warning.code in ("unsupported", "not-listed") and warning.place.line is None:
            kind = left_out.kind_of(Path(name))
        if kind:
            cause = Problem(warning.code, "error", warning.message)
            visits.append(Visit(kind, name, warning.place, warning.message, problems=(cause,)))
    return visits
