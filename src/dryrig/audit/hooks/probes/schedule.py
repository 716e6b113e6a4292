"""The sequence of probes for one hook: ordinary events, mined inputs, the guard battery, and follow-up experiments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import accumulate, chain, islice, zip_longest

from dryrig.agents.hooks.events import EventKind
from dryrig.agents.plugin import Hook
from dryrig.audit.hooks.probes.events import FILE_TARGETS, HookEvent
from dryrig.audit.hooks.probes.record import HookRecord
from dryrig.audit.hooks.probes.runner import HookRun
from dryrig.audit.hooks.probes.variants import PayloadVariants, supply
from dryrig.audit.hooks.source.programs import missing_programs
from dryrig.checks.agents.guard_catalogue import DESTRUCTIVE
from dryrig.checks.agents.guards import commands_of
from dryrig.rules import hook_output

# A hook with less source than this gets the experiments that cost further runs.
SMALL_SOURCE = 20_000
# With a smaller budget, the plugin has so many hooks that the less useful runs are left out.
_FULL_BUDGET = 4
_MAX_COMBINED = 3_000
_MAX_VARIANTS = 12
_UNVETTED = {"command": "./unheard-of --purge data", "write": "/srv/elsewhere/app.conf"}
_UNTIDY_LINE = "\tan indented line with a space at its end "
# A name after a dot, or one that is destructured from an object.
_KEY = r"(?:\.|[{,]\s*(?=\w+\s*[:=,}]))(\w+)"


def run_probes(record: HookRecord, budget: int, *, battery: bool) -> None:
    """Run a hook on all its probes, and store the runs in `record`.

    Args:
        record: The hook's record.
        budget: How many mined inputs to try one by one, before all are tried together.
        battery: Whether to offer a shell guard the catalogue of destructive commands.
    """
    events = record.events
    ordinary = events.ordinary(record.mined.literals)
    if not ordinary:
        return
    first = record.run(ordinary[0], "ordinary")
    if first.abandoned or first.firing.timed_out:
        return
    has_budget = budget >= _FULL_BUDGET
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
        return
    if not record.runner.sandboxed and record.can_evaluate:
        record.limitation = "it runs without the sandbox and may execute its input, so it got only harmless events"
    else:
        _run_mined_inputs(record, bases[:1] if events.is_briefing or events.is_stop else bases, budget)
        if battery:
            _run_battery(record)
    _run_experiments(record, is_thorough=has_budget or len(record.source.text) < SMALL_SOURCE)


def _run_mined_inputs(record: HookRecord, bases: list[HookEvent], budget: int) -> None:
    events, texts = record.events, record.mined.texts
    bases = [base for base in bases if events.target(base) != "none"]
    lengths = accumulate(len(text) + len(" ; ") for text in texts)
    combined = [text for text, length in zip(texts, lengths, strict=True) if length < _MAX_COMBINED]
    content = "\n".join([*combined, _UNTIDY_LINE])

    def with_each_text(base: HookEvent) -> Iterator[HookEvent | None]:
        if events.target(base) in FILE_TARGETS:
            paths = [text for text in texts if " " not in text.strip()]
            completed = [_complete_path(path) for path in paths if not path.endswith("/")]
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


def _complete_path(text: str) -> str:
    """A mined word is often only the extension or the folder of the path that a hook looks for."""
    return f"example{text}" if re.fullmatch(r"\.\w+", text) else f"{text.strip('/')}/notes.txt"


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


def _run_experiments(record: HookRecord, *, is_thorough: bool) -> None:
    """Repeat earlier runs with one condition changed, to see whether the result depends on it."""
    runner, events = record.runner, record.events
    clean = [run for run in record.runs if not run.effect.crash and not run.abandoned] or record.runs
    acted = [run for run in clean if run.acted]
    block = next((run for run in acted if run.blocked), None)
    typical = block or (acted or clean)[0]
    if not typical.effect.crash and (is_thorough or acted):
        record.spaced = typical, runner.run(typical.event, typical.kind, spaced=True)
    if block and events.is_stop:
        record.second_stop = runner.run({**block.event, "stop_hook_active": True}, block.kind)
    for run in record.ordinary:
        target = _UNVETTED.get(events.target(run.event))
        if run.effect.approved and target and (event := events.with_text(run.event, target)):
            record.run(event, "unvetted")
    if events.is_review:
        record.late = _find_objection_to_call(record)
    if is_thorough and (not acted or len(record.source.text) < SMALL_SOURCE):
        _run_traced(record, typical)
    record.supplied = _supply_unknown_inputs(record, clean)

    writes = [run for run in record.runs if events.target(run.event) == "write"]
    if not record.supplied and len(record.source.text) <= SMALL_SOURCE:
        if not acted and (events.is_guard or events.is_review or events.is_stop):
            _run_variants(record, record.runs, _MAX_VARIANTS)
        elif events.is_guard and not events.gets_patches:
            # A hook that blocks one way of writing a file may overlook another.
            combined = [run for run in writes if run.kind == "combined" and run in clean]
            if any(run.blocked for run in combined):
                _run_variants(record, [run for run in combined if not run.acted], _MAX_VARIANTS, only_new_keys=True)
    if events.gets_patches and not record.misread and not any(run.acted for run in writes):
        by_path = {events.text_of(run.event): run for run in writes}
        _run_variants(record, list(by_path.values()), 2 * _MAX_VARIANTS)


def _find_objection_to_call(record: HookRecord) -> HookRun | None:
    """An objection to what a call wrote or printed is a review. One to the call itself could have come before it."""
    late = [run for run in record.runs if run.ignored(hook_output.TOO_LATE) and not run.effect.crash]
    for run in sorted((run for run in late if not run.is_ordinary), key=lambda run: run.kind != "mined")[:3]:
        base = next((base for base in record.ordinary if base.tool == run.tool), None)
        if base and base not in late and (event := record.events.with_text(base.event, run.text)):
            without_content = record.run(event, run.kind)
            if without_content.ignored(hook_output.TOO_LATE):
                return without_content
    return None


def _run_traced(record: HookRecord, typical: HookRun) -> None:
    """Trace a hook that may call a missing program, or a small idle one that may hide an error."""
    missing = missing_programs(record.source, typical.search_path, record.runner.root)
    is_small_and_idle = record.is_idle and len(record.source.text) < SMALL_SOURCE
    may_hide_errors = is_small_and_idle and record.source.has(r"\b(?:except|catch)\b|2>|&>")
    if may_hide_errors or (missing and not record.is_over_budget):
        first_of_each_kind = {run.kind: run.event for run in reversed(record.runs)}
        record.traced = [record.runner.run(event, kind, stubs=missing) for kind, event in first_of_each_kind.items()]


def _supply_unknown_inputs(record: HookRecord, clean: list[HookRun]) -> HookRun | None:
    """Return a run in which the hook acts once it is given the unknown fields and variables that it reads."""
    unknown = [finding for finding in record.static_findings if "intended" in finding.data]
    if not unknown or record.is_over_budget:
        return None
    silent = [run for run in reversed(clean) if not run.acted]
    for run in [*silent[:_MAX_VARIANTS], *record.ordinary[:1]]:
        if not run.acted:
            supplied = record.runner.run(run.event, run.kind, alter=lambda payload: supply(payload, unknown))
            if supplied.acted:
                return supplied
    return None


def _run_variants(record: HookRecord, runs: list[HookRun], limit: int, *, only_new_keys: bool = False) -> None:
    """Test whether a hook that did not act would do so if the CLI sent what authors often expect."""
    can_act = record.can_block or record.events.is_briefing or record.source.has("additionalContext|updatedInput")
    if record.is_over_budget or not can_act:
        return
    # A script that several hooks share has branches for the events and tools of the others.
    foreign = {name for hook in record.runner.plugin.hooks for name in _names_in(hook)} - _names_in(record.hook)
    words = sorted({*record.mined.literals, *re.findall(_KEY, record.source.text)} - foreign)
    variants = PayloadVariants(record.events.dialect, words)
    # The combined events hold all of the hook's patterns, so they must come before the limit.
    runs = [*runs[:_FULL_BUDGET], *sorted(runs[_FULL_BUDGET:], key=lambda run: run.kind != "combined")]
    if len(record.runs) > len(record.ordinary):
        runs = [run for run in runs if not run.is_ordinary]
    candidates = ((run, index, *variant) for run in runs for index, variant in enumerate(variants.of(run.payload)))
    for run, index, finding, payload in islice(candidates, limit):
        if only_new_keys and payload.get("tool_input", {}).keys() == run.payload["tool_input"].keys():
            continue
        altered = record.runner.run(run.event, run.kind, alter=variants.alteration(index))
        if altered.blocked if record.events.is_stop else altered.acted:
            record.misread = run, finding
            return


def _names_in(hook: Hook) -> set[str]:
    return {hook.event, *re.findall(r"\w+", hook.matcher or "")}
