"""`Publication`, which is what every destination is told about a run."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from dryrig.core.errors import InvalidInput
from dryrig.core.outcomes import CheckResult
from dryrig.core.text import shorten
from dryrig.files.storage import NewerFormat, read_stored
from dryrig.history.gate import GATE_FORMAT, GateDecision
from dryrig.reports import phrases
from dryrig.reports.comparison import cells, comparison_markdown, headline, sections
from dryrig.reports.markdown import LimitedReport
from dryrig.reports.markup import code
from dryrig.runs.comparison.changes import Change, LatencyDrift, RunComparison
from dryrig.runs.reader import SavedRun
from dryrig.runs.results import CaseResult, RunResult

_WORST_FIRST = ("fail", "error", "inconclusive", "skipped")


@dataclass(frozen=True)
class Publication:
    """A run and its context in CI.

    Attributes:
        run: The results.
        comparison: What changed since the baseline, if there is one.
        name: Distinguishes the jobs of one workflow.
        commit: The commit that was tested.
        link: The URL of the job.
        gate: The gate's decision, which explains why a job is green although its run did not pass.
        partial: The options that limited the run to part of the suite.
    """

    run: RunResult
    comparison: RunComparison | None = None
    name: str = ""
    commit: str = ""
    link: str = ""
    gate: str = ""
    partial: str = ""

    @property
    def run_name(self) -> str:
        return os.path.basename(self.run.run_dir)

    @property
    def passed(self) -> bool:
        return self.run.outcome == "pass" and not self.run.interrupted

    @property
    def headline(self) -> str:
        unfinished = " (the run did not finish)" if self.run.interrupted else ""
        partial = " (a partial run)" if self.partial else ""
        title = f"dryrig {self.name}" if self.name else "dryrig"
        return f"{title}: {phrases.tally(self.run) or 'no cases'}{unfinished}{partial}"

    @property
    def unmet(self) -> list[CaseResult]:
        """The cases that did not pass. New failures come first, because a long list is truncated."""
        new = {change.id for change in self.comparison.regressions} if self.comparison else set()
        cases = (case for case in self.run.cases if case.outcome != "pass")
        return sorted(cases, key=lambda case: (case.id not in new, _WORST_FIRST.index(case.outcome)))

    @property
    def changes(self) -> dict[str, list[tuple[str, str]]]:
        """For each kind of change, the cases and how they changed. Changes within noise are left out."""
        groups = sections(self.comparison) if self.comparison else ()
        lines = {title: [_describe(item) for item in group if item.verdict != "noise"] for title, _, group in groups}
        return {title: group for title, group in lines.items() if group}

    def main_check(self, case: CaseResult) -> CheckResult:
        """Return the check to show for a case: the one that has just started to fail, or else the first unmet one."""
        newest = self._new_failures.get(case.id)
        return next((check for check in case.unmet if newest and check.message == newest.message), case.unmet[0])

    def markdown(self) -> LimitedReport:
        """Return the report for GitHub."""
        commit = f" of commit {code(self.commit[:12])}" if self.commit else ""
        link = f", in [this job]({self.link})" if self.link else ""
        return LimitedReport(
            run=self.run,
            title=self.headline,
            lead=[code(shorten(self.gate, 250))] if self.gate and not self.passed else [],
            changes=_markdown_changes(self.comparison) if self.comparison else [],
            unmet=self.unmet,
            footer=f"Run {code(shorten(self.run_name, 60))}{commit}{link}.",
        )

    @functools.cached_property
    def _new_failures(self) -> dict[str, Change]:
        return {change.id: change for change in self.comparison.new_failures} if self.comparison else {}


def gate_decision(run: SavedRun) -> str:
    """Return the gate's saved decision, or "" if there is none. A damaged file must not prevent publishing."""
    try:
        if text := read_stored(run.path / "gate.json", GATE_FORMAT):
            return str(msgspec.json.decode(text, type=GateDecision))
    except NewerFormat:
        raise
    except (InvalidInput, msgspec.MsgspecError):
        pass
    return ""


def _markdown_changes(comparison: RunComparison) -> list[str]:
    """Return the section on changes, in full and as just its heading."""
    # Without `rerun` a change is listed with no explanation, which follows among the cases that did not pass.
    unexplained = replace(
        comparison,
        new_failures=tuple(replace(change, rerun="") for change in comparison.new_failures),
        undecided=tuple(replace(change, rerun="") for change in comparison.undecided),
    )
    return [comparison_markdown(unexplained, level=3).strip(), f"### Changes: {headline(comparison)}"]


def _describe(change: Change | LatencyDrift) -> tuple[str, str]:
    name, before, after, _ = cells(change)
    return name, f"{before} to {after}" + (" (unconfirmed)" if change.verdict == "unconfirmed" else "")
