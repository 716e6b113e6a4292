"""The Markdown report of a run, and Markdown escaping.

Text from cases, hooks and models is only ever written as code, where it cannot mention anyone, link or add HTML.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from dryrig.core.text import printable, shorten
from dryrig.reports import phrases
from dryrig.reports.tables import Table, measurements, side_by_side
from dryrig.runs.results import RunResult

MAX_CASES = 50

_MAX_EXPECTED_CLASSES = 40
_MAX_UNEXPECTED_CLASSES = 8
_MAX_BAR_LENGTH = 40
_CODE_WIDTH = 100
_DIMENSIONS = ("route", "yield", "tone", "memory", "latency", "stability", "schema")


def code(text: str) -> str:
    """Return `text` as an inline code span, on one line."""
    line = " ".join(printable(text).split())
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line else f"{fence}{line}{fence}"


def block(text: str, language: str = "text") -> str:
    """Return `text` as a fenced code block."""
    fence = _fence(text, 3)
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def markdown_report(run: RunResult, partial: str = "") -> str:
    """Return the report. `partial` holds the options that limited the run to a part of the suite."""
    return "\n\n".join([f"# dryrig: {phrases.tally(run)}", *paragraphs(run, partial)]) + "\n"


def paragraphs(run: RunResult, partial: str = "") -> Iterator[str]:
    """Yield the paragraphs of the report that follow its heading."""
    ending = "was interrupted after" if run.interrupted else "took"
    yield f"Started {run.started_at}, and {ending} {phrases.duration(run.duration_ms)}."
    yield _table([list(run.counts), list(run.counts.values())], first_rule="--:")
    facts = [f"- Latency: {phrases.ranks(run.latency_ms)}"]
    if phrases.has_fixtures(run):
        facts.append(f"- Time to first content: {phrases.ranks(run.first_content_ms)}")
    facts.append(f"- Cost: {phrases.cost(run)}")
    yield "\n".join([*facts, *(f"- Note: {code(note)}" for note in phrases.run_notes(run, partial))])

    if phrases.has_fixtures(run):
        yield from _fixture_sections(run)
    for case in [case for case in run.cases if case.rates][:MAX_CASES]:
        yield f"## {case.outcome}: {code(case.id)}" + (f", with {code(case.model)}" if case.model else "")
        yield from (_table(_escaped(table)) for table in measurements(case))
    if clis := side_by_side(run, "case", check_prefix="↳ "):
        yield from ("## Side by side", _table(_escaped(clis), rule="---"))
    if run.coverage:
        from dryrig.reports.coverage import coverage_lines

        yield from ("## Coverage", block("\n".join(coverage_lines(run.coverage, _CODE_WIDTH, is_styled=False))))
    if unmet := phrases.unmet_cases(run):
        yield "## Cases that did not pass"
    for case in unmet[:MAX_CASES]:
        yield from (f"### {case.outcome}: {code(case.id)}", code(case.place), block(phrases.explanation(case)))
    if len(unmet) > MAX_CASES:
        yield f"The other {len(unmet) - MAX_CASES} are in the JSON report."


def _fixture_sections(run: RunResult) -> Iterator[str]:
    if counts := {name: run.dimensions[name] for name in _DIMENSIONS if name in run.dimensions}:
        columns = ["pass", "fail", *sorted({outcome for row in counts.values() for outcome in row} - {"pass", "fail"})]
        rows = [[name, *(row.get(outcome, 0) for outcome in columns)] for name, row in counts.items()]
        yield from ("## Cases by dimension", _table([["dimension", *columns], *rows]))
    if run.latency_histogram:
        most = max(bucket.trials for bucket in run.latency_histogram)
        bars = [
            f"{phrases.duration(bucket.from_ms):>8} to {phrases.duration(bucket.to_ms):>8} {bucket.trials:>6} "
            + "#" * math.ceil(bucket.trials / most * _MAX_BAR_LENGTH)
            for bucket in run.latency_histogram
        ]
        yield from ("## Latency histogram", block("\n".join(map(str.rstrip, bars))))
    if expected := list(run.confusion)[:_MAX_EXPECTED_CLASSES]:
        yield from ("## Class confusion matrix", _table(_confusion_matrix(run, expected)))
    if more := len(run.confusion) - len(expected):
        yield f"The other {more} classes are in the JSON report."


def _confusion_matrix(run: RunResult, expected: Sequence[str]) -> Table:
    """Return the matrix. Columns have the numbers of their rows, because the names would be too wide."""
    totals = sum((Counter(run.confusion[name]) for name in expected), Counter[str]())
    unexpected = [name for name, _ in totals.most_common() if name not in expected]
    named, rare = unexpected[:_MAX_UNEXPECTED_CLASSES], unexpected[_MAX_UNEXPECTED_CLASSES:]
    table: Table = [["expected, by trial \\ observed", *range(1, len(expected) + 1), *map(_cell, named), "other"]]
    for number, name in enumerate(expected, start=1):
        counts = run.confusion[name]
        cells = [counts.get(observed, "") for observed in (*expected, *named)]
        table.append([f"{number}. {_cell(name)}", *cells, sum(counts.get(observed, 0) for observed in rare) or ""])
    return table if rare else [row[:-1] for row in table]


def _table(table: Table, first_rule: str = "---", rule: str = "--:") -> str:
    """Lay out a table. Cells are written as they are, so escape any text that is not dryrig's."""
    head, *rows = (f"| {' | '.join(map(str, row))} |" for row in table)
    return "\n".join([head, f"|{first_rule}|" + f"{rule}|" * (len(table[0]) - 1), *rows])


def _escaped(table: Table) -> Table:
    """Escape the header and the labels."""
    head, *rows = table
    return [[name and _cell(str(name)) for name in head], *([_cell(label), *values] for label, *values in rows)]


def _cell(text: str) -> str:
    # A pipe ends a cell even inside code, and renderers disagree on how to escape it.
    return code(shorten(text, 80).replace("|", "\u00a6") or "(blank)")


def _fence(text: str, min_length: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(min_length, longest + 1)
