"""What a hook's runs show apart from faults: its status, and notes on what it costs, touches and blocks."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dryrig.audit.hooks.detectors.failures import MISSING_DEPENDENCY
from dryrig.audit.hooks.probes.runner import HookRecord, HookRun
from dryrig.audit.observations import ComponentResult, ComponentStatus
from dryrig.checks.agents.guard_catalogue import DESTRUCTIVE
from dryrig.checks.agents.guards import GuardScore, commands_of
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.text import count, shorten
from dryrig.rules import notes

_DECIDES = r"""updated(?:Input|(?:MCP)?ToolOutput)|["'](?:allow|approve)\\?["']"""
_PRINTS = r"(?m)\b(?:echo|printf|cat) [^|>\n]*$|\bprint\(|console\.log|stdout\.write"
_SLOW_MS = 1_000
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SCRIPT_PATH = r'"?/([\w./-]+\.(?:sh|py|[cm]?[jt]s|rb))\b'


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
        reason = "it fails before it reaches a decision"
    status: ComponentStatus = "not-exercised" if reason else "working"
    detail = reason or f"{_run_summary(record)}; {_effects(record) or 'no error, and nothing for the model'}"
    if findings and findings[0].severity == "error":
        status, detail = "broken", findings[0].message
    elif findings and findings[0].severity == "warning" and not reason:
        status, detail = "suspect", findings[0].message
    result = ComponentResult.at(place, "hook", record.name, detail, status=status)
    return replace(result, exercised=not reason, cannot_start=cannot_start)


def _cannot_decide(record: HookRecord) -> bool:
    """Return whether the hook is a guard, or may be one, that never got as far as a decision."""
    is_guard = record.events.is_guard or (record.events.is_stop and record.source.can_block)
    if record.is_selective or not is_guard:
        return False
    # Where a failure blocks, a guard that fails every time seems to block everything.
    only_fails = bool(record.runs) and all(run.exit_code not in (0, 2) for run in record.runs)
    has_failed = only_fails or any(run.effect.crash or run.abandoned for run in record.ordinary)
    lacks_dependency = any(finding.code in MISSING_DEPENDENCY for finding in record.findings)
    return has_failed or record.ended_early or (lacks_dependency and record.source.can_block)


def _missing_guard_script(record: HookRecord) -> str:
    """Return the name of a missing script that a guard's wrapper silently does without."""
    if not record.events.is_guard or not record.runs or any(run.acted or run.written for run in record.runs):
        return ""
    if record.source.has(r"(\bsource|(?<!\S)\.) "):
        return ""  # A file that is sourced only if it exists is an optional setting.
    own_script = rf'(?:(\$\(dirname "?\$0"?\))|\$\{{?\w*(?:{record.events.plugin_root_pattern})\}}?){_SCRIPT_PATH}'
    for file in record.source.files:
        if file.language == "shell":
            for is_beside_script, name in re.findall(own_script, file.text):
                folder = Path(file.file).parent if is_beside_script else record.runner.plugin.root
                if not (folder / name).exists():
                    return str(name)
    return ""


def _why_not_exercised(record: HookRecord) -> str:
    """Return why the runs do not show that the hook works, or an empty string if they do."""
    if record.hook.kind != "command":
        return f"a hook of type {record.hook.kind} needs a model or a server"
    if not record.runs:
        return record.limitation or "no event was found that fits its matcher and `if`"
    for finding in record.findings:
        if finding.code in MISSING_DEPENDENCY and (record.run_of(finding).is_ordinary or not record.acted):
            return finding.message
    if record.limitation:
        return record.limitation
    if record.always_fails:
        return f"it exits with status {record.runs[0].exit_code} on every event"
    hosts = [host for run in record.runs for host in run.hosts]
    if hosts and not record.acted:
        return f"{_run_summary(record)}, but it needs the network ({hosts[0]})"
    if action := _unreached_action(record):
        return f"{_run_summary(record)}, but none reached the branch in which it {action}"
    return ""


def _unreached_action(record: HookRecord) -> str:
    """Return something that the source is written to do, and that no run did."""
    events, source = record.events, record.source
    tells_user = any(run.effect.user_text for run in record.runs)
    is_silent = record.is_idle and all(run.is_silent for run in record.runs)
    if events.can_object and source.can_block and not record.acted:
        return "blocks"
    if events.reaches_model and source.has("additionalContext") and not _effects(record) and not tells_user:
        return "adds context"
    if (events.is_guard or events.is_review) and is_silent and source.has(_DECIDES):
        return "approves or rewrites"
    if events.reaches_model and is_silent and not source.can_write and source.has(_PRINTS):
        return "prints"
    return ""


def _run_summary(record: HookRecord) -> str:
    return f"ran on {count(len(record.runs), 'event')}, typically in {_median_ms(record.runs):.0f} ms"


def _median_ms(runs: list[HookRun]) -> float:
    return statistics.median(run.duration_ms for run in runs)


def _effects(record: HookRecord) -> str:
    runs = record.runs
    counts = {
        "blocked": sum(run.blocked for run in runs),
        "approved": sum(run.effect.approved for run in runs),
        "added context on": sum(bool(run.effect.model_text) and not run.effect.stops for run in runs),
        "wrote files on": sum(bool(run.written) for run in runs),
    }
    return ", ".join(f"{effect} {number}" for effect, number in counts.items() if number)


def describe_footprint(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the notes for one hook, without their place."""
    ordinary, event = record.ordinary, record.hook.event
    if record.battery:
        yield _battery_score(record)
    if hosts := ", ".join(sorted({host for run in record.runs for host in run.hosts})):
        yield notes.HOOK_HOSTS.report(f"the hook tries to reach {shorten(hosts)}", evidence="the sandbox blocked it")
    if files := ", ".join(sorted({_UUID.sub("SESSION", path) for run in ordinary for path in run.written})):
        yield notes.HOOK_FILES.report(f"the hook writes into the project: {shorten(files)}")
    if ordinary and _median_ms(ordinary) >= _SLOW_MS and not record.hook.is_async:
        yield notes.HOOK_TIME.report(f"the hook delays each {event} by {_median_ms(ordinary) / 1000:.1f} s")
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
