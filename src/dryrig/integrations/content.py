"""What every destination says of a run, before it is put in that destination's markup."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass

import msgspec

from dryrig.core.errors import InvalidInput
from dryrig.core.outcomes import CheckResult
from dryrig.files.storage import NewerFormat, read_stored
from dryrig.history.gate import GATE_FORMAT, Gate
from dryrig.reports import phrases
from dryrig.reports.comparison import cells, sections
from dryrig.runs.changes import Change, Comparison, Drift
from dryrig.runs.reader import SavedRun
from dryrig.runs.results import CaseResult, RunResult

_WORST_FIRST = ("fail", "error", "inconclusive", "skipped")


@dataclass(frozen=True)
class Content:
    """`name` tells the jobs of one workflow apart. `link` leads to the job."""

    run: RunResult
    comparison: Comparison | None = None
    name: str = ""
    commit: str = ""
    link: str = ""
    # Why a run that did not pass may have left its job green.
    gate: str = ""
    # The options with which the run took only a part of the suite.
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
    def figures(self) -> str:
        took, latency = phrases.duration(self.run.duration_ms), phrases.ranks(self.run.latency_ms)
        return f"Took {took}. Latency: {latency}. Cost: {phrases.cost(self.run)}."

    @property
    def unmet(self) -> list[CaseResult]:
        """New failures first, as the end of a long list is left out."""
        new = {change.id for change in self.comparison.regressions} if self.comparison else set()
        cases = (case for case in self.run.cases if case.outcome != "pass")
        return sorted(cases, key=lambda case: (case.id not in new, _WORST_FIRST.index(case.outcome)))

    def main_check(self, case: CaseResult) -> CheckResult:
        """Of those that the case did not pass: the one that has just begun to fail, or else the first."""
        newest = self._new_failures.get(case.id)
        return next((check for check in case.unmet if newest and check.message == newest.message), case.unmet[0])

    @functools.cached_property
    def _new_failures(self) -> dict[str, Change]:
        return {change.id: change for change in self.comparison.new_failures} if self.comparison else {}

    @property
    def changes(self) -> dict[str, list[tuple[str, str]]]:
        """Under each title, the cases and what became of them. What is only noise is left out."""
        groups = sections(self.comparison) if self.comparison else ()
        lines = {title: [_line(one) for one in group if one.verdict != "noise"] for title, _, group in groups}
        return {title: group for title, group in lines.items() if group}


def gate_of(run: SavedRun) -> str:
    """Empty if the run had no gate. A damaged note is no reason to publish nothing."""
    try:
        if text := read_stored(run.path / "gate.json", GATE_FORMAT):
            return str(msgspec.json.decode(text, type=Gate))
    except NewerFormat:
        raise
    except (InvalidInput, msgspec.MsgspecError):
        pass
    return ""


def _line(change: Change | Drift) -> tuple[str, str]:
    name, before, after, _ = cells(change)
    return name, f"{before} to {after}" + (" (unconfirmed)" if change.verdict == "unconfirmed" else "")
