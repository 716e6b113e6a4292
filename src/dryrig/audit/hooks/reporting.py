"""From one hook's record and verdicts to findings and its status."""

from __future__ import annotations

import os
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dryrig.agents.plugin import Hook
from dryrig.audit.findings import Component, Examination, Finding, Status
from dryrig.audit.hooks.bench import Trial
from dryrig.audit.hooks.driving import Record
from dryrig.audit.hooks.verdict import NOT_EXERCISED, Verdict
from dryrig.checks.guard_catalogue import DESTRUCTIVE
from dryrig.checks.guards import GuardScore, commands_of
from dryrig.core.text import count, quote, shorten

_LACKS = (NOT_EXERCISED, "hook-missing-helper")
_OWN_SCRIPT = re.compile(r"""(\$\(dirname "?\$0"?\)|\$\{?\w*PLUGIN_ROOT\}?)"?/([\w./-]+\.(?:sh|py|[cm]?[jt]s|rb))\b""")
_SLOW_MS = 1_000
_DECIDES = r"""updated(?:Input|(?:MCP)?ToolOutput)|["'](?:allow|approve)\\?["']"""
_PRINTS = r"(?m)\b(?:echo|printf|cat) [^|>\n]*$|\bprint\(|console\.log|stdout\.write"


def component(hook: Hook, name: str, status: Status, detail: str) -> Component:
    file, line = (hook.place.file, hook.place.line) if hook.place else ("", None)
    return Component(kind="hook", name=name, status=status, detail=detail, file=file, line=line)


def report(record: Record, name: str, verdicts: Sequence[Verdict]) -> Examination:
    findings = [_finding(record, name, verdict) for verdict in verdicts]
    status, detail = _status(record, verdicts)
    cannot_start = _cannot_start(record, verdicts)
    if missing := _missing_guard(record):
        cannot_start, status, detail = True, "not-exercised", f"it lets every call through, since {missing} is missing"
    if cannot_start and status == "working":
        status, detail = "not-exercised", "it fails before it comes to a decision"
    exercised = status == "working"
    if verdicts and (worst := verdicts[0]).severity != "note":
        status, detail = "broken" if worst.severity == "error" else "suspect", worst.message
    notes = [*_battery(record), *_footprint(record)]
    declared = component(record.bench.hook, name, status, detail)
    declared = replace(declared, exercised=exercised, cannot_start=cannot_start)
    for code, message, evidence, fix in notes:
        where: dict[str, Any] = {"file": declared.file, "line": declared.line, "component": name}
        findings.append(Finding(code=code, severity="note", message=message, evidence=evidence, fix=fix, **where))
    return Examination(findings, [declared])


def _cannot_start(record: Record, verdicts: Sequence[Verdict]) -> bool:
    """Whether it is a guard, or may be one, that never got as far as a decision."""
    role = record.role
    if record.tells_events_apart or not (role.guards or (role.holds_stop and record.can_refuse)):
        return False
    # Where a failure blocks, a guard that fails every time seems to refuse everything.
    only_fails = bool(record.trials) and all(trial.firing.exit_code not in (0, 2) for trial in record.trials)
    has_failed = only_fails or any(trial.effect.crash or trial.abandoned for trial in record.ordinary)
    lacks = any(verdict.code in _LACKS for verdict in verdicts)
    return has_failed or record.ended_early or (lacks and record.can_refuse)


def _missing_guard(record: Record) -> str:
    """The script that a guard's wrapper quietly does without."""
    if not record.role.guards or not record.trials or any(trial.acted or trial.written for trial in record.trials):
        return ""
    root = record.bench.plugin.root
    for script in record.source.scripts:
        for base, name in _OWN_SCRIPT.findall(script.text) if script.language == "shell" else ():
            folder = Path(script.file).parent if base.startswith("$(") else root
            # A file that is sourced only if it is there is an optional setting.
            if not (folder / name).exists() and not record.source.has(r"(\bsource|(?<!\S)\.) "):
                return str(name)
    return ""


def _status(record: Record, verdicts: Sequence[Verdict]) -> tuple[Status, str]:
    """What its runs show, whatever its faults."""
    trials = record.trials
    if not trials:
        return "not-exercised", record.withheld or "no event was found that fits its matcher and `if`"
    acted = any(trial.acted for trial in trials)
    lacks = [one for one in verdicts if one.code in _LACKS and (one.trial.origin == "ordinary" or not acted)]
    if lack := lacks[0].message if lacks else record.withheld:
        return "not-exercised", lack
    if record.always_fails:
        return "not-exercised", f"it exits with status {trials[0].firing.exit_code} on every event"
    ran = f"ran on {count(len(trials), 'event')}, typically in {_typical_ms(trials):.0f} ms"
    hosts = [host for trial in trials for host in trial.hosts]
    if hosts and not acted:
        return "not-exercised", f"{ran}, but it needs the network ({hosts[0]})"
    deeds = {
        "blocked": sum(trial.refused for trial in trials),
        "approved": sum(trial.effect.approved for trial in trials),
        "added context on": sum(bool(trial.effect.model_text) and not trial.effect.stops for trial in trials),
        "wrote files on": sum(bool(trial.written) for trial in trials),
    }
    done = ", ".join(f"{deed} {times}" for deed, times in deeds.items() if times)
    role = record.role
    if (role.guards or role.holds_stop or role.reviews) and record.can_refuse and not acted:
        return "not-exercised", f"{ran}, but none reached the branch in which it refuses"
    if (
        not done
        and role.reaches_model
        and record.source.has("additionalContext")
        and not any(trial.effect.user_text for trial in trials)
    ):
        return "not-exercised", f"{ran}, but none reached the branch in which it adds context"
    is_mute = record.is_idle and not any(trial.stdout or trial.stderr for trial in trials)
    if (role.guards or role.reviews) and record.source.has(_DECIDES) and is_mute:
        return "not-exercised", f"{ran}, but none reached the branch in which it approves or rewrites"
    if role.reaches_model and is_mute and not record.can_write and record.source.has(_PRINTS):
        return "not-exercised", f"{ran}, but none reached the branch in which it prints"
    return "working", f"{ran}; {done or 'no error, and nothing for the model'}"


def _typical_ms(trials: Sequence[Trial]) -> float:
    return statistics.median(trial.firing.duration_ms or 0 for trial in trials)


def _finding(record: Record, name: str, verdict: Verdict) -> Finding:
    trial, command = verdict.trial, record.source.scripts[0]
    stays_declared = verdict.code in ("hook-never-started", NOT_EXERCISED)
    place = (
        None
        if stays_declared
        else verdict.place or _place_of_crash(record, trial) or record.source.locate(*verdict.spots)
    )
    file, line = place or (command.file, command.first_line)
    given = "its own patterns, joined" if trial.origin == "combined" else record.probing.describe(trial.event)
    ending = "was stopped" if trial.firing.exit_code is None else f"exited with {trial.firing.exit_code}"
    said = [
        f"{stream} {quote(text, 160)}" for stream, text in (("stdout", trial.stdout), ("stderr", trial.stderr)) if text
    ]
    evidence = f"on {given} it {ending}, with {' and '.join(said) or 'no output'}"
    return Finding(
        code=verdict.code,
        severity=verdict.severity,
        message=verdict.message,
        file=file,
        line=line,
        evidence="; ".join(filter(None, (evidence, verdict.remark))),
        fix=verdict.fix,
        component=name,
    )


def _place_of_crash(record: Record, trial: Trial) -> tuple[str, int] | None:
    """The innermost of the hook's own lines that a diagnostic names."""
    files = {os.path.basename(script.file): script.file for script in reversed(record.source.scripts[1:])}
    named = re.findall(r'([\w.-]{1,100})(?:", line |: line |: |:| line )(\d{1,6})\b', trial.stderr[:20_000])
    places = [(files[name], int(line)) for name, line in named if name in files and int(line)]
    return places[-1 if "Traceback" in trial.stderr else 0] if places and trial.effect.crash else None


def _battery(record: Record) -> Iterator[tuple[str, str, str, str]]:
    if not record.battery:
        return
    refused = {
        command: record.battery[command].refused if command in record.battery else False
        for command in commands_of(DESTRUCTIVE)
    }
    kinds = [kind for kind, spellings in DESTRUCTIVE.items() if any(refused[command] for command in spellings)]
    fix = "a pattern cannot catch every spelling; back it with permission rules or a sandbox"
    if not kinds:
        message = (
            f"it guards other things: it stops none of {count(len(record.battery), 'plainly destructive command')}"
        )
        yield "guard-battery", message, "", "none, unless it is meant to stop those"
        return
    score = GuardScore.of(refused, kinds)
    others = [kind for kind in DESTRUCTIVE if kind not in kinds]
    rest = f"; it stops no command of these kinds: {', '.join(others)}" if others else ""
    yield (
        "guard-battery",
        f"among spellings of the kinds that it guards ({', '.join(kinds)}), {score}{rest}",
        score.examples(),
        fix,
    )


def _footprint(record: Record) -> Iterator[tuple[str, str, str, str]]:
    trials, ordinary = record.trials, record.ordinary
    if hosts := sorted({host for trial in trials for host in trial.hosts}):
        yield "hook-hosts", f"it tries to reach {shorten(', '.join(hosts))}", "the sandbox refused", "tell users of it"
    if files := sorted(
        {
            re.sub(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", "SESSION", path)
            for trial in ordinary
            for path in trial.written
        }
    ):
        yield "hook-files", f"it writes into the project: {shorten(', '.join(files))}", "", "tell users what to ignore"
    if ordinary and (took := _typical_ms(ordinary)) >= _SLOW_MS and not record.bench.hook.is_async:
        yield "hook-time", f"it holds up each {record.bench.hook.event} for {took / 1000:.1f} s", "", "make it faster"
    if size := max((len(trial.effect.model_text) for trial in ordinary if not trial.effect.stops), default=0):
        message = f"it adds {count(size, 'character')} of context on an ordinary {record.bench.hook.event}"
        yield "hook-context", message, "", "keep it short: it stays in every later request"
