"""The terminal report of `dryrig history`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence

import click

from dryrig.checks.evidence.causes import names
from dryrig.core.text import count, printable, shorten
from dryrig.reports.phrases import duration
from dryrig.reports.tables import Table, text_lines
from dryrig.reports.terminal import COLOURS, wrapped
from dryrig.runs.comparison.trends import BrokenCase, FlakyCase, History, RunEntry, Trends

_MAX_LISTED = 20
_MAX_SPARKLINE_LENGTH = 30
_SPARKLINE_BARS = "\u2581\u2582\u2583\u2584\u2585\u2586\u2587\u2588"


def history_terminal(history: History, width: int) -> Iterator[str]:
    """Yield the report's lines: the runs, their trends, and the regressed, broken and flaky cases."""
    if history.runs:
        yield from _run_lines(history)
        if len(history.trends.runs) > 1:
            yield from _trend_lines(history.trends)
        yield from _case_lines(history, width)
    else:
        yield printable(f"No runs yet in {history.store}. Start one with `dryrig run`.")
    if others := history.other_targets:
        scope = f"Trends and cases are for {history.target}. --target shows another: {names(others)}"
        yield from wrapped(printable(scope), width)
    for note in history.notes:
        yield from wrapped(printable(f"Note: {note}"), width)


def _run_lines(history: History) -> Iterator[str]:
    runs = history.runs[-history.window :]
    table: Table = [["run", "pass", "fail", "other", "p95", "USD"]]
    for run in runs:
        passed, failed, p95 = run.counts["pass"], run.counts["fail"], run.latency_ms.get("p95")
        figures = "-" if p95 is None else duration(p95), "-" if run.cost_usd is None else f"{run.cost_usd:.4f}"
        table.append([shorten(run.id, 60), passed, failed, sum(run.counts.values()) - passed - failed, *figures])
    head, *rows = text_lines(table, sys.maxsize)
    yield click.style(head, bold=True)
    for run, row in zip(runs, rows, strict=True):
        yield f"{click.style(row, fg=COLOURS[run.outcome])}  {_run_kind(run)}".rstrip()
        if run.partial and not run.shard:
            yield click.style(f"  partial: {printable(shorten(run.partial, 68))}", dim=True)
        if not history.is_on_target(run):
            yield click.style(f"  against {printable(shorten(run.target, 68))}", dim=True)
    if earlier := len(history.runs) - len(runs):
        yield f"and {count(earlier, 'earlier run')}; --last shows more"


def _run_kind(run: RunEntry) -> str:
    if not run.finished:
        return "unfinished"
    if run.merged:
        return "merged"
    return f"shard {run.shard[0]}/{run.shard[1]}" if run.shard else ""


def _trend_lines(trends: Trends) -> Iterator[str]:
    yield from ("", click.style(f"Trends over {count(len(trends.runs), 'run')}", bold=True))
    yield f"  passing  {_sparkline(trends.pass_rate)}  {trends.pass_rate[0]:.1%} -> {trends.pass_rate[-1]:.1%}"
    for name, series in (("p50", trends.p50_ms), ("p95", trends.p95_ms)):
        if latencies := [value for value in series if value is not None]:
            yield f"  {name:<7}  {_sparkline(series)}  {duration(latencies[0])} -> {duration(latencies[-1])}"
    costs = [value for value in trends.cost_usd if value is not None]
    if any(costs):
        yield f"  cost     {_sparkline(trends.cost_usd)}  {costs[0]:.4f} -> {costs[-1]:.4f} USD"


def _sparkline(series: Sequence[float | None]) -> str:
    """Draw the latest values. The scale starts at zero, so that a small change looks small."""
    values = series[-_MAX_SPARKLINE_LENGTH:]
    top = max(filter(None, values), default=1.0)
    steps = len(_SPARKLINE_BARS) - 1
    return "".join(" " if value is None else _SPARKLINE_BARS[int(max(value, 0) / top * steps)] for value in values)


def _case_lines(history: History, width: int) -> Iterator[str]:
    if not history.flaky and not history.broken:
        yield from ("", "No case is flaky, and none has regressed.")
    regressed_ids = {case.id for case in history.regressed}
    regressed = [_describe_broken(case) for case in history.broken if case.id in regressed_ids]
    broken = [_describe_broken(case) for case in history.broken if case.id not in regressed_ids]
    flaky = [_describe_flaky(case) for case in history.flaky]
    sections = (("Regressed", "red", regressed), ("No longer passing", "red", broken), ("Flaky", "yellow", flaky))
    for title, colour, rows in sections:
        if rows:
            yield from ("", click.style(f"{title} ({len(rows):,})", fg=colour, bold=True))
        for row in rows[:_MAX_LISTED]:
            yield from wrapped(f"  {printable(row)}", width)
        if len(rows) > _MAX_LISTED:
            yield f"  and {len(rows) - _MAX_LISTED:,} more; --json lists them all"


def _describe_broken(case: BrokenCase) -> str:
    state = "failing" if case.outcome == "fail" else "not passing"
    remarks = [count(case.runs, "run")]
    if case.flaky:
        remarks.append("flaky")
    if case.edited:
        remarks.append("edited")
    return f"{shorten(case.id)}: {state} since {case.since} ({', '.join(remarks)}); {case.cause or case.outcome}"


def _describe_flaky(case: FlakyCase) -> str:
    parts = []
    if case.flips:
        parts.append(f"changed {count(case.flips, 'time')} in {count(case.runs, 'run')}")
    if case.mixed_runs:
        parts.append(f"its trials disagreed in {count(case.mixed_runs, 'run')}")
    if len(set(case.outcomes)) > 1:
        parts.append(" ".join(case.outcomes[-8:]))
    if len(classes := dict.fromkeys(case.classes)) > 1:
        parts.append(f"classes {shorten(', '.join(classes), 120)}")
    return f"{shorten(case.id)}: {'; '.join(parts)}"
