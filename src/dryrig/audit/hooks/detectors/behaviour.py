"""Hooks whose output the CLI understands, but which act too often, too late, or not at all."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dryrig.audit.hooks.detectors import wording
from dryrig.audit.hooks.detectors.ignored_output import exit_pattern, text_patterns, warning_if
from dryrig.audit.hooks.probes.record import Goal, HookRecord
from dryrig.core.diagnostics import Diagnostic
from dryrig.rules import hook_output, hooks

# `exit 2` inside a loop in a pipeline, and a command line that replaces the script's status.
_SWALLOWED_STATUS = (
    r"\|\s*while\b(?:(?!\bdone\b)[\s\S]){1,2000}?\bexit 2\b(?![\s\S]*\bexit (?:2|\$)|[\s\S]{0,200}done\s*\Z)",
    r"\A[^\n]*\.(?:sh|py|js)\W*(?:2>\S+\s*)?(?:\|\| true|; ?exit 0)\Z",
)
# A stop hook that runs one of these may let the agent stop once the project is in order.
_CHECKS_PROJECT = r"\b(?:npm|pytest|make|cargo|git|go|yarn|pnpm)\b"
_APPROVAL = r"""["'](?:allow|approve)\\?["']"""


def detect_overreach(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield findings for a guard that blocks or approves everything."""
    events = record.events
    if not events.is_guard:
        return
    is_narrow = bool(record.hook.owner or events.has_input_rule)
    guarded = [run for run in record.ordinary if events.target(run.event) not in ("other", "none")]
    for target in sorted({events.target(run.event) for run in guarded}):
        runs = [run for run in guarded if events.target(run.event) == target]
        if all(run.blocked or (run.effect.halted and not run.effect.crash) for run in runs):
            asks = runs[0].effect.asked and not runs[0].effect.halted
            is_choice = is_narrow or asks or not all(run.effect.stops for run in guarded)
            # A hook that keeps state for each session may block only the first attempt.
            has_state = record.source.has("session_id") and record.can_write
            yield record.report(
                hooks.HOOK_BLOCKS_EVERYTHING,
                f"the hook blocks every ordinary {target}, including harmless ones",
                runs[0],
                *text_patterns(runs[0].effect.user_text),
                exit_pattern(2),
                severity=warning_if(not is_choice and not has_state),
                goal="allow",
            )
    for run in record.runs:
        if run.kind == "unvetted" and run.effect.approved:
            message = "the hook approves every call that it does not block, so the user is never asked for permission"
            severity = warning_if(not is_narrow)
            yield record.report(hooks.HOOK_APPROVES_EVERYTHING, message, run, _APPROVAL, severity=severity)


def detect_silence_in_source(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the mistakes in the source that explain why a hook does nothing."""
    if run := record.supplied:
        goal: Goal = "block" if run.blocked else "tell"
        remark = "but only when given what it reads; as the CLI calls it, it does nothing"
        for finding in record.static_findings:
            if "intended" in finding.data:
                yield record.cite(finding.replace(severity="error"), run, goal, remark, text=run.effect.model_text)
    is_silent = record.is_idle and all(run.is_silent and not run.exit_code for run in record.runs)
    is_silent_guard = record.runs and is_silent and record.events.is_guard and record.can_block
    if is_silent_guard and (place := record.source.locate(*_SWALLOWED_STATUS)):
        message = "the hook tries to block but does not: its status 2 ends only a pipeline, or is replaced by 0"
        fix = "pass the status on, as in `done || exit 2`"
        yield record.cite(hooks.HOOK_BLOCK_IGNORED.report(message, place, severity="warning", fix=fix), record.runs[-1])


def detect_misread_input(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield a finding for a hook that acts only on an altered payload."""
    if not record.misread:
        return
    run, finding = record.misread
    acts_on = {other.tool for other in record.runs if other.acted}
    lead = "the hook never acts"
    if acts_on:
        lead += " on a file's change" if record.events.gets_patches else f" on {run.tool}"
    if run.tool in acts_on:
        lead += " for what it writes"
    place = record.source.locate(*(re.escape(text) for text in (finding.data.get("word"), run.text) if text))
    yield record.cite(finding.replace(message=f"{lead}: {finding.message}", place=place), run, "block")


def detect_late_block(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield a finding for a hook that objects to a tool call after it has run."""
    if (run := record.late) and (loss := run.ignored(hook_output.TOO_LATE)):
        text = run.effect.model_text.replace(run.text, "it")
        is_guard = wording.forbids(text) or (wording.sounds_dangerous(run.text) and not wording.instructs(text))
        message = f"the hook {'blocks too late' if is_guard else 'only comments'}: {loss.message}"
        yield record.report(hooks.HOOK_TOO_LATE, message, run, severity=warning_if(is_guard), fix=loss.fix)


def detect_stop_faults(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield findings for a stop hook that fails to keep the agent working, or never lets it stop."""
    events = record.events
    if not events.is_stop:
        return
    for run in record.runs:
        if run.effect.halted and (text := run.effect.user_text):
            yield record.report(
                hooks.HOOK_BLOCK_IGNORED,
                '"continue": false does not keep the agent working: it ends the turn and tells only the user',
                run,
                "continue",
                severity=warning_if(wording.instructs(text) and not wording.addresses_user(text)),
                fix=events.spec.how_to_block,
                goal="block",
            )
    if record.second_stop and (run := record.second_stop).blocked:
        message = "the hook blocks the stop again and again, since it ignores stop_hook_active"
        if "additionalContext" in run.stdout:
            message += ", and additionalContext blocks a stop too"
        if not events.dialect.limits_stop_loops:
            message += ", and this CLI never ends such a loop"
        is_certain = run.is_ordinary and not record.source.has(_CHECKS_PROJECT)
        patterns = ("stop_hook_active", *text_patterns(run.effect.model_text), exit_pattern(2))
        yield record.report(
            hooks.HOOK_STOP_LOOP, message, run, *patterns, severity="error" if is_certain else "warning", goal="stop"
        )
