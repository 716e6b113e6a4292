"""The wording that all report formats share."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from dryrig.core.outcomes import Outcome
from dryrig.core.text import count, printable, shorten

if TYPE_CHECKING:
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
_MAX_NOTES = 8
# A check in these dimensions has a note if there were too few trials. That applies to many cases at once.
_SAMPLED = ("latency", "stability")


def tally(run: RunResult) -> str:
    """Return how many of the run's cases had each outcome, such as "3 passed, 1 failed"."""
    return outcome_counts(run.counts)


def outcome_counts(counts: Mapping[Outcome, int]) -> str:
    """Return the counts that are not zero, such as "3 passed, 1 failed"."""
    return ", ".join(f"{number} {PAST_TENSE[outcome]}" for outcome, number in counts.items() if number)


def duration(milliseconds: float | None) -> str:
    """Return a duration in milliseconds or seconds, whichever is easier to read."""
    if milliseconds is None:
        return "not measured"
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"


def ranks(latencies: Percentiles) -> str:
    """Return latency percentiles, such as "p50 20 ms, p95 1.2 s"."""
    if all(value is None for value in latencies.values()):
        return "not measured"
    return ", ".join(f"{name} {duration(value)}" for name, value in latencies.items())


def cost(run: RunResult) -> str:
    """Return the run's cost, followed by its detail if there is one."""
    amount, detail = cost_parts(run)
    if not detail:
        return amount
    return f"{amount}; {detail}" if run.cost_usd is None else f"{amount} ({detail})"


def cost_parts(run: RunResult) -> tuple[str, str]:
    """Return the run's cost and a detail: where the figure comes from, or the known part of an unknown cost."""
    if run.cost_usd is not None:
        return f"{run.cost_usd:.4f} USD", "; ".join(_COST_SOURCES.get(source, source) for source in run.cost_sources)
    return "unknown", f"at least {run.known_cost_usd:.4f} USD" if run.known_cost_usd else ""


def has_fixtures(run: RunResult) -> bool:
    """Return whether the run has pipeline cases, for which reports also show latency and cost."""
    return any(case.kind == "pipeline" for case in run.cases)


def explanation(case: CaseResult, *, rerun: str | None = None) -> str:
    """Return what was expected and observed for each check that did not pass, and how to rerun the case.

    `rerun` replaces the case's own command. An empty string leaves that line out.
    """
    lines = []
    for check in case.unmet:
        dimension = f" ({check.dimension})" if check.dimension not in ("", check.name) else ""
        lines += [f"{check.outcome.upper()} {check.name}{dimension}", textwrap.indent(check.message, "  ")]
    lines += notes(case)
    if rerun != "":
        lines.append(rerun_line(rerun or case.rerun))
    return printable("\n".join(lines))


def rerun_line(command: str) -> str:
    """Return the line that gives the command to rerun a case."""
    return printable(f"rerun:    {command}")


def notes(case: CaseResult) -> list[str]:
    """Return the lines of a case's notes, which are shown even if it passed."""
    causes = {check.cause for check in case.unmet}
    texts = [
        f"{check.name}: {check.note}"
        for check in case.checks
        if check.outcome == "pass" and check.note and check.note not in causes and check.dimension not in _SAMPLED
    ]
    texts += case.notes
    if len(texts) > _MAX_NOTES:
        texts[_MAX_NOTES:] = [f"and {len(texts) - _MAX_NOTES} more, in the run's results.json"]
    return [f"note:     {text}" for text in texts]


def run_notes(run: RunResult, partial: str = "") -> list[str]:
    """Return the notes on a whole run. `partial` holds the options that limited it to a part of the suite."""
    noted = [check for case in run.cases for check in case.checks if check.note and check.outcome == "pass"]
    sampling = Counter([f"{check.dimension}: {check.note}" for check in noted if check.dimension in _SAMPLED])
    texts = [f"This is a partial run, limited to {partial}"] if partial else []
    texts += [f"{note} ({count(number, 'case')})" for note, number in sampling.most_common(_MAX_NOTES)]
    unreviewed = [case.id for case in run.cases if "unreviewed" in case.tags]
    left_out = "left out, for `dryrig run` to run" if run.command == "eval" else "left for `dryrig eval` to decide"
    groups = {"tagged unreviewed, with asserts that nobody has checked": unreviewed, left_out: run.left_out}
    for state, ids in groups.items():
        if ids:
            texts.append(f"{count(len(ids), 'case')} {state}: {shorten(', '.join(ids), 120)}")
    return [*texts, *run.notes]


def unmet_cases(run: RunResult) -> list[CaseResult]:
    """Return the cases that did not pass, with the skipped ones last."""
    return sorted((case for case in run.cases if case.outcome != "pass"), key=lambda case: case.outcome == "skipped")


def escape_markup(text: str) -> str:
    """Escape text for the content of an HTML or XML element. Control characters, which XML forbids, are spelt out."""
    return printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
