"""Faults that show when an earlier run is repeated with one condition changed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from dryrig.agents.plugin import Hook
from dryrig.audit.hooks.detectors import wording
from dryrig.audit.hooks.detectors.answers import exit_pattern, text_patterns, warning_if
from dryrig.audit.hooks.probes.runner import HookRecord, HookRun
from dryrig.audit.hooks.probes.schedule import FULL_BUDGET
from dryrig.audit.hooks.probes.variants import PayloadVariants, supply
from dryrig.audit.hooks.static_analysis.programs import missing_programs
from dryrig.core.diagnostics import Diagnostic
from dryrig.rules import hook_output, hooks, startup

_MAX_VARIANTS = 12
_UNVETTED = {"command": "./unheard-of --purge data", "write": "/srv/elsewhere/app.conf"}
_APPROVAL = r"""["'](?:allow|approve)\\?["']"""
# A stop hook that runs one of these may let the agent stop once the project is in order.
_CHECKS_PROJECT = r"\b(?:npm|pytest|make|cargo|git|go|yarn|pnpm)\b"
_UNQUOTED_PATHS = (
    r"""(?<!["'=\w])\$\{?\w*(?:ROOT|DIR|root|dir)\b""",
    r"""(?<!["=])\$\(dirname|dirname \$""",
    r"\.pathname",
)
# A name after a dot, or one that is destructured from an object.
_KEY = r"(?:\.|[{,]\s*(?=\w+\s*[:=,}]))(\w+)"


def run_experiments(record: HookRecord, budget: int) -> Iterator[Diagnostic]:
    """Run the experiments that the hook's runs so far make worthwhile, and yield their findings."""
    events, is_small = record.events, record.source.is_small
    is_thorough = budget >= FULL_BUDGET or is_small
    clean = [run for run in record.runs if not run.effect.crash and not run.abandoned] or record.runs
    acted = [run for run in clean if run.acted]
    typical = next((run for run in acted if run.blocked), (acted or clean)[0])
    if not typical.effect.crash and (is_thorough or acted):
        yield from _with_space_in_path(record, typical)
    if typical.blocked and events.is_stop:
        yield from _with_second_stop(record, typical)
    if events.is_guard:
        yield from _with_unvetted_call(record)
    if events.is_review:
        yield from _without_content(record)
    if is_small or (is_thorough and not acted):
        _trace(record, typical)
    supplied = list(_with_unknown_inputs(record, clean))
    writes = [run for run in record.runs if events.target(run.event) == "write"]
    misread = None
    if is_small and not supplied:
        combined = [run for run in writes if run.kind == "combined" and run in clean]
        if events.can_object and not acted:
            misread = _with_variants(record, record.runs, _MAX_VARIANTS)
        elif events.is_guard and not events.gets_patches and any(run.blocked for run in combined):
            # A hook that blocks one way of writing a file may overlook another.
            overlooked = [run for run in combined if not run.acted]
            misread = _with_variants(record, overlooked, _MAX_VARIANTS, only_new_keys=True)
    if events.gets_patches and not misread and not any(run.acted for run in writes):
        misread = _with_variants(record, list({run.text: run for run in writes}.values()), 2 * _MAX_VARIANTS)
    yield from filter(None, [*supplied, misread])


def _with_space_in_path(record: HookRecord, plain: HookRun) -> Iterator[Diagnostic]:
    spaced = record.runner.run(plain.event, plain.kind, spaced=True)
    differs = (plain.acted and not spaced.acted) or (spaced.effect.stops and not plain.effect.stops)
    if (differs or spaced.effect.crash) and not spaced.abandoned and not spaced.timed_out:
        symptom = spaced.effect.crash or "its result changes"
        message = f"the hook breaks if a folder above it has a space in its name: {symptom}"
        finding = startup.HOOK_PATH_SPACE.report(message, severity="warning", fix="put every path in double quotes")
        yield record.cite(finding, spaced, *_UNQUOTED_PATHS)


def _with_second_stop(record: HookRecord, first: HookRun) -> Iterator[Diagnostic]:
    run = record.runner.run({**first.event, "stop_hook_active": True}, first.kind)
    if run.blocked:
        message = "the hook blocks the stop again and again, since it ignores stop_hook_active"
        if "additionalContext" in run.stdout:
            message += ", and additionalContext blocks a stop too"
        if not record.events.dialect.limits_stop_loops:
            message += ", and this CLI never ends such a loop"
        is_certain = run.is_ordinary and not record.source.has(_CHECKS_PROJECT)
        finding = hooks.HOOK_STOP_LOOP.report(message, severity="error" if is_certain else "warning")
        patterns = ("stop_hook_active", *text_patterns(run.effect.model_text), exit_pattern(2))
        yield record.cite(finding, run, *patterns, goal="stop")


def _with_unvetted_call(record: HookRecord) -> Iterator[Diagnostic]:
    events = record.events
    message = "the hook approves every call that it does not block, so the user is never asked for permission"
    finding = hooks.HOOK_APPROVES_EVERYTHING.report(message, severity=warning_if(not events.is_narrow))
    for base in record.ordinary:
        target = _UNVETTED.get(events.target(base.event))
        event = events.with_text(base.event, target) if target and base.effect.approved else None
        if event and (run := record.run(event, "unvetted")).effect.approved:
            yield record.cite(finding, run, _APPROVAL)


def _without_content(record: HookRecord) -> Iterator[Diagnostic]:
    """An objection to what a call wrote or printed is a review. One to the call itself could have come before it."""
    late = [run for run in record.runs if run.ignored(hook_output.TOO_LATE) and not run.effect.crash]
    for mined in sorted((run for run in late if not run.is_ordinary), key=lambda run: run.kind != "mined")[:3]:
        base = next((run for run in record.ordinary if run.tool == mined.tool), None)
        event = record.events.with_text(base.event, mined.text) if base and base not in late else None
        if event and (loss := (run := record.run(event, mined.kind)).ignored(hook_output.TOO_LATE)):
            text = run.effect.model_text.replace(run.text, "it")
            is_guard = wording.forbids(text) or (wording.sounds_dangerous(run.text) and not wording.instructs(text))
            message = f"the hook {'blocks too late' if is_guard else 'only comments'}: {loss.message}"
            yield record.cite(hooks.HOOK_TOO_LATE.report(message, severity=warning_if(is_guard), fix=loss.fix), run)
            return


def _trace(record: HookRecord, typical: HookRun) -> None:
    """Trace a hook that may call a missing program, or a small idle one that may hide an error."""
    missing = missing_programs(record.source, typical.search_path, record.runner.root)
    may_hide_errors = record.is_idle and record.source.is_small and record.source.has(r"\b(?:except|catch)\b|2>|&>")
    if may_hide_errors or (missing and not record.is_over_budget):
        first_of_each_kind = {run.kind: run.event for run in reversed(record.runs)}
        record.traced = [record.runner.run(event, kind, stubs=missing) for kind, event in first_of_each_kind.items()]


def _with_unknown_inputs(record: HookRecord, clean: list[HookRun]) -> Iterator[Diagnostic]:
    """If the hook acts once it is given the unknown fields and variables that it reads, those are errors."""
    unknown = [finding for finding in record.static_findings if "intended" in finding.data]
    if not unknown or record.is_over_budget:
        return
    silent = [run for run in reversed(clean) if not run.acted][:_MAX_VARIANTS]
    for base in [*silent, *(run for run in record.ordinary[:1] if not run.acted)]:
        run = record.runner.run(base.event, base.kind, alter=lambda payload: supply(payload, unknown))
        if run.acted:
            remark = "but only when given what it reads; as the CLI calls it, it does nothing"
            for finding in unknown:
                error = finding.replace(
                    severity="error", data={**finding.data, "text": run.effect.model_text, "guess": "yes"}
                )
                yield record.cite(error, run, goal="block" if run.blocked else "tell", remark=remark)
            return


def _with_variants(
    record: HookRecord, runs: list[HookRun], limit: int, *, only_new_keys: bool = False
) -> Diagnostic | None:
    """Test whether a hook that did not act would do so if the CLI sent what authors often expect."""
    events, source = record.events, record.source
    if record.is_over_budget or not (
        source.can_block or events.is_briefing or source.has("additionalContext|updatedInput")
    ):
        return None
    # A script that several hooks share has branches for the events and tools of the others.
    foreign = {name for hook in record.runner.plugin.hooks for name in _names_in(hook)} - _names_in(record.hook)
    variants = PayloadVariants(
        events.dialect, sorted({*record.mined.literals, *re.findall(_KEY, source.text)} - foreign)
    )
    # The combined events hold all of the hook's patterns, so they must come before the limit.
    runs = [*runs[:FULL_BUDGET], *sorted(runs[FULL_BUDGET:], key=lambda run: run.kind != "combined")]
    if len(record.runs) > len(record.ordinary):
        runs = [run for run in runs if not run.is_ordinary]
    candidates = ((run, index, *variant) for run in runs for index, variant in enumerate(variants.of(run.payload)))
    for run, index, finding, payload in islice(candidates, limit):
        if only_new_keys and payload.get("tool_input", {}).keys() == run.payload["tool_input"].keys():
            continue
        altered = record.runner.run(run.event, run.kind, alter=variants.alteration(index))
        if altered.blocked if events.is_stop else altered.acted:
            lead = "the hook never acts"
            if acts_on := {other.tool for other in record.runs if other.acted}:
                lead += " on a file's change" if events.gets_patches else f" on {run.tool}"
            if run.tool in acts_on:
                lead += " for what it writes"
            patterns = [re.escape(text) for text in (finding.data.get("word"), run.text) if text]
            return record.cite(finding.replace(message=f"{lead}: {finding.message}"), run, *patterns, goal="block")
    return None


def _names_in(hook: Hook) -> set[str]:
    return {hook.event, *re.findall(r"\w+", hook.matcher or "")}
