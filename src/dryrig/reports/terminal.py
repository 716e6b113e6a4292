"""The report for a person at a terminal."""

from __future__ import annotations

import re
import shlex
import textwrap
from collections.abc import Iterator

import click
from msgspec.structs import replace

from dryrig.cases.case import MEASURING_KEYS
from dryrig.core.outcomes import Outcome
from dryrig.core.text import count, printable, shorten
from dryrig.files.documents import display_path
from dryrig.reports import phrases, side_by_side
from dryrig.reports.eval_tables import as_text, tables
from dryrig.runs.results import CaseResult, RunResult

COLOURS: dict[Outcome, str] = {
    "pass": "green",
    "fail": "red",
    "error": "magenta",
    "skipped": "yellow",
    "inconclusive": "yellow",
}
# Above this many cases, those that passed are counted and not listed.
_LISTED = 60


def terminal_report(run: RunResult, width: int) -> Iterator[str]:
    said: set[str] = set()

    def once(case: CaseResult) -> CaseResult:
        """Every case of one plugin has the same notes about it."""
        new = tuple(note for note in case.notes if note not in said)
        said.update(new)
        return replace(case, notes=new)

    for case in run.cases:
        if case.outcome == "pass" and (len(run.cases) <= _LISTED or case.rates):
            yield from case_lines(once(case), width)
    for case in run.cases:
        if case.outcome not in ("pass", "skipped") or (case.outcome == "skipped" and _has_figures(case)):
            yield ""
            yield from case_lines(once(case), width)
    yield from side_by_side.terminal_lines(run, width)
    # Skipped cases share a few reasons between them, so each reason is given once.
    unmet = (case for case in run.cases if case.outcome != "pass")
    rows = (check for case in unmet for check in case.checks if check.name == "run" or not case.rates)
    reasons = (check.observed for check in rows if check.outcome == "skipped")
    yield ""
    yield from (printable(f"Skipped: {reason}") for reason in dict.fromkeys(reasons))
    yield from (line for note in phrases.run_notes(run) for line in wrapped(_one_line(f"Note: {note}"), width))
    if phrases.has_fixtures(run):
        yield f"Latency: {phrases.ranks(run.latency_ms)}. First content: {phrases.ranks(run.first_content_ms)}."
    if phrases.has_fixtures(run) or run.command == "eval":
        yield f"Cost: {phrases.cost(run)}."
    yield (
        click.style(phrases.tally(run), fg=COLOURS[run.outcome], bold=True) + f" in {phrases.duration(run.duration_ms)}"
    )
    folder = display_path(run.run_dir)
    if not any(case.is_unfinished for case in run.cases):
        yield printable(f"Saved in {folder}")
        return
    if run.is_at_cost_limit:
        yield "The limit counts what this run has already spent, so raise --max-cost in this command."
    yield printable(f"Carry on with: {shlex.join(['dryrig', run.command, '--resume', folder, *run.resume_arguments])}")


def _has_figures(case: CaseResult) -> bool:
    return any(rate.trials for rate in case.rates)


def case_lines(case: CaseResult, width: int, *, rerun: str | None = None) -> Iterator[str]:
    label = click.style(f"{case.outcome.upper():<5}", fg=COLOURS[case.outcome], bold=True)
    details = [f"{case.passed_trials} of {case.trials} trials"] if case.trials > 1 else []
    if case.kind in MEASURING_KEYS:
        details = [count(case.trials, "trial")]
    details += [case.model] if case.model else []
    if case.trials > 1 and case.classes:
        details.append(shorten(phrases.spread(case), 100))
    details.append(phrases.duration(case.duration_ms) if case.outcome == "pass" or rerun == "" else case.place)
    yield f"{label} {_one_line(case.id)}  {click.style(_one_line(', '.join(details)), dim=True)}"
    for table in tables(case) if _has_figures(case) and (case.kind in MEASURING_KEYS or case.trials > 1) else ():
        yield from (f"  {line}" for line in as_text(table, min(width, 120) - 2))
        yield ""
    body = (
        printable("\n".join(phrases.notes(case))) if case.outcome == "pass" else phrases.explanation(case, rerun=rerun)
    )
    for line in body.splitlines():
        yield from wrapped(f"  {line}", width)


def wrapped(line: str, width: int) -> list[str]:
    """A labelled line, folded under its own text. A command is left whole, so that it can be copied."""
    if len(line) <= width or line.lstrip().startswith("rerun:"):
        return [line]
    start = re.match(r" *(?:[a-z]+: +)?", line)
    hanging = " " * (start.end() if start else 0)
    return textwrap.wrap(line, width, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")
