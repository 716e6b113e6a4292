"""The terminal report of a run."""

from __future__ import annotations

import re
import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence

import click
from msgspec.structs import replace

from dryrig.cases.case import EXPERIMENT_KINDS
from dryrig.core.outcomes import Outcome
from dryrig.core.text import count, printable, shorten
from dryrig.files.documents import display_path
from dryrig.reports import phrases
from dryrig.reports.tables import measurements, side_by_side, text_lines
from dryrig.runs.results import CaseResult, RunResult

COLOURS: dict[Outcome, str] = {
    "pass": "green",
    "fail": "red",
    "error": "magenta",
    "skipped": "yellow",
    "inconclusive": "yellow",
}
# In a run with more cases than this, those that passed are only counted.
_MAX_LISTED = 60


def terminal_report(run: RunResult, width: int, timelines: Mapping[str, Sequence[str]] = {}) -> Iterator[str]:
    """Yield the report's lines: the cases that passed, the others with their `timelines` by id, and a summary."""
    passed = [case for case in run.cases if case.outcome == "pass" and (len(run.cases) <= _MAX_LISTED or case.rates)]
    unmet = [case for case in run.cases if case.outcome != "pass"]
    explained = [case for case in unmet if case.outcome != "skipped" or _has_measurements(case)]
    # All cases of a plugin carry the same notes about it, so each note is shown once: by a failure, if it can be.
    shown_notes: set[str] = set()
    notes_of = {}
    for case in (*explained, *passed):
        notes_of[case.id] = tuple(note for note in case.notes if note not in shown_notes)
        shown_notes.update(case.notes)
    for case in (*passed, *explained):
        if case.outcome != "pass":
            yield ""
        yield from case_lines(replace(case, notes=notes_of[case.id]), width)
        yield from (f"  {line}" for line in timelines.get(case.id, ()))
    if clis := side_by_side(run, "Side by side", check_prefix="  "):
        yield from ("", *text_lines(clis, width, align_left=True))
    yield ""
    checks = (check for case in unmet for check in case.checks if check.name == "run" or not case.rates)
    for reason in dict.fromkeys(check.observed for check in checks if check.outcome == "skipped"):
        yield printable(f"Skipped: {reason}")
    if run.coverage:
        from dryrig.reports.coverage import coverage_lines

        yield from (*coverage_lines(run.coverage, width), "")

    yield from _summary_lines(run, width)


def _summary_lines(run: RunResult, width: int) -> Iterator[str]:
    for note in phrases.run_notes(run):
        yield from wrapped(single_line(f"Note: {note}"), width)
    if phrases.has_fixtures(run):
        yield f"Latency: {phrases.ranks(run.latency_ms)}. First content: {phrases.ranks(run.first_content_ms)}."
    if phrases.has_fixtures(run) or run.command == "eval":
        yield f"Cost: {phrases.cost(run)}."
    tally = click.style(phrases.tally(run), fg=COLOURS[run.outcome], bold=True)
    yield f"{tally} in {phrases.duration(run.duration_ms)}"
    folder = display_path(run.run_dir)
    if not any(case.is_unfinished for case in run.cases):
        yield printable(f"Saved in {folder}")
        return
    if run.is_at_cost_limit:
        yield "The limit counts what this run has already spent, so raise --max-cost in this command."
    yield printable(f"Carry on with: {shlex.join(['dryrig', run.command, '--resume', folder, *run.resume_arguments])}")


def case_lines(case: CaseResult, width: int, *, show_rerun: bool = True) -> Iterator[str]:
    """Yield the lines of one case. With `show_rerun`, one that did not pass also gets its place and rerun command."""
    show_rerun = show_rerun and case.outcome != "pass"
    details = []
    if case.kind in EXPERIMENT_KINDS:
        details.append(count(case.trials, "trial"))
    elif case.trials > 1:
        details.append(f"{case.passed_trials} of {case.trials} trials")
    if case.model:
        details.append(case.model)
    if case.trials > 1 and case.classes:
        details.append(shorten(", ".join(f"{name} x{number}" for name, number in case.classes.items()), 100))
    details.append(case.place if show_rerun else phrases.duration(case.duration_ms))
    label = outcome_label(case.outcome)
    yield f"{label} {single_line(case.id)}  {click.style(single_line(', '.join(details)), dim=True)}"

    if _has_measurements(case) and (case.kind in EXPERIMENT_KINDS or case.trials > 1):
        for table in measurements(case):
            yield from (f"  {line}" for line in text_lines(table, min(width, 120) - 2))
            yield ""
    body = printable("\n".join(phrases.notes(case))) if case.outcome == "pass" else phrases.explanation(case, rerun="")
    for line in body.splitlines():
        yield from wrapped(f"  {line}", width)
    if show_rerun:
        # A command is never wrapped, so that it can be copied.
        yield textwrap.indent(phrases.rerun_line(case.rerun), "  ")


def outcome_label(outcome: Outcome) -> str:
    """Return an outcome in capitals and in its colour."""
    return click.style(f"{outcome.upper():<5}", fg=COLOURS[outcome], bold=True)


def _has_measurements(case: CaseResult) -> bool:
    return any(rate.trials for rate in case.rates)


def wrapped(line: str, width: int) -> list[str]:
    """Wrap a line to `width`, with a hanging indent that clears its own indent and any leading `label:`."""
    if len(line) <= width:
        return [line]
    prefix = re.match(r" *(?:[a-z]+: +)?", line)
    indent = " " * (prefix.end() if prefix else 0)
    return textwrap.wrap(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def single_line(text: str) -> str:
    """Return `text` with control characters and line breaks escaped."""
    return printable(text).replace("\n", "\\n")
