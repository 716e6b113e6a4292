"""One whole trial in the terminal, as `dryrig show` prints it."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import click

from dryrig.core.outcomes import CheckResult
from dryrig.core.text import printable
from dryrig.core.trace import Trace
from dryrig.reports import phrases
from dryrig.reports.steps import steps_of, title_of
from dryrig.reports.terminal import outcome_label, single_line
from dryrig.reports.timeline import step_line
from dryrig.runs.results import CaseResult, TrialResult

MAX_VALUE_LENGTH = 20_000

_INDENT = " " * 13


def trial_report(case: CaseResult, trial: TrialResult, trace: Trace | None, *, full: bool) -> Iterator[str]:
    """Yield a trial's heading, timeline, notes and checks. With `full`, no text is summarised or cut."""
    facts = [f"trial {trial.trial} of {case.trials}", case.place, trace.cli if trace else "", trial.model]
    facts.append(trial.arm and f"arm {trial.arm}")
    if trial.latency_ms is not None:
        facts.append(phrases.duration(trial.latency_ms))
    about = ", ".join(filter(None, facts))
    yield f"{outcome_label(trial.outcome)} {single_line(case.id)}  {click.style(single_line(about), dim=True)}"
    if trace:
        yield from _section("Timeline", list(_timeline(trace, full=full)))
    yield from _section("Notes", [textwrap.indent(printable(note), "  ") for note in _notes(trial, trace)])
    yield from _section("Checks", _check_lines(trial.checks))
    names = {check.name for check in trial.checks}
    yield from _section("Checks over all trials", _check_lines([row for row in case.checks if row.name not in names]))


def _section(title: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield from ("", click.style(title, bold=True), *lines)


def _timeline(trace: Trace, *, full: bool) -> Iterator[str]:
    for step in steps_of(trace, whole_requests=full):
        yield click.style(step_line(step, title_of(step)), bold=True)
        for label, value in step.details:
            yield from _detail_lines(label, value, full=full)
    if trace.target == "pipeline":
        yield from _detail_lines("whole text", trace.final_text, full=full)


def _detail_lines(label: str, value: Any, *, full: bool) -> Iterator[str]:
    """Yield a labelled value. Each of its lines is marked, so that none can pass for a line of dryrig's own."""
    if value is None or value in ("", (), [], {}):
        return
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) > MAX_VALUE_LENGTH and not full:
        half = MAX_VALUE_LENGTH // 2
        text = f"{text[:half]}\n[--full shows {len(text) - MAX_VALUE_LENGTH:,} more characters]\n{text[-half:]}"
    lines = printable(text).removesuffix("\n").split("\n")
    heading = _INDENT + click.style(f"{single_line(label)}:", fg="cyan")
    if len(lines) == 1:
        yield f"{heading} {lines[0]}"
    else:
        yield heading
        yield from (f"{_INDENT}| {line}".rstrip() for line in lines)


def _notes(trial: TrialResult, trace: Trace | None) -> list[str]:
    notes = list(trial.notes)
    if trace:
        notes += [*trace.notes, *trace.not_loaded, *trace.unplayed]
        notes += [f"not recorded: {name}, because {reason}" for name, reason in trace.unobserved.items()]
    return list(dict.fromkeys(notes))


def _check_lines(checks: Sequence[CheckResult]) -> list[str]:
    lines = []
    for check in checks:
        expected = f": {check.expected}" if check.outcome == "pass" and check.expected else ""
        lines.append(f"  {outcome_label(check.outcome)} {single_line(check.name + expected)}")
        lines += [f"    {line}" for line in printable(check.message).split("\n") if line]
    return lines
