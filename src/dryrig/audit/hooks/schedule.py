"""The runs that the audit gives one hook: the search within its budget, and the battery of destructive commands."""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple

from dryrig.agents.hooks.events import EventKind
from dryrig.agents.hooks.tools import ToolKind
from dryrig.audit.hooks.record import HookRecord
from dryrig.checks.agents.guard_catalogue import DESTRUCTIVE
from dryrig.checks.agents.guards import commands_of
from dryrig.explore.assumptions import likely_mistakes
from dryrig.explore.observation import Line, ProgramUsed
from dryrig.explore.run import Run
from dryrig.explore.search import size_of

# The runs for a shell script in a plugin with few hooks: until its effect is seen, and from then on.
_TO_EFFECT, _BEYOND, _BEYOND_IF_GUARD = 64, 12, 32
_MIN_TO_EFFECT, _FEW_HOOKS = 8, 6
_FEW_RUNS, _PATIENCE, _MAX_CONFIRMED = 6, 24, 6


class Budget(NamedTuple):
    """How many runs the search has for one hook: until its effect is seen, and from then on."""

    to_effect: int
    beyond: int
    factor: float
    hooks: int

    @classmethod
    def of(cls, record: HookRecord, hooks: int, factor: float) -> Budget:
        """Return the budget of one of this many hooks. It counts runs and not seconds, so that it is repeatable."""
        # An interpreter takes about twice as long to start as a shell script does to run.
        is_shell = all(script.language.name == "shell" for script in record.runner.named_scripts)
        share = min(_FEW_HOOKS / hooks, 1) ** 1.6
        to_effect = max(_TO_EFFECT * share, _MIN_TO_EFFECT) / (1 if is_shell else 2)
        beyond = (_BEYOND_IF_GUARD if record.events.is_guard else _BEYOND) * min(2 / hooks, 1) * min(2 * share, 1)
        return cls(round(to_effect * factor), int(beyond * factor / (1 if is_shell else 2)), factor, hooks)

    @property
    def is_raised(self) -> bool:
        return self.factor > 1

    @property
    def is_ample(self) -> bool:
        """Whether there is room for the experiments that seldom find anything."""
        return self.hooks <= 2 * _FEW_HOOKS * self.factor


def explore_hook(record: HookRecord, budget: Budget) -> bool:
    """Search for what a hook does, and return whether it works well enough for further experiments."""
    search = record.search
    first = search.start()
    if not first or first.timed_out:
        return False
    if not record.runner.sandboxed and (record.source.can_evaluate or _has_run_its_input(first)):
        record.limitation = "it runs without the sandbox and may execute its input, so it got only harmless events"
    if record.limitation or first.effect.stops:
        # These tell a guard from a hook that blocks everything.
        for event in record.runner.ordinary:
            record.run(event, "ordinary")
    if not record.limitation:
        search.explore(budget.to_effect, lambda: _is_known(record, budget), at_random=budget.is_raised)
        reached, total = search.lines or (0, 1)
        beyond = budget.beyond if budget.is_raised or reached < total else min(budget.beyond, _FEW_RUNS)
        if budget.is_ample and record.events.can_object:
            # One rule that works says nothing about the form in which the others answer.
            search.explore(
                budget.to_effect - search.spent,
                lambda: search.fruitless >= _PATIENCE / 2 or not _has_unreached_answer(record),
            )
        # A hook that only starts a program may have something to say once that fails.
        search.explore(beyond if record.acted or not budget.is_ample else max(beyond, 3), at_random=budget.is_raised)
        _try_likely_mistakes(record)
        _confirm(record, budget)
        # No run shows that a hook executes none of these, and only the sandbox would make that harmless.
        if record.runner.sandboxed:
            _run_battery(record)
    return not first.abandoned and not all(run.effect.crash and run.exit_code for run in record.runs)


def _has_run_its_input(run: Run) -> bool:
    """Return whether the hook started the command that it was asked about, in whatever way its code spells that."""
    return any(" ".join(step.argv) == run.text and not step.is_lookup for step in run.observation.of(ProgramUsed))


def _is_known(record: HookRecord, budget: Budget) -> bool:
    """Return whether the hook has shown its effect, or the search has come to a standstill."""
    if record.search.reached and record.search.fruitless >= _PATIENCE * budget.factor:
        return True
    return any(map(record.purposes.is_shown_by, record.runs)) and not record.purposes.unreached


def _has_unreached_answer(record: HookRecord) -> bool:
    reached = record.search.reached
    files = {line.file for line in reached}
    scripts = (script for script in record.runner.scripts if script.path in files)
    failing = (Line(script.path, number) for script in scripts for number, status in script.exits.items() if status)
    return not reached.issuperset([*failing, *(purpose.at for purpose in record.purposes.own)])


def _try_likely_mistakes(record: HookRecord) -> None:
    """Whatever the budget, a hook that reads a wrong field for one of its tools must not pass for working."""
    search, events = record.search, record.events
    furthest = max(record.runs, key=lambda run: len(run.observation.lines))
    for scenario in likely_mistakes(furthest, events)[:1]:
        search.run(scenario, "derived")
    writing = next((run for run in record.runs if run.acted and events.target(run.event) == "write"), None)
    if not writing or not (tool := events.tool_of(writing.event)):
        return
    for call in events.calls:
        other = events.tool_of(call)
        if other and other.kind is ToolKind.EDIT and other.content_key not in record.source.text:
            content = writing.event.get("tool_input", {}).get(tool.content_key)
            edit = writing.scenario.replace(event=events.with_text(call, writing.text, content) or call)
            for scenario in likely_mistakes(search.run(edit, "derived"), events)[:1]:
                search.run(scenario.put(("sent", "tool_input", tool.content_key), content), "derived")


def _confirm(record: HookRecord, budget: Budget) -> None:
    """Run the smallest scenario of each outcome again without instruments. Where they differ, only that run counts."""
    search = record.search
    by_outcome: dict[object, Run] = {}
    for run in sorted(search.behaviours(), key=size_of):
        if run.has_effect or run.effect.crash or run.outcome.lost:
            by_outcome.setdefault((run.outcome, record.purposes.is_shown_by(run)), run)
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
