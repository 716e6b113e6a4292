"""The sentences that every report shares."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Sequence

from dryrig.core.outcomes import CheckResult, Outcome
from dryrig.core.text import count, printable, shorten
from dryrig.runs.results import CaseResult, Percentiles, RunResult

PAST_TENSE: dict[Outcome, str] = {
    "pass": "passed",
    "fail": "failed",
    "error": "errored",
    "skipped": "skipped",
    "inconclusive": "inconclusive",
}
_COST_SOURCES = {
    "reported": "reported by the endpoint",
    "priced": "at the configured price",
    "estimated": "estimated by the CLI",
}
_MOST_NOTES = 8


def tally(run: RunResult) -> str:
    return ", ".join(f"{number} {PAST_TENSE[outcome]}" for outcome, number in run.counts.items() if number)


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "not measured"
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"


def notes(case: CaseResult) -> list[str]:
    """What is worth knowing even of a case that passed."""
    causes = {check.cause for check in case.unmet}
    found = [
        f"{check.name}: {check.note}"
        for check in case.checks
        if check.outcome == "pass" and check.note and check.note not in causes and not _is_about_sampling(check)
    ]
    found += case.notes
    more = [f"and {len(found) - _MOST_NOTES} more, in the run's results.json"] if len(found) > _MOST_NOTES else []
    return [f"note:     {note}" for note in (*found[:_MOST_NOTES], *more)]


def run_notes(run: RunResult) -> list[str]:
    """Notes on too few trials hold for most cases alike, so each is given once."""
    checks = [check for case in run.cases for check in case.checks if check.note]
    shared = Counter(f"{check.dimension}: {check.note}" for check in checks if _is_about_sampling(check))
    found = [f"{note} ({count(number, 'case')})" for note, number in shared.most_common(_MOST_NOTES)]
    if unreviewed := [case.id for case in run.cases if "unreviewed" in case.tags]:
        found.append(_some(unreviewed, "tagged unreviewed, with asserts that nobody has checked"))
    if run.left_out:
        why = "left out, for `dryrig run` to run" if run.command == "eval" else "left for `dryrig eval` to decide"
        found.append(_some(run.left_out, why))
    return [*found, *run.notes]


def _some(ids: Sequence[str], what: str) -> str:
    return f"{count(len(ids), 'case')} {what}: {shorten(', '.join(ids), 120)}"


def _is_about_sampling(check: CheckResult) -> bool:
    return check.dimension in ("latency", "stability") and check.outcome == "pass" and bool(check.note)


def has_fixtures(run: RunResult) -> bool:
    return any(case.kind == "pipeline" for case in run.cases)


def ranks(figures: Percentiles) -> str:
    if all(value is None for value in figures.values()):
        return "not measured"
    return ", ".join(f"{rank} {duration(value)}" for rank, value in figures.items())


def cost(run: RunResult) -> str:
    if run.cost_usd is not None:
        sources = "; ".join(_COST_SOURCES.get(source, source) for source in run.cost_sources)
        return f"{run.cost_usd:.4f} USD" + (f" ({sources})" if sources else "")
    return f"unknown; at least {run.known_cost_usd:.4f} USD" if run.known_cost_usd else "unknown"


def spread(case: CaseResult) -> str:
    return ", ".join(f"{name} x{number}" for name, number in case.classes.items())


def explanation(case: CaseResult, *, rerun: str | None = None) -> str:
    """What was expected and observed for each check that did not pass, and how to run the case again."""
    lines = []
    for check in case.unmet:
        dimension = f" ({check.dimension})" if check.dimension not in ("", check.name) else ""
        lines += [f"{check.outcome.upper()} {check.name}{dimension}", textwrap.indent(check.message, "  ")]
    lines += notes(case)
    if rerun != "":
        lines.append(f"rerun:    {rerun or case.rerun}")
    return printable("\n".join(lines))
