"""The runs that the audit gives one hook: the search within its budget, and the battery of destructive commands."""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple

from dryrig.agents.hooks.events import EventKind
from dryrig.audit.hooks.record import HookRecord
from dryrig.checks.agents.guard_catalogue import DESTRUCTIVE
from dryrig.checks.agents.guards import commands_of
from dryrig.explore.run import Run
from dryrig.explore.search import size_of

# A plugin's hooks share these runs, within the bounds for one hook.
_RUNS_TO_EFFECT, _MIN_TO_EFFECT, _MAX_TO_EFFECT = 240, 12, 60
_RUNS_BEYOND, _MAX_BEYOND = 48, 32
_FEW, _MAX_CONFIRMED = 6, 6


class Budget(NamedTuple):
    """How many runs the search has for one hook: until its effect is seen, and from then on."""

    to_effect: int
    beyond: int
    is_raised: bool

    @classmethod
    def shared_by(cls, hooks: int, factor: float) -> Budget:
        to_effect = min(max(_RUNS_TO_EFFECT / max(hooks, 1), _MIN_TO_EFFECT), _MAX_TO_EFFECT)
        return cls(round(to_effect * factor), int(min(_RUNS_BEYOND / max(hooks, 1), _MAX_BEYOND) * factor), factor > 1)

    @property
    def is_ample(self) -> bool:
        """Whether there is room for the experiments that seldom find anything."""
        return self.beyond >= 4


def explore_hook(record: HookRecord, budget: Budget) -> bool:
    """Search for what a hook does, and return whether it works well enough for further experiments."""
    search, events = record.search, record.events
    first = search.start()
    if not first or first.timed_out:
        return False
    if not record.runner.sandboxed and record.source.can_evaluate:
        record.limitation = "it runs without the sandbox and may execute its input, so it got only harmless events"
    if record.limitation or first.effect.stops:
        # These tell a guard from a hook that blocks everything.
        for event in events.ordinary(record.runner.words):
            record.run(event, "ordinary")
    if not record.limitation:
        search.explore(budget.to_effect, lambda: _has_shown_purpose(record), at_random=budget.is_raised)
        reached, total = search.lines or (0, 1)
        beyond = budget.beyond if budget.is_raised or reached < total else min(budget.beyond, _FEW)
        # A hook that only starts a program may have something to say once that fails.
        search.explore(beyond if record.acted else max(beyond, _FEW // 2), at_random=budget.is_raised)
        _confirm(record, budget)
        _run_battery(record)
    return not first.abandoned and not all(run.effect.crash and run.exit_code for run in record.runs)


def _has_shown_purpose(record: HookRecord) -> bool:
    return any(map(record.shows_effect, record.runs)) and not record.unreached_purpose


def _confirm(record: HookRecord, budget: Budget) -> None:
    """Run the smallest scenario of each outcome again without instruments. Where they differ, only that run counts."""
    search = record.search
    by_outcome: dict[object, Run] = {}
    for run in sorted(search.behaviours(), key=size_of):
        if run.has_effect or run.effect.crash or run.outcome.lost:
            by_outcome.setdefault((run.outcome, record.shows_effect(run)), run)
    for run in sorted(by_outcome.values(), key=lambda run: not run.acted)[:_MAX_CONFIRMED]:
        if not run.abandoned:
            search.confirm(search.shrink(run) if budget.is_ample else run)


def _run_battery(record: HookRecord) -> None:
    """Offer destructive commands as event text. A hook that blocks no command at all costs only one run."""
    events = record.events
    ordinary = [run for run in record.ordinary if events.target(run.event) == "command"]
    if events.spec.kind is not EventKind.BEFORE_TOOL or not ordinary or record.search.is_out_of_time:
        return

    def offer(commands: list[str]) -> dict[str, Run]:
        offered = [command for command in commands if events.fires_on(events.with_command(command))]
        return {command: record.run(events.with_command(command), "derived") for command in offered}

    all_at_once = record.run(events.with_command("\n".join(chain(*DESTRUCTIVE.values()))), "combined")
    refusals = [run for run in record.runs if run.blocked and events.target(run.event) == "command"]
    if all(run.scenario.state for run in refusals) or all(run.effect.stops for run in ordinary):
        return
    record.battery = offer([spellings[0] for spellings in DESTRUCTIVE.values()])
    if all_at_once.blocked or any(run.blocked for run in record.battery.values()):
        record.battery = offer(list(commands_of(DESTRUCTIVE)))
