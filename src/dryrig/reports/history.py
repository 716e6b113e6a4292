"""The history of runs, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import click

from dryrig.checks.causes import names
from dryrig.core.text import count, printable, shorten
from dryrig.reports.phrases import duration
from dryrig.reports.terminal import COLOURS, wrapped
from dryrig.runs.changes import Flaky
from dryrig.runs.trends import Breakage, History

_MOST_LISTED = 20
_BARS = "\u2581\u2582\u2583\u2584\u2585\u2586\u2587\u2588"
_LONGEST_SERIES = 30


def history_terminal(history: History, width: int) -> Iterator[str]:
    if not history.runs:
        yield printable(f"No runs yet in {history.store}. `dryrig run` makes one.")
    else:
        yield from _runs(history)
        if earlier := len(history.runs[: -history.window]):
            yield f"and {count(earlier, 'earlier run')}; --last shows more"
        yield from _trends(history)
        flaky = [f"{shorten(case.id)}: {_wavering(case)}" for case in history.flaky]
        certain = {case.id for case in history.regressed}
        regressed = [_broken(case) for case in history.broken if case.id in certain]
        doubtful = [_broken(case) for case in history.broken if case.id not in certain]
        yield from _section("Regressed", "red", regressed, width)
        yield from _section("Passed before, and does not now", "red", doubtful, width)
        yield from _section("Flaky", "yellow", flaky, width)
        if not flaky and not history.broken:
            yield from ("", "No case is flaky, and none has regressed.")
    if others := history.other_targets:
        scope = f"Trends and cases are those of {history.target}. --target shows another: {names(others)}"
        yield from wrapped(printable(scope), width)
    for note in history.notes:
        yield from wrapped(printable(f"Note: {note}"), width)


def _runs(history: History) -> Iterator[str]:
    runs = history.runs[-history.window :]
    labels = [printable(shorten(run.id, 60)) for run in runs]
    longest = max(map(len, labels))
    yield click.style(f"{'run':<{longest}} {'pass':>6} {'fail':>5} {'other':>5} {'p95':>8} {'USD':>8}", bold=True)
    for name, run in zip(labels, runs, strict=True):
        passed, failed = run.counts["pass"], run.counts["fail"]
        p95 = "-" if run.latency_ms.get("p95") is None else duration(run.latency_ms["p95"])
        cost = "-" if run.cost_usd is None else f"{run.cost_usd:.4f}"
        kind = "merged" if run.merged else "shard {}/{}".format(*run.shard) if run.shard else ""
        figures = f"{passed:>6} {failed:>5} {sum(run.counts.values()) - passed - failed:>5} {p95:>8} {cost:>8}"
        label = click.style(f"{name:<{longest}}", fg=COLOURS[run.outcome])
        yield f"{label} {figures} {kind if run.finished else 'unfinished'}".rstrip()
        if run.partial and not run.shard:
            yield click.style(f"  partial: {printable(shorten(run.partial, 68))}", dim=True)
        if not history.is_on_target(run):
            yield click.style(f"  against {printable(shorten(run.target, 68))}", dim=True)


def _trends(history: History) -> Iterator[str]:
    trends = history.trends
    if len(trends.runs) > 1:
        yield from ("", click.style(f"Trends over {count(len(trends.runs), 'run')}", bold=True))
        yield f"  passing  {_spark(trends.pass_rate)}  {trends.pass_rate[0]:.1%} -> {trends.pass_rate[-1]:.1%}"
        for name, series in (("p50", trends.p50_ms), ("p95", trends.p95_ms)):
            if known := [value for value in series if value is not None]:
                yield f"  {name:<7}  {_spark(series)}  {duration(known[0])} -> {duration(known[-1])}"
        if any(costs := [value for value in trends.cost_usd if value is not None]):
            yield f"  cost     {_spark(trends.cost_usd)}  {costs[0]:.4f} -> {costs[-1]:.4f} USD"


def _spark(series: Sequence[float | None]) -> str:
    """From zero, so that a small wobble looks small."""
    shown = series[-_LONGEST_SERIES:]
    top = max((value for value in shown if value), default=1.0)
    return "".join(" " if value is None else _BARS[int(max(value, 0) / top * (len(_BARS) - 1))] for value in shown)


def _broken(case: Breakage) -> str:
    state = "failing" if case.outcome == "fail" else "not passing"
    remarks = [count(case.runs, "run"), *(name for name in ("flaky", "edited") if getattr(case, name))]
    return f"{shorten(case.id)}: {state} since {case.since} ({', '.join(remarks)}); {case.cause or case.outcome}"


def _wavering(case: Flaky) -> str:
    parts = [f"changed {count(case.flips, 'time')} in {count(case.runs, 'run')}"] if case.flips else []
    parts += [f"its trials disagreed in {count(case.mixed_runs, 'run')}"] if case.mixed_runs else []
    if len(set(case.outcomes)) > 1:
        parts.append(" ".join(case.outcomes[-8:]))
    if len(classes := dict.fromkeys(case.classes)) > 1:
        parts.append(f"classes {shorten(', '.join(classes), 120)}")
    return "; ".join(parts)


def _section(title: str, colour: str, rows: Sequence[str], width: int) -> Iterator[str]:
    if rows:
        yield from ("", click.style(f"{title} ({len(rows):,})", fg=colour, bold=True))
    for row in rows[:_MOST_LISTED]:
        yield from wrapped(f"  {printable(row)}", width)
    if len(rows) > _MOST_LISTED:
        yield f"  and {len(rows) - _MOST_LISTED:,} more; --json lists them all"
