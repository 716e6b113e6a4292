"""The status of a hook, from its runs and its findings."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from dryrig.audit.hooks.detectors.failures import MISSING_DEPENDENCY
from dryrig.audit.hooks.probes.record import HookRecord
from dryrig.audit.hooks.probes.runner import median_ms
from dryrig.audit.observations import ComponentResult, ComponentStatus
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.text import count

_DECIDES = r"""updated(?:Input|(?:MCP)?ToolOutput)|["'](?:allow|approve)\\?["']"""
_PRINTS = r"(?m)\b(?:echo|printf|cat) [^|>\n]*$|\bprint\(|console\.log|stdout\.write"
_SCRIPT_PATH = r'"?/([\w./-]+\.(?:sh|py|[cm]?[jt]s|rb))\b'


def hook_result(record: HookRecord, findings: Sequence[Diagnostic]) -> ComponentResult:
    """Return the result for a hook that was run. `findings` are those of its runs, the most severe first."""
    reason = _why_not_exercised(record, findings)
    cannot_start = _cannot_decide(record, findings)
    if script := _missing_guard_script(record):
        cannot_start, reason = True, f"it lets every call through, since {script} is missing"
    if cannot_start and not reason:
        reason = "it fails before it reaches a decision"
    status: ComponentStatus = "not-exercised" if reason else "working"
    detail = reason or f"{_run_summary(record)}; {_effects(record) or 'no error, and nothing for the model'}"
    if findings and findings[0].severity != "note":
        status = "broken" if findings[0].severity == "error" else "suspect"
        detail = findings[0].message
    return ComponentResult.at(
        record.hook.place, "hook", record.name, detail, status=status, exercised=not reason, cannot_start=cannot_start
    )


def _cannot_decide(record: HookRecord, findings: Sequence[Diagnostic]) -> bool:
    """Return whether the hook is a guard, or may be one, that never got as far as a decision."""
    is_guard = record.events.is_guard or (record.events.is_stop and record.can_block)
    if record.is_selective or not is_guard:
        return False
    # Where a failure blocks, a guard that fails every time seems to block everything.
    only_fails = bool(record.runs) and all(run.exit_code not in (0, 2) for run in record.runs)
    has_failed = only_fails or any(run.effect.crash or run.abandoned for run in record.ordinary)
    lacks_dependency = any(finding.code in MISSING_DEPENDENCY for finding in findings)
    return has_failed or record.ended_early or (lacks_dependency and record.can_block)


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


def _why_not_exercised(record: HookRecord, findings: Sequence[Diagnostic]) -> str:
    """Return why the runs do not show that the hook works, or an empty string if they do."""
    if not record.runs:
        return record.limitation or "no event was found that fits its matcher and `if`"
    for finding in findings:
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
    if (events.is_guard or events.is_stop or events.is_review) and record.can_block and not record.acted:
        return "blocks"
    if events.reaches_model and source.has("additionalContext") and not _effects(record) and not tells_user:
        return "adds context"
    if (events.is_guard or events.is_review) and is_silent and source.has(_DECIDES):
        return "approves or rewrites"
    if events.reaches_model and is_silent and not record.can_write and source.has(_PRINTS):
        return "prints"
    return ""


def _run_summary(record: HookRecord) -> str:
    return f"ran on {count(len(record.runs), 'event')}, typically in {median_ms(record.runs):.0f} ms"


def _effects(record: HookRecord) -> str:
    runs = record.runs
    counts = {
        "blocked": sum(run.blocked for run in runs),
        "approved": sum(run.effect.approved for run in runs),
        "added context on": sum(bool(run.effect.model_text) and not run.effect.stops for run in runs),
        "wrote files on": sum(bool(run.written) for run in runs),
    }
    return ", ".join(f"{effect} {number}" for effect, number in counts.items() if number)
