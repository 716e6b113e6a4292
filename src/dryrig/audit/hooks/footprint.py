"""Notes on what a hook costs, touches and blocks."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

from dryrig.audit.hooks.record import HookRecord
from dryrig.checks.agents.guard_catalogue import DESTRUCTIVE
from dryrig.checks.agents.guards import GuardScore, commands_of
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.text import count, shorten
from dryrig.explore.scenario import SESSION_ID
from dryrig.rules import notes

_SLOW_MS = 1_000


def describe_footprint(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the notes for one hook, without their place."""
    ordinary, event = record.ordinary, record.hook.event
    if record.retry and not record.retry.effect.stops:
        message = "the hook refuses only the first try: sent again in the same session, the same call goes through"
        evidence = f"on the retry of {record.events.describe(record.retry.event)} it {record.retry.describe_result()}"
        yield notes.GUARD_BATTERY.report(message, evidence=evidence, fix="none, if it is meant only as a reminder")
    elif record.battery:
        yield _battery_score(record)
    if hosts := ", ".join(sorted({host for run in record.runs for host in run.hosts})):
        yield notes.HOOK_HOSTS.report(f"the hook tries to reach {shorten(hosts)}", evidence="the sandbox blocked it")
    written = {path.replace(SESSION_ID, "SESSION") for run in ordinary for path in run.written if path[0] != "~"}
    if files := ", ".join(sorted(written)):
        yield notes.HOOK_FILES.report(f"the hook writes into the project: {shorten(files)}", shared=files)
    typical_ms = statistics.median([run.duration_ms for run in ordinary if not run.traced] or [0])
    if typical_ms >= _SLOW_MS and not record.hook.is_async:
        yield notes.HOOK_TIME.report(f"the hook delays each {event} by {typical_ms / 1000:.1f} s")
    contexts = (run.effect.model_text for run in ordinary if not (run.effect.stops or run.effect.crash))
    if size := max(map(len, contexts), default=0):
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
