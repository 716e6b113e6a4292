"""What the real CLI sends to the model for each version, with hooks and MCP servers switched off."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.components import GREETING
from dryrig.agents.declarations import InstructionTrial, Project
from dryrig.agents.loader.instructions import rule_paths
from dryrig.agents.plugin import Scope
from dryrig.audit.components.declared.instructions import reading_run
from dryrig.audit.components.loaded_code import text_of
from dryrig.changes.components.definitions import Definition, Pair
from dryrig.changes.components.passages import changed_passages, line_of
from dryrig.changes.components.sides import Sides, cause_of, file_of
from dryrig.changes.components.values import changed_values
from dryrig.changes.result import Change, DiffPart
from dryrig.core.errors import DryrigError, RunError
from dryrig.core.events import Part
from dryrig.core.text import estimate_tokens
from dryrig.core.trace import Trace

_SECOND_PROMPT = "and now?"
_FIRST, _AFTER_READING, _EACH_PROMPT = "in the first request", "once a file is read", "with each further prompt"
_ENTRY = re.compile(r"- (\S+?)(?: \([^()]*\))?(?:: |$)")
_RULE_ON_TOOL = re.compile(r"permission deny ([^\s(]+)(?:\(\*\))?")


class _Section(NamedTuple):
    """A piece of the requests: an instruction file, an `entry` of a listing, a tool, or the remaining `text`."""

    moment: str
    kind: str
    name: str = ""


_Sections = dict[_Section, str]


def with_requests(sides: Sides, pairs: Sequence[Pair], found: DiffPart) -> DiffPart:
    """Return `found` with the differences in the requests that none of its changes explains."""
    trials = [
        {file_of(side, one.path): one for one in sides.declarations.instructions(side) if one.path} for side in sides
    ]
    loaded = [{file_of(side, one.path) for one in side.plugin.instructions} for side in sides]
    names = {*trials[0], *trials[1], *loaded[0], *loaded[1]}
    # An unchanged file may start or cease to load, through a link, an import or a setting.
    moved = {name for name in names if _timing(trials[0].get(name)) != _timing(trials[1].get(name))}
    instructions = sorted(names & sides.changed | moved)
    causes = [change for change in found.changes if _reaches_requests(sides, change)]
    found = DiffPart.join([found, DiffPart(changes=[*_scope_changes(sides, *trials)], files=names)])
    if not (instructions or causes):
        return found
    scopes = {one.label: one.component.scope for pair in pairs for one in pair if one}
    of_plugin = {name for project in sides for name in sides.effects.manifest(project)}
    is_installed = all(scopes.get(one.component) == "plugin" or one.file in of_plugin for one in causes)
    scope: Scope = "plugin" if is_installed and not instructions else "project"
    to_read = [one.after_reading for side in trials for name in instructions if (one := side.get(name))]
    run = functools.partial(sides.both, functools.partial(_observe, sides, scope=scope, to_read=to_read, pairs=pairs))
    comparison = _Comparison(sides, pairs, found, trials, next((one.file for one in causes), "") or instructions[0])
    try:
        old, new = run()
        if comparison.changes(old, new):
            old, new = map(_stable, (old, new), run())
    except DryrigError as error:
        reason = f"the requests could not be compared: {cause_of(error)}"
        found.gaps += [sides.gap(name, reason) for name in instructions or [comparison.cause]]
        return found
    sides.versions.on_progress("requests")
    found.changes = [*comparison.with_tokens(old, new), *comparison.changes(old, new)]
    sent = {section.name for section in (*old, *new) if section.kind == "instructions"}
    for name in instructions:
        if name not in sent and any(name in side and not side[name].fault for side in trials):
            found.gaps.append(sides.gap(name, "no request had this file", f"instructions {name}"))
    return found


def _scope_changes(
    sides: Sides, old: Mapping[str, InstructionTrial], new: Mapping[str, InstructionTrial]
) -> Iterator[Change]:
    """Yield a change for each rule that is scoped on both sides, and to other files. A run reads only one of them."""
    for name in sorted(old.keys() & new.keys() & sides.changed):
        scopes = [{"paths": list(rule_paths(side[name].text, Path(name)))} for side in (old, new)]
        if all(scope["paths"] for scope in scopes):
            changed = changed_values(sides.effects, *scopes)
            yield from (value.of(f"instructions {name}", name, when=sides.where("project")) for value in changed)


def _timing(trial: InstructionTrial | None) -> tuple[str, bool] | None:
    return (trial.after_reading, trial.fault is None) if trial else None


def _reaches_requests(sides: Sides, change: Change) -> bool:
    kind, _, name = change.component.partition(" ")
    if kind == "setting":
        return not any(fnmatchcase(name, glob) for glob in sides.effects.silent_settings)
    if kind in ("skill", "command", "agent"):
        return change.kind in ("added", "removed", "description")
    return kind == "output-style"


def _observe(
    sides: Sides, project: Project, *, scope: Scope, to_read: Sequence[str], pairs: Sequence[Pair]
) -> _Sections:
    arguments = sides.declarations.quiet_run(project.plugin, []) | sides.effects.without_servers
    arguments |= reading_run(project, to_read, has_files=True)[1] | {"prompt": [GREETING, _SECOND_PROMPT]}
    trace = sides.run(project, scope, arguments)
    requests = [request.parts for request in trace.model_requests if request.kind == "main"]
    if len(requests) < 2:
        raise RunError(f"{project.title} sent no request for a prompt")
    moments = {
        _FIRST: requests[0],
        _AFTER_READING: _added(requests[0], requests[-2]),
        _EACH_PROMPT: _added(*requests[-2:]),
    }
    definitions = [one for pair in pairs if (one := pair[project is sides.new])]
    sections: _Sections = {}
    for moment, parts in moments.items():
        for part in (part for part in parts if part.role not in ("assistant", "tool_result")):
            for kind, name, text in _split(sides, project, trace, part, definitions):
                section = _Section(moment, kind, name)
                sections[section] = f"{sections[section]}\n{text}" if section in sections else text
    return sections


def _added(earlier: Sequence[Part], later: Sequence[Part]) -> list[Part]:
    return list((Counter(later) - Counter(earlier)).elements())


def _split(
    sides: Sides, project: Project, trace: Trace, part: Part, definitions: Sequence[Definition]
) -> Iterator[tuple[str, str, str]]:
    """Yield the kind, the name and some text of each section in a part."""
    if part.role == "tool_definition":
        yield "tool", part.text.partition(": ")[0], part.text
        return
    if files := sides.effects.instructions_in(project.plugin, trace, part.text):
        yield from (("instructions", file_of(project, project.root / name), text) for name, text in files.items())
        return
    text = part.text
    for style in (one for one in definitions if one.kind == "output-style"):
        if (body := style.component.body.strip()) and f"{style.component.name}\n{body}" in text:
            text = text.replace(f"\n{body}", "", 1)
            yield "output-style", style.component.name, body
    described = {one.component.name: f"{one.component.description} {one.component.front_matter}" for one in definitions}
    listed = {*described, *trace.session.skills, *trace.session.commands, *trace.session.agents}
    servers = [one.tool_prefix.removesuffix("__") for side in sides for one in side.plugin.mcp_servers]
    name = ""
    for line in text.split("\n"):
        entry = _ENTRY.match(line)
        if entry and entry[1] in listed:
            name = entry[1]
        # A description may have several lines.
        elif line.strip() and line.split()[0].removesuffix("…") not in described.get(name, ""):
            name = ""
        if line.strip() and not any(server in line for server in servers):
            yield "entry" if name else "text", name, line


def _stable(first: _Sections, second: _Sections) -> _Sections:
    """Return the sections without the lines that a second run of the same version does not repeat."""
    again = {section: set(text.split("\n")) for section, text in second.items()}
    return {
        section: "\n".join(line for line in text.split("\n") if line in again[section])
        for section, text in first.items()
        if section in again
    }


class _Comparison(NamedTuple):
    """Tells the sections that the changes in `found` explain from the others. `cause` is the file behind those."""

    sides: Sides
    pairs: Sequence[Pair]
    found: DiffPart
    trials: Sequence[Mapping[str, InstructionTrial]]
    cause: str

    def with_tokens(self, old: _Sections, new: _Sections) -> Iterator[Change]:
        """Yield the changes so far. What is added to a listing or removed from it gets the size that it has there."""
        for change in self.found.changes:
            kind, _, name = change.component.partition(" ")
            texts = [side.get(_Section(_FIRST, "entry", name), "") for side in (old, new)]
            is_listed = kind in ("skill", "command", "agent") and change.kind in ("added", "removed") and any(texts)
            tokens = estimate_tokens(texts[0]), estimate_tokens(texts[1])
            yield replace(change, tokens=tokens) if is_listed and tokens[0] != tokens[1] else change

    def changes(self, old: _Sections, new: _Sections) -> list[Change]:
        labels = {change.component for change in self.found.changes}
        changed = [
            one for pair in self.pairs if any(one and one.label in labels for one in pair) for one in pair if one
        ]
        denied = [found[1] for label in labels if (found := _RULE_ON_TOOL.fullmatch(label))]
        grouped: dict[_Section, tuple[list[str], list[str]]] = {}
        for section in {**old, **new}:
            texts = old.get(section, ""), new.get(section, "")
            if texts[0] != texts[1] and not _is_explained(section, texts, changed, denied):
                group = grouped.setdefault(section._replace(name="") if section.kind == "entry" else section, ([], []))
                for lines, text in zip(group, texts, strict=True):
                    lines += [line for line in text.split("\n") if section.kind != "text" or line not in denied]
        return [
            change for section, group in grouped.items() if (change := self._change(section, *map("\n".join, group)))
        ]

    def _change(self, section: _Section, old: str, new: str) -> Change | None:
        if not (found := changed_passages(old, new)):
            return None
        sides, (when, kind, name) = self.sides, section
        component, file, line, scenario = f"{kind} {name}", self.cause, None, {"prompt": GREETING}
        if kind == "instructions":
            file, line = name, line_of(found, text_of(sides.new.root / name))
            trials = [side[name] for side in self.trials if name in side and side[name].after_reading]
            if when == _AFTER_READING and trials:
                when = f"once {trials[-1 if new else 0].after_reading} is read"
                scenario["read"] = trials[-1 if new else 0].after_reading
            when = sides.where("project", when)
        elif kind in ("entry", "text"):
            component = "request listing of skills and agents" if kind == "entry" else "request text"
        return Change(
            component=component,
            file=file,
            line=line,
            kind="request",
            old=found.old,
            new=found.new,
            tokens=found.tokens,
            when=when,
            input=scenario,
        )


def _is_explained(
    section: _Section, texts: tuple[str, str], changed: Sequence[Definition], denied: Collection[str]
) -> bool:
    if section.kind == "tool":
        return any(fnmatchcase(section.name, name) for name in denied)
    is_own = any(one.component.name == section.name for one in changed)
    # Whether a style is in force is not told by its own change.
    return is_own and (section.kind == "entry" or (section.kind == "output-style" and all(texts)))
