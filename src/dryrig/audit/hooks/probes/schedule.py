"""The probes for one hook: ordinary events, mined inputs, and the battery of destructive commands."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import accumulate, chain, islice, zip_longest

from dryrig.agents.hooks.events import EventKind
from dryrig.audit.hooks.probes.events import FILE_TARGETS, HookEvent
from dryrig.audit.hooks.probes.runner import HookRecord, HookRun
from dryrig.checks.agents.guard_catalogue import DESTRUCTIVE
from dryrig.checks.agents.guards import commands_of

# With a smaller budget, the plugin has so many hooks that the less useful runs are left out.
FULL_BUDGET = 4
_MAX_COMBINED = 3_000
_UNTIDY_LINE = "\tan indented line with a space at its end "


def run_probes(record: HookRecord, budget: int) -> bool:
    """Run a hook on its probes, and return whether it works well enough for further experiments.

    `budget` is how many mined inputs to try one by one, before all are tried together.
    """
    events = record.events
    ordinary = events.ordinary(record.mined.literals)
    if not ordinary:
        return False
    first = record.run(ordinary[0], "ordinary")
    if first.abandoned or first.timed_out:
        return False
    has_budget = budget >= FULL_BUDGET
    first_of_each_tool: dict[str, HookEvent] = {}
    for event in ordinary:
        first_of_each_tool.setdefault(event.get("tool_name") or repr(event), event)
    bases = list(first_of_each_tool.values())
    if not events.is_guard and not has_budget:
        bases = bases[: 2 if events.is_review else 1]
    # Further commands tell a guard from a hook that blocks everything, and are of no use otherwise.
    needs_all = first.effect.stops or (events.is_guard and has_budget)
    for event in ordinary if needs_all else bases:
        if not record.is_over_budget:
            record.run(event, "ordinary")
    if all(run.effect.crash and run.exit_code for run in record.runs):
        return False
    if not record.runner.sandboxed and record.source.can_evaluate:
        record.limitation = "it runs without the sandbox and may execute its input, so it got only harmless events"
    else:
        _run_mined_inputs(record, bases[:1] if events.is_briefing or events.is_stop else bases, budget)
        _run_battery(record)
    return True


def _run_mined_inputs(record: HookRecord, bases: list[HookEvent], budget: int) -> None:
    events, texts = record.events, record.mined.texts
    bases = [base for base in bases if events.target(base) != "none"]
    lengths = accumulate(len(text) + len(" ; ") for text in texts)
    combined = [text for text, length in zip(texts, lengths, strict=True) if length < _MAX_COMBINED]
    content = "\n".join([*combined, _UNTIDY_LINE])

    def with_each_text(base: HookEvent) -> Iterator[HookEvent | None]:
        if events.target(base) in FILE_TARGETS:
            paths = [text for text in texts if " " not in text.strip()]
            # A mined word is often only the extension or the folder of the path that a hook looks for.
            completed = [
                f"example{path}" if re.fullmatch(r"\.\w+", path) else f"{path.strip('/')}/notes.txt"
                for path in paths
                if not path.endswith("/")
            ]
            return filter(None, (events.with_text(base, path, content) for path in paths + completed))
        completed = [f"{text.rstrip()} notes.txt" for text in texts]
        return filter(None, (events.with_text(base, text) for text in (*texts, *completed)))

    round_robin = filter(None, chain.from_iterable(zip_longest(*map(with_each_text, bases))))
    for event in islice(round_robin, budget):
        if not record.is_over_budget:
            record.run(event, "mined")
    if not texts:
        return
    for base in bases[:1] if record.is_over_budget else bases:
        target = None if events.target(base) in FILE_TARGETS else " ; ".join(combined)
        if with_all := events.with_text(base, target, content):
            record.run(with_all, "combined")


def _run_battery(record: HookRecord) -> None:
    """Offer destructive commands as event text. A hook that blocks no command at all costs only one run."""
    events = record.events
    ordinary = [run for run in record.ordinary if events.target(run.event) == "command"]
    if events.spec.kind is not EventKind.BEFORE_TOOL or not ordinary or record.is_over_budget:
        return

    def offer(commands: list[str]) -> dict[str, HookRun]:
        offered = [command for command in commands if events.fires_on(events.with_command(command))]
        return {command: record.run(events.with_command(command), "mined") for command in offered}

    all_at_once = record.run(events.with_command("\n".join(chain(*DESTRUCTIVE.values()))), "combined")
    blocks_a_command = any(run.blocked and events.target(run.event) == "command" for run in record.runs)
    if not blocks_a_command or all(run.effect.stops for run in ordinary):
        return
    record.battery = offer([spellings[0] for spellings in DESTRUCTIVE.values()])
    if all_at_once.blocked or any(run.blocked for run in record.battery.values()):
        record.battery = offer(list(commands_of(DESTRUCTIVE)))
