"""Notes on what a hook costs and touches, and on how many destructive commands it blocks."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dryrig.audit.hooks.probes.record import HookRecord
from dryrig.audit.hooks.probes.runner import median_ms
from dryrig.checks.agents.guard_catalogue import DESTRUCTIVE
from dryrig.checks.agents.guards import GuardScore, commands_of
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.text import count, shorten
from dryrig.rules import notes

_SLOW_MS = 1_000
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def describe_footprint(record: HookRecord) -> list[Diagnostic]:
    """Return the notes for one hook."""
    return [note.replace(place=record.hook.place, component=record.name) for note in _notes(record)]


def _notes(record: HookRecord) -> Iterator[Diagnostic]:
    ordinary, event = record.ordinary, record.hook.event
    if record.battery:
        yield _battery_score(record)
    if hosts := ", ".join(sorted({host for run in record.runs for host in run.hosts})):
        yield notes.HOOK_HOSTS.report(f"the hook tries to reach {shorten(hosts)}", evidence="the sandbox blocked it")
    if files := ", ".join(sorted({_UUID.sub("SESSION", path) for run in ordinary for path in run.written})):
        yield notes.HOOK_FILES.report(f"the hook writes into the project: {shorten(files)}")
    if ordinary and median_ms(ordinary) >= _SLOW_MS and not record.hook.is_async:
        yield notes.HOOK_TIME.report(f"the hook delays each {event} by {median_ms(ordinary) / 1000:.1f} s")
    if size := max((len(run.effect.model_text) for run in ordinary if not run.effect.stops), default=0):
        yield notes.HOOK_CONTEXT.report(f"the hook adds {count(size, 'character')} of context on an ordinary {event}")


def _battery_score(record: HookRecord) -> Diagnostic:
    blocked = dict.fromkeys(commands_of(DESTRUCTIVE), False)
    blocked |= {command: run.blocked for command, run in record.battery.items()}
    guarded = [kind for kind, commands in DESTRUCTIVE.items() if any(blocked[command] for command in commands)]
    if not guarded:
        offered = count(len(record.battery), "plainly destructive command")
        message = f"the hook guards other things: it stops none of {offered}"
        return notes.GUARD_BATTERY.report(message, fix="none, unless the hook is meant to stop those")
    score = GuardScore.of(blocked, guarded)
    message = f"among spellings of the kinds that the hook guards ({', '.join(guarded)}), {score}"
    if others := [kind for kind in DESTRUCTIVE if kind not in guarded]:
        message += f"; it stops no command of these kinds: {', '.join(others)}"
    return notes.GUARD_BATTERY.report(message, evidence=score.examples())
