"""Coverage as lines for a terminal, and as LCOV."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import click

from dryrig.core.text import count, printable, shorten
from dryrig.runs.results import Coverage, CoveredComponent, CoveredFile

_MAX_ROWS = 30


def coverage_lines(coverage: Coverage, width: int, *, is_styled: bool = True) -> Iterator[str]:
    """Yield what is not covered, and then the totals."""
    missed = [one for one in coverage.components if not one.covered]
    groups = [
        [(one.kind, f"{shorten(one.name, 80)}  {place_of(one)}") for one in missed],
        [
            ("lines", f"{file.path}: {shorten(missed_ranges(file), max(width // 2, 60))}")
            for file in coverage.files
            if file.missed
        ],
        [("not measured", f"{file.path}: {file.reason}") for file in coverage.not_measured],
    ]
    column = max((len(label) for rows in groups for label, _ in rows[:_MAX_ROWS]), default=0)
    if column:
        yield "Not covered:"
    for rows in groups:
        yield from (f"  {label:<{column}}  {_one_line(text)}" for label, text in rows[:_MAX_ROWS])
        if len(rows) > _MAX_ROWS:
            yield f"  and {len(rows) - _MAX_ROWS:,} more, which the JSON and HTML reports list"
    yield from (_one_line(f"Note: {note}") for note in coverage.notes)
    yield click.style(totals(coverage), bold=True) if is_styled else totals(coverage)
    if verdict := threshold_verdict(coverage):
        yield click.style(verdict, fg="green" if coverage.outcome == "pass" else "red") if is_styled else verdict


def totals(coverage: Coverage) -> str:
    if coverage.percent is None:
        return "Coverage: nothing was measured, since no case runs a plugin, a project or a script"
    components = sum(one.covered for one in coverage.components)
    lines = coverage.total - len(coverage.components)
    shares = f"{components:,} of {count(len(coverage.components), 'component')}"
    return (
        f"Coverage: {coverage.percent:g}% ({shares}, {coverage.covered - components:,} of {count(lines, 'hook line')})"
    )


def threshold_verdict(coverage: Coverage) -> str:
    """Return whether the threshold is met, as a sentence, or "" if there is none."""
    if coverage.fail_under is None:
        return ""
    verdict = "is met" if coverage.outcome == "pass" else "is not met"
    return f"The threshold of {coverage.fail_under:g}% {verdict}{'' if coverage.covered else ': nothing was reached'}."


def place_of(component: CoveredComponent) -> str:
    return f"{component.file}:{component.line}" if component.line else component.file


def missed_ranges(file: CoveredFile) -> str:
    """Return the missed lines, such as `4, 9-12`. A range runs over blank lines, but over no statement that ran."""
    runs = (
        list(run) for is_missed, run in itertools.groupby(file.statements, set(file.missed).__contains__) if is_missed
    )
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def lcov_report(coverage: Coverage) -> bytes:
    """Return the measured files as an LCOV tracefile. A line's count is 1 if any case reached it."""
    records = []
    for file in coverage.files:
        missed = set(file.missed)
        records += ["TN:", f"SF:{_one_line(file.path)}"]
        records += [f"DA:{line},{int(line not in missed)}" for line in file.statements]
        records += [f"LF:{len(file.statements)}", f"LH:{len(file.statements) - len(missed)}", "end_of_record"]
    return "".join(f"{record}\n" for record in records).encode()


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")
