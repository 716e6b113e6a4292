"""Finds each hook's counterpart in the other version, and the events on which only one of the two fires."""

from __future__ import annotations

import contextlib
import difflib
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dryrig.agents.hooks import matching
from dryrig.agents.plugin import Hook, Plugin
from dryrig.audit.hooks.names import hook_names
from dryrig.audit.hooks.record import HookRecord
from dryrig.core.errors import InvalidInput
from dryrig.explore.examples import regex_examples
from dryrig.explore.runner import Runner
from dryrig.explore.scenario import HookEvent
from dryrig.explore.sources import Sources

# Runs and matching show what these keys of an entry do.
_OBSERVED_KEYS = ("type", "command", "args", "if")
_MAX_EXAMPLES = 30


class Pair(NamedTuple):
    """One hook in both versions. A side is None if the hook was added or removed."""

    old: HookRecord | None
    new: HookRecord | None

    @property
    def sides(self) -> list[HookRecord]:
        """The sides that exist, the new one first."""
        return list(filter(None, (self.new, self.old)))

    @property
    def is_registered_alike(self) -> bool:
        return bool(self.old and self.new) and len({_registration(side) for side in self.sides}) == 1


def read_records(plugin: Plugin, sources: Sources) -> list[HookRecord]:
    """Return the command hooks and status lines of one version."""
    named = [*zip(hook_names(plugin.hooks), plugin.hooks, strict=True), *((h.event, h) for h in plugin.status_lines)]
    commands = ((name, hook) for name, hook in named if hook.kind == "command")
    return [HookRecord(name, Runner(plugin, hook, sources, sandboxed=True)) for name, hook in commands]


def pair_up(old: Sequence[HookRecord], new: Sequence[HookRecord]) -> list[Pair]:
    """Pair each hook with the likeliest of its event. If an entry is split or merged, a hook is in several pairs."""
    scored = [(_likeness(a, b), i, j) for i, a in enumerate(old) for j, b in enumerate(new) if _slot(a) == _slot(b)]
    taken_old, taken_new, pairs = set[int](), set[int](), []
    for _, i, j in sorted(scored, key=lambda item: -item[0]):
        if i not in taken_old and j not in taken_new and _may_pair(old[i], new[j]):
            taken_old.add(i)
            taken_new.add(j)
            pairs.append(Pair(old[i], new[j]))
    pairs += (Pair(item, _twin(item, new)) for i, item in enumerate(old) if i not in taken_old)
    pairs += (Pair(_twin(item, old), item) for j, item in enumerate(new) if j not in taken_new)
    # A search belongs to one pair.
    return [Pair(*(side and HookRecord(side.name, side.runner) for side in pair)) for pair in pairs]


def twins_of(record: HookRecord, records: Sequence[HookRecord]) -> list[HookRecord]:
    """Return the other entries of a version that run the same command on the same event."""
    same = (other for other in records if _slot(other) == _slot(record) and _command(other) == _command(record))
    return [other for other in same if other.runner is not record.runner]


def fires(record: HookRecord | None, event: HookEvent) -> bool:
    """Return whether the CLI starts a hook on an event. Raises InvalidInput if only the CLI can tell."""
    return bool(record and not record.events.why_never and record.events.fires_on(event))


def one_sided_events(pair: Pair) -> Iterator[HookEvent]:
    """Yield the events on which exactly one side fires, among all that either registration names or admits."""
    for side in pair.sides:
        for event in _named_events(side, pair):
            with contextlib.suppress(InvalidInput):
                if fires(side, event) and fires(pair.old, event) != fires(pair.new, event):
                    yield event


def changed_settings(old: Hook, new: Hook) -> Iterator[tuple[str, object, object]]:
    """Yield each key of the entry, such as `timeout`, that differs and that no run shows."""
    for key in old.entry | new.entry:
        before, after = old.entry.get(key), new.entry.get(key)
        if key not in _OBSERVED_KEYS and (before or None) != (after or None):
            yield key, before, after


def _named_events(side: HookRecord, pair: Pair) -> Iterator[HookEvent]:
    events, spec = side.events, side.events.spec
    if events.why_never:
        return
    yield from (*side.runner.ordinary, *events.calls)
    matchers = [other.hook.matcher or "" for other in pair.sides]
    names = [name for matcher in matchers for name in regex_examples(matcher.replace(".*", "example"), _MAX_EXAMPLES)]
    names += [name for matcher in matchers for name in re.findall(r"[\w:-]+", matcher)]
    if spec.about_tool:
        # A pattern that is not anchored, or none at all, also takes in tools that it does not name.
        servers = [f"mcp__example__{name}" for name in ("search", *names) if re.fullmatch(r"[\w-]+", name)]
        names += [*(f"{name}example" for name in names), *events.dialect.tools.other_tools, *servers[:1]]
        yield from filter(None, map(events.call_of, dict.fromkeys(names)))
    elif spec.subject:
        subjects = spec.subjects or [*names, "example"]
        yield from ({"hook_event_name": side.hook.event, spec.subject: subject} for subject in subjects)
    if side.hook.condition and (sample := matching.sample_event(events.dialect, side.hook)):
        yield sample
        yield from filter(None, [events.with_text(sample, f"{events.text_of(sample)} x")])


def _slot(record: HookRecord) -> tuple[str, str | None, bool]:
    return record.hook.event, record.hook.owner, record.hook.plugin_root is None


def _command(record: HookRecord) -> str:
    # Some CLIs write the plugin's folder into the command.
    return record.hook.command_text.replace(record.runner.sources.root, "")


def _registration(record: HookRecord) -> str:
    hook, entry = record.hook, {key: value for key, value in record.hook.entry.items() if key != "command"}
    return repr((_command(record), hook.matcher, hook.condition, sorted(entry.items()), hook.project_env))


def _likeness(old: HookRecord, new: HookRecord) -> float:
    if _command(old) == _command(new):
        return 4 + (old.hook.matcher == new.hook.matcher) + (old.hook.condition == new.hook.condition)
    words, other_words = (re.findall(r"[\w-]+", _command(side)[:2_000]) for side in (old, new))
    names, other_names = (_script_names(side) for side in (old, new))
    ratio = difflib.SequenceMatcher(None, words, other_words).ratio()
    return ratio + 2 * bool(names and names[-1:] == other_names[-1:]) + (old.hook.matcher == new.hook.matcher) / 2


def _script_names(record: HookRecord) -> list[str]:
    names = re.findall(r"[\w-]+\.(?:sh|bash|py|[cm]?[jt]s|rb|pl)\b", _command(record))
    return [os.path.splitext(name)[0].replace("_", "-") for name in names]


def _may_pair(old: HookRecord, new: HookRecord) -> bool:
    """A script may be renamed or rewritten in another language, so any two hooks that share an event can pair."""
    is_alike = _likeness(old, new) >= 2 or old.hook.matcher == new.hook.matcher
    with contextlib.suppress(InvalidInput):
        return is_alike or any(fires(new, event) for event in old.runner.ordinary)
    return is_alike


def _twin(record: HookRecord, others: Sequence[HookRecord]) -> HookRecord | None:
    return next(iter(twins_of(record, others)), None)
