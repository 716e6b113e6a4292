"""A hook's status: `working` if its effect was seen, and otherwise where it left and what it was waiting for."""

from __future__ import annotations

import os
from dataclasses import replace

from dryrig.audit.hooks.detectors.failures import MISSING_DEPENDENCY
from dryrig.audit.hooks.record import HookRecord, describe_state
from dryrig.audit.observations import ComponentResult, ComponentStatus, Lines
from dryrig.core.text import count, quote, shorten
from dryrig.explore.observation import (
    Compared,
    Ended,
    FieldRead,
    FileUsed,
    ModuleLoaded,
    ProgramUsed,
    Step,
    VariableRead,
)
from dryrig.explore.run import Run
from dryrig.explore.scenario import SESSION_ID
from dryrig.explore.search import size_of
from dryrig.explore.solver import WEAK_SUBJECTS

_RELATIONS = {
    "equals": "be",
    "contains": "contain",
    "prefix": "start with",
    "suffix": "end with",
    "glob": "match",
    "regex": "match",
    "less": "be less than",
    "greater": "be more than",
}
_SCRIPTS = (".sh", ".py", ".js", ".cjs", ".mjs", ".ts", ".rb")


def hook_result(record: HookRecord) -> ComponentResult:
    """Return the result for a hook, once it has had its runs."""
    place, findings = record.hook.place, record.findings
    if cause := record.events.why_never:
        return ComponentResult.at(place, "hook", record.name, f"it cannot fire: {cause.message}", status="broken")
    reason = _why_not_exercised(record)
    cannot_start = _cannot_decide(record)
    if script := _missing_guard_script(record):
        cannot_start, reason = True, f"it lets every call through, since {script} is missing"
    if cannot_start and not reason:
        reason = next(
            (item.message for item in findings if item.code in MISSING_DEPENDENCY), "it fails before it decides"
        )
    status: ComponentStatus = "not-exercised" if reason else "working"
    detail = reason or _effect_seen(record)
    if findings and findings[0].severity == "error":
        status, detail = "broken", findings[0].message
    elif findings and findings[0].severity == "warning" and not reason:
        status, detail = "suspect", findings[0].message
    lines = None if record.is_opaque else record.search.lines
    if record.is_opaque:
        detail += "; its code could not be instrumented, so it was probed from outside"
    result = ComponentResult.at(place, "hook", record.name, detail, status=status, lines=lines and Lines(*lines))
    return replace(result, exercised=not reason, cannot_start=cannot_start)


def _cannot_decide(record: HookRecord) -> bool:
    """Return whether the hook is a guard, or may be one, that never got as far as a decision on this machine."""
    is_guard = record.events.is_guard or (record.events.is_stop and record.source.can_block)
    runs = [run for run in record.runs if not run.scenario.fake_programs]
    if not is_guard or (any(run.acted for run in runs) and not all(run.effect.stops for run in runs)):
        return False
    # Where a failure blocks, a guard that fails every time seems to block everything.
    only_fails = bool(runs) and all(run.exit_code not in (0, 2) for run in runs)
    has_failed = only_fails or any(run.effect.crash or run.abandoned for run in record.ordinary)
    lacking = [record.run_of(finding) for finding in record.findings if finding.code in MISSING_DEPENDENCY]
    if record.events.is_stop and record.is_selective:
        return False
    # A stand-in shows what a guard would do, but not one that lacks a program on every call.
    always_lacks = any(run.is_ordinary or not record.acted for run in lacking)
    return has_failed or record.ended_early or (always_lacks and record.source.can_block)


def _missing_guard_script(record: HookRecord) -> str:
    """Return the name of a missing script that a guard's wrapper silently does without."""
    if not record.events.is_guard or not record.runs or not record.is_idle:
        return ""
    run = record.runs[0]
    absent = [step.path for step in run.observation.of(FileUsed) if not step.found]
    absent += [step.name for step in run.observation.of(ModuleLoaded) if not step.found]
    # A file that is sourced only if it exists is an optional setting, and the hook goes on without it.
    is_wrapper = not run.observation.of(FieldRead)
    own = (path for path in absent if is_wrapper and path.startswith(f"{run.root}/") and path.endswith(_SCRIPTS))
    return next((os.path.relpath(path, run.root) for path in own), "")


def _why_not_exercised(record: HookRecord) -> str:
    """Return why the runs do not show that the hook works, or an empty string if they do."""
    if record.hook.kind != "command":
        return f"a hook of type {record.hook.kind} needs a model or a server"
    if not record.runs:
        return record.limitation or "no event was found that fits its matcher and `if`"
    effects = _with_effect(record)
    for finding in record.findings:
        is_decisive = record.run_of(finding).is_ordinary or not record.acted
        if finding.code in MISSING_DEPENDENCY and is_decisive and not any(run.scenario.state for run in effects):
            return finding.message
    if record.limitation:
        return record.limitation
    if record.always_fails:
        return f"it exits with status {record.runs[0].exit_code} on every event"
    tried = f"in {count(len(record.runs), 'run')}"
    if purpose := record.purposes.unreached:
        branch = f"the branch that {purpose.verb} ({record.where(purpose.at)})"
        return f"{tried} no input reached {branch}{_where_it_leaves(record)}"
    if not effects:
        host = next((host for run in record.runs for host in run.hosts), None)
        return f"it needs the network ({host})" if host else f"{tried} it had no effect{_where_it_leaves(record)}"
    # A log that it writes may be all that is left of a guard.
    if record.is_opaque and not record.acted and record.events.can_object and record.source.can_block:
        return f"{tried} no input made it block"
    return ""


def _with_effect(record: HookRecord) -> list[Run]:
    """Return the runs, without instruments, that show an effect. The best evidence comes first."""
    runs = (run for run in record.runs if not run.traced and record.purposes.is_shown_by(run))
    return sorted(
        runs,
        key=lambda run: (not run.blocked, not run.acted, not run.outcome.decisions, not run.programs, size_of(run)),
    )


def _effect_seen(record: HookRecord) -> str:
    run = _with_effect(record)[0]
    effects = [*run.outcome.decisions[:1], *(f"starts {name}" for name in run.programs[:1])]
    effects += [f"writes {_shown_path(path, run)}" for path in run.side_effects[:1]]
    effects += [f"tries to reach {host}" for host in run.contacted]
    state = describe_state(run.scenario)
    seen = f"it {effects[0]} on {record.events.describe(run.event)}{f', with {state}' if state else ''}"
    missed = next((purpose for purpose in record.purposes.own if purpose.at not in record.search.reached), None)
    return f"{seen}; no input reached {record.where(missed.at)}, where it {missed.verb}" if missed else seen


def _where_it_leaves(record: HookRecord) -> str:
    """Return a clause on the run that got furthest, or "" if none was instrumented."""
    run = max(record.runs, key=lambda run: (not run.effect.crash, len(run.observation.lines)))
    ends = [step.at for step in run.observation.of(Ended)]
    obstacle = record.search.frontier.obstacle(run)
    in_same_file = [line for line in ends if obstacle and line.file == obstacle.at.file]
    end = next(iter(in_same_file or [line for line in ends if line.file] or ends), None)
    clause = f"; it leaves at {record.where(end)}" if end else ""
    if obstacle:
        at = "" if obstacle.at == end else f" ({record.where(obstacle.at)})"
        clause += f"{',' if clause else '; it is'} waiting for {_wanted(record, obstacle, run)}{at}"
    return clause


def _wanted(record: HookRecord, step: Step, run: Run) -> str:
    if isinstance(step, Compared):
        if step.operator == "truthy" or step.subject.strip() in WEAK_SUBJECTS or len(step.subject) > 200:
            return f"another result of {quote(record.runner.code_at(step.at).strip(), 80)}"
        return f"{quote(step.subject, 40)} to {_RELATIONS[step.operator]} {quote(step.pattern, 60)}"
    if isinstance(step, FileUsed):
        return f"{_shown_path(step.path, run)} to exist"
    if isinstance(step, VariableRead):
        return f"${step.name} to be set"
    if isinstance(step, FieldRead):
        return f"the key {'.'.join(step.path)}"
    assert isinstance(step, ProgramUsed)
    return f"another answer from {shorten(' '.join(step.argv), 60)}" if step.found else f"the program {step.argv[0]}"


def _shown_path(path: str, run: Run) -> str:
    short = path.removeprefix(f"{run.project}/").removeprefix(f"{run.root}/").replace(run.home, "~", 1)
    return shorten(short.replace(SESSION_ID, "SESSION"), 80)
