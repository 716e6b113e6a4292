"""Hooks that run no command: a prompt, an agent, a URL or an MCP tool. What they do is all in their entry."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from dryrig.agents.declarations import Project
from dryrig.agents.hooks.deciders import GUARD_EVENTS
from dryrig.agents.plugin import Hook
from dryrig.audit.hooks.names import hook_names
from dryrig.changes.components.definitions import paired
from dryrig.changes.components.passages import changed_passages
from dryrig.changes.components.sides import Sides, file_of
from dryrig.changes.components.values import changed_values, hosts_in, without_url_secrets
from dryrig.changes.result import Change, DiffPart


class _Entry(NamedTuple):
    hook: Hook
    label: str
    file: str

    @property
    def line(self) -> int | None:
        return self.hook.place.line if self.hook.place else None

    @property
    def names(self) -> frozenset[str] | None:
        """The alternatives of the matcher, or None if it matches everything."""
        matcher = self.hook.matcher
        if not matcher or matcher in ("*", ".*"):
            return None
        return frozenset(matcher.split("|") if re.fullmatch(r"[\w|]+", matcher) else [matcher])

    @property
    def trigger(self) -> tuple[Any, ...]:
        return self.hook.event, self.names, self.hook.condition, self.hook.owner

    @property
    def fires(self) -> str:
        hook = self.hook
        words = [
            f"on {hook.event}",
            f"for {hook.matcher}" if self.names else "",
            hook.condition and f"if {hook.condition}",
        ]
        return " ".join(filter(None, [*words, hook.owner and f"while {hook.owner} is active"]))

    @property
    def options(self) -> dict[str, Any]:
        return {key: value for key, value in self.hook.entry.items() if key not in ("if", "prompt")}


def compare_other_hooks(sides: Sides) -> DiffPart:
    old, new = map(_entries, sides)
    part = DiffPart(files={entry.file for entry in (*old, *new)})
    known = {host for entry in old for host in hosts_in(entry.hook.entry.get("url"))}
    pairs = paired(
        old,
        new,
        lambda one: (one.trigger, json.dumps(one.hook.entry, sort_keys=True, default=str)),
        lambda one: (one.trigger, one.hook.kind, one.hook.command),
        lambda one: (one.hook.event, one.hook.kind, one.hook.command),
        lambda one: (one.trigger, one.hook.kind),
    )
    for before, after in pairs:
        if before and after:
            part.changes += _differences(sides, before, after)
        elif one := before or after:
            text = f"{one.hook.kind} hook {one.fires}: {without_url_secrets(one.hook.command)}"
            change = functools.partial(Change, component=one.label, file=one.file)
            if before:
                part.changes.append(change(kind="removed", old=text, new="", loosens=one.hook.event in GUARD_EVENTS))
            else:
                is_new_host = bool(hosts_in(one.hook.entry.get("url")) - known)
                change = functools.partial(change, old="", new=text, line=one.line)
                part.changes.append(change(kind="host" if is_new_host else "added", loosens=is_new_host))
    return part


def _entries(project: Project) -> list[_Entry]:
    hooks = [hook for hook in project.plugin.hooks if hook.kind != "command"]
    named = zip(hooks, hook_names(hooks), strict=True)
    return [_Entry(hook, f"hook {name}", file_of(project, hook.place)) for hook, name in named]


def _differences(sides: Sides, old: _Entry, new: _Entry) -> Iterator[Change]:
    line = new.line
    change = functools.partial(Change, component=new.label, file=new.file, line=line)
    if old.trigger != new.trigger:
        keeps_names = new.names is None or (old.names is not None and old.names <= new.names)
        keeps_all = keeps_names and new.hook.condition in (None, old.hook.condition)
        yield change(
            kind="fires", old=old.fires, new=new.fires, loosens=new.hook.event in GUARD_EVENTS and not keeps_all
        )
    if found := changed_passages(*(str(one.hook.entry.get("prompt", "")) for one in (old, new))):
        yield change(kind="body", old=found.old, new=found.new, tokens=found.tokens, when=new.fires)
    keys = sides.new.layout.hook_types[new.hook.kind][1]
    options = ({key: value for key, value in one.options.items() if key in keys} for one in (old, new))
    for value in changed_values(sides.effects, *options):
        yield value.of(new.label, new.file, line=line, when=new.fires)
