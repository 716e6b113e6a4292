"""A one-page summary in Markdown. Text from cases, hooks and models appears only as code, where it cannot act."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence

from dryrig.core.text import printable, shorten
from dryrig.reports import phrases, side_by_side
from dryrig.reports.eval_tables import tables
from dryrig.runs.results import CaseResult, RunResult

_MOST_FAILURES = 50
_MOST_CLASSES, _MOST_STRAYS = 40, 8
_LONGEST_BAR = 40
_DIMENSIONS = ("route", "yield", "tone", "memory", "latency", "stability", "schema")


def markdown_report(run: RunResult) -> str:
    lines = [
        f"# dryrig: {phrases.tally(run)}",
        "",
        f"Started {run.started_at}, and {'was interrupted after' if run.interrupted else 'took'} "
        f"{phrases.duration(run.duration_ms)}.",
        "",
        f"| {' | '.join(run.counts)} |",
        f"|{'--:|' * len(run.counts)}",
        f"| {' | '.join(map(str, run.counts.values()))} |",
        "",
        f"- Latency: {phrases.ranks(run.latency_ms)}",
        *([f"- Time to first content: {phrases.ranks(run.first_content_ms)}"] if phrases.has_fixtures(run) else []),
        f"- Cost: {phrases.cost(run)}",
        *(f"- Note: {code(note)}" for note in phrases.run_notes(run)),
    ]
    if phrases.has_fixtures(run):
        lines += [*_dimensions(run), *_histogram(run), *_confusion(run)]
    for case in [case for case in run.cases if case.rates][:_MOST_FAILURES]:
        lines += _measures(case)
    lines += side_by_side.markdown_lines(run)
    unmet = sorted((case for case in run.cases if case.outcome != "pass"), key=lambda case: case.outcome == "skipped")
    if unmet:
        lines += ["", "## Cases that did not pass"]
    for case in unmet[:_MOST_FAILURES]:
        lines += [
            "",
            f"### {case.outcome}: {code(case.id)}",
            "",
            code(case.place),
            "",
            block(phrases.explanation(case)),
        ]
    if len(unmet) > _MOST_FAILURES:
        lines += ["", f"The other {len(unmet) - _MOST_FAILURES} are in the JSON report."]
    return "\n".join(lines) + "\n"


def _measures(case: CaseResult) -> list[str]:
    lines = ["", f"## {case.outcome}: {code(case.id)}" + (f", with {code(case.model)}" if case.model else "")]
    for head, rows in tables(case):
        labelled = [[_cell(label), *figures] for label, *figures in rows]
        lines += _table("", [_cell(name) if name else "" for name in head], labelled)[2:]
    return lines


def _dimensions(run: RunResult) -> list[str]:
    table = run.dimensions
    columns = ["pass", "fail", *sorted({outcome for row in table.values() for outcome in row} - {"pass", "fail"})]
    rows = [[name, *(table[name].get(outcome, 0) for outcome in columns)] for name in _DIMENSIONS if name in table]
    return _table("Cases by dimension", ["dimension", *columns], rows)


def _histogram(run: RunResult) -> list[str]:
    most = max((bucket.trials for bucket in run.latency_histogram), default=0)
    bars = [
        f"{phrases.duration(bucket.from_ms):>8} to {phrases.duration(bucket.to_ms):>8} {bucket.trials:>6} "
        + "#" * math.ceil(bucket.trials / most * _LONGEST_BAR)
        for bucket in run.latency_histogram
    ]
    return ["", "## Latency histogram", "", block("\n".join(map(str.rstrip, bars)))] if bars else []


def _confusion(run: RunResult) -> list[str]:
    """Columns are numbered like the rows, since 14 names side by side fit no page."""
    expected = list(run.confusion)[:_MOST_CLASSES]
    totals: Counter[str] = Counter()
    for name in expected:
        totals.update(run.confusion[name])
    strays = [name for name, _ in totals.most_common() if name not in expected]
    names = [*expected, *strays[:_MOST_STRAYS]]
    rows = []
    for number, name in enumerate(expected, start=1):
        row = run.confusion[name]
        other = [sum(row.get(stray, 0) for stray in strays[_MOST_STRAYS:]) or ""] if strays[_MOST_STRAYS:] else []
        rows.append([f"{number}. {_cell(name)}", *(row.get(got, "") for got in names), *other])
    head = [
        "expected, by trial \\ observed",
        *map(str, range(1, len(expected) + 1)),
        *map(_cell, names[len(expected) :]),
    ]
    lines = _table("Class confusion matrix", [*head, *(["other"] if strays[_MOST_STRAYS:] else [])], rows)
    if more := len(run.confusion) - len(expected):
        lines += ["", f"The other {more} classes are in the JSON report."]
    return lines


def _table(title: str, head: list[str], rows: Sequence[Sequence[object]]) -> list[str]:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (head, *rows)]
    return ["", f"## {title}", "", lines[0], f"|---|{'--:|' * (len(head) - 1)}", *lines[1:]] if rows else []


def _cell(text: str) -> str:
    """A bar ends a cell even inside code, and renderers disagree on how to escape it."""
    return code(shorten(text, 60).replace("|", "\u00a6") or "(blank)")


def code(text: str) -> str:
    line = " ".join(printable(text).split())
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line else f"{fence}{line}{fence}"


def block(text: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}text\n{printable(text)}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
