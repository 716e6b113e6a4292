"""The Markdown report of a run, in full or cut to a size limit.

Text from cases, hooks and models appears only as code, where it cannot mention anyone, link or add HTML.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dryrig.core.text import shorten
from dryrig.reports import phrases, side_by_side
from dryrig.reports.eval_tables import tables
from dryrig.reports.markup import block, cell, code
from dryrig.reports.tables import Table
from dryrig.runs.results import CaseResult, RunResult

_MAX_CASES = 50
_MAX_EXPANDED_CASES = 3
_MAX_EXPLANATION_LENGTH = 3000
_MAX_EXPECTED_CLASSES = 40
_MAX_UNEXPECTED_CLASSES = 8
_MAX_BAR_LENGTH = 40
_BYTES_FOR_THE_FOOTER = 1000
_DIMENSIONS = ("route", "yield", "tone", "memory", "latency", "stability", "schema")


def markdown_report(run: RunResult) -> str:
    """Return the full report of a run."""
    return _join([f"# dryrig: {phrases.tally(run)}", *_details(run)])


@dataclass(frozen=True, kw_only=True)
class LimitedReport:
    """A report for a destination with a size limit, such as a pull-request comment.

    Attributes:
        run: The run.
        title: The text of the heading.
        lead: The paragraphs that follow the heading.
        changes: Versions of the section on changes, longest first. The first one that fits is used.
        unmet: The cases that did not pass, most important first.
        footer: The last paragraph.
    """

    run: RunResult
    title: str
    lead: Sequence[str]
    changes: Sequence[str]
    unmet: Sequence[CaseResult]
    footer: str

    def full(self, max_bytes: int) -> str:
        """Return the full report if it fits, or else the brief one."""
        text = _join([f"# {self.title}", *self.lead, self._changes_within(max_bytes), *_details(self.run), self.footer])
        return text if _size(text) <= max_bytes else self.brief(max_bytes)

    def brief(self, max_bytes: int) -> str:
        """Return the totals, changes and failures. Whole paragraphs are dropped to fit, so no code block is cut."""
        paragraphs = [f"## {self.title}", totals_line(self.run), *self.lead]
        room = max_bytes - _BYTES_FOR_THE_FOOTER - _size(_join(paragraphs))

        def add(paragraph: str) -> bool:
            nonlocal room
            if fits := _size(paragraph) + 2 <= room:
                paragraphs.append(paragraph)
                room -= _size(paragraph) + 2
            return fits

        add(self._changes_within(room // 2))
        shown = 0
        if self.unmet and add("### Cases that did not pass"):
            for case in self.unmet[:_MAX_CASES]:
                if not add(_brief_failure(case, expanded=shown < _MAX_EXPANDED_CASES)):
                    break
                shown += 1
        if shown < len(self.unmet):
            paragraphs.append(f"{len(self.unmet) - shown:,} more did not pass. The run's folder has them all.")
        for note in phrases.run_notes(self.run):
            add(f"Note: {code(shorten(note, 400))}")
        return _join([*paragraphs, self.footer])

    def _changes_within(self, max_bytes: int) -> str:
        return next((text for text in self.changes if _size(text) <= max_bytes), "")


def totals_line(run: RunResult) -> str:
    """Return the run's duration, latency and cost as one line of plain text."""
    took, latency = phrases.duration(run.duration_ms), phrases.ranks(run.latency_ms)
    return f"Took {took}. Latency: {latency}. Cost: {phrases.cost(run)}."


def _details(run: RunResult) -> list[str]:
    """Return the paragraphs of the full report, after its heading."""
    ending = "was interrupted after" if run.interrupted else "took"
    counts = [f"| {' | '.join(run.counts)} |", "|" + "--:|" * len(run.counts)]
    counts.append(f"| {' | '.join(map(str, run.counts.values()))} |")
    facts = [f"- Latency: {phrases.ranks(run.latency_ms)}"]
    if phrases.has_fixtures(run):
        facts.append(f"- Time to first content: {phrases.ranks(run.first_content_ms)}")
    facts.append(f"- Cost: {phrases.cost(run)}")
    facts += [f"- Note: {code(note)}" for note in phrases.run_notes(run)]
    started = f"Started {run.started_at}, and {ending} {phrases.duration(run.duration_ms)}."
    paragraphs = [started, "\n".join(counts), "\n".join(facts)]

    if phrases.has_fixtures(run):
        paragraphs += [*_dimensions(run), *_histogram(run), *_confusion_matrix(run)]
    for case in [case for case in run.cases if case.rates][:_MAX_CASES]:
        model = f", with {code(case.model)}" if case.model else ""
        paragraphs.append(f"## {case.outcome}: {code(case.id)}{model}")
        paragraphs += ["\n".join(table.escaped().markdown_lines()) for table in tables(case)]
    paragraphs.append("\n".join(side_by_side.markdown_lines(run)).strip())

    unmet = sorted((case for case in run.cases if case.outcome != "pass"), key=lambda case: case.outcome == "skipped")
    if unmet:
        paragraphs.append("## Cases that did not pass")
    for case in unmet[:_MAX_CASES]:
        paragraphs += [f"### {case.outcome}: {code(case.id)}", code(case.place), block(phrases.explanation(case))]
    if len(unmet) > _MAX_CASES:
        paragraphs.append(f"The other {len(unmet) - _MAX_CASES} are in the JSON report.")
    return paragraphs


def _brief_failure(case: CaseResult, *, expanded: bool) -> str:
    text = phrases.explanation(case)
    if len(text) > _MAX_EXPLANATION_LENGTH:
        text = f"{text[: _MAX_EXPLANATION_LENGTH - 500]}\n...\n{text[-500:]}"
    title = f"**{case.outcome}** {code(shorten(case.id))} at {code(shorten(case.place))}"
    why = block(text) if expanded else f"<details><summary>Why</summary>\n\n{block(text)}\n\n</details>"
    return f"{title}\n\n{why}"


def _dimensions(run: RunResult) -> list[str]:
    counts = run.dimensions
    columns = ["pass", "fail", *sorted({outcome for row in counts.values() for outcome in row} - {"pass", "fail"})]
    rows = [[name, *(counts[name].get(outcome, 0) for outcome in columns)] for name in _DIMENSIONS if name in counts]
    return _table_section("Cases by dimension", Table(["dimension", *columns], rows))


def _histogram(run: RunResult) -> list[str]:
    most = max((bucket.trials for bucket in run.latency_histogram), default=0)
    bars = [
        f"{phrases.duration(bucket.from_ms):>8} to {phrases.duration(bucket.to_ms):>8} {bucket.trials:>6} "
        + "#" * math.ceil(bucket.trials / most * _MAX_BAR_LENGTH)
        for bucket in run.latency_histogram
    ]
    return ["## Latency histogram", block("\n".join(map(str.rstrip, bars)))] if bars else []


def _confusion_matrix(run: RunResult) -> list[str]:
    """Return the confusion matrix. Columns have the numbers of their rows, because the names would be too wide."""
    expected = list(run.confusion)[:_MAX_EXPECTED_CLASSES]
    totals: Counter[str] = Counter()
    for name in expected:
        totals.update(run.confusion[name])
    unexpected = [name for name, _ in totals.most_common() if name not in expected]
    named, lumped = unexpected[:_MAX_UNEXPECTED_CLASSES], unexpected[_MAX_UNEXPECTED_CLASSES:]

    head = ["expected, by trial \\ observed", *map(str, range(1, len(expected) + 1)), *map(cell, named)]
    if lumped:
        head.append("other")
    rows = []
    for number, name in enumerate(expected, start=1):
        counts = run.confusion[name]
        row = [f"{number}. {cell(name)}", *(counts.get(observed, "") for observed in (*expected, *named))]
        if lumped:
            row.append(sum(counts.get(observed, 0) for observed in lumped) or "")
        rows.append(row)
    paragraphs = _table_section("Class confusion matrix", Table(head, rows))
    if more := len(run.confusion) - len(expected):
        paragraphs.append(f"The other {more} classes are in the JSON report.")
    return paragraphs


def _table_section(title: str, table: Table) -> list[str]:
    return [f"## {title}", "\n".join(table.markdown_lines())] if table.rows else []


def _join(paragraphs: Sequence[str]) -> str:
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _size(text: str) -> int:
    return len(text.encode())
