"""The result of comparing two runs. Encoded as JSON, it is the output of `dryrig compare --json`."""

from __future__ import annotations

from typing import Literal

import msgspec

from dryrig.core.outcomes import Outcome
from dryrig.runs.results import Percentiles

COMPARISON_FORMAT = 1

# confirmed: chance does not explain the change. unconfirmed: there are too few trials to tell.
# noise: the case is known to vary this much.
ChangeVerdict = Literal["confirmed", "unconfirmed", "noise"]
# Which part of a case was edited between the runs, if any.
CaseEdit = Literal["", "input", "checks"]


class RunSummary(msgspec.Struct, frozen=True, kw_only=True):
    """One of the two runs. `partial` holds the options or paths that limited it to a part of the suite."""

    name: str
    run_dir: str
    started_at: str
    finished: bool
    counts: dict[Outcome, int]
    latency_ms: Percentiles
    cost_usd: float | None
    target: str = ""
    partial: str = ""


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """A change in one case. `before`, `after` and `reason` are for people, and may hold a model's or a user's text."""

    id: str
    before: str
    after: str
    verdict: ChangeVerdict | None = None
    reason: str = ""
    # Corrected for the number of cases that were tested.
    p_value: float | None = None
    edited: CaseEdit = ""
    # The checks whose outcome changed. If the case does not pass, also the first one's message and a rerun command.
    checks: tuple[str, ...] = ()
    message: str = ""
    rerun: str = ""


class LatencyDrift(msgspec.Struct, frozen=True, kw_only=True):
    """A change in median latency. `id` is the case's, or empty for the run as a whole."""

    id: str
    before_ms: float
    after_ms: float
    verdict: ChangeVerdict
    reason: str = ""
    p_value: float | None = None

    @property
    def is_confirmed_slowdown(self) -> bool:
        return self.verdict == "confirmed" and self.after_ms > self.before_ms


class RunComparison(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that changed from one run to another."""

    format: int = COMPARISON_FORMAT
    before: RunSummary
    after: RunSummary
    # The number of cases that are in both runs.
    compared: int
    new_failures: tuple[Change, ...] = ()
    fixes: tuple[Change, ...] = ()
    # The cases that errored, were skipped or were inconclusive in the later run.
    undecided: tuple[Change, ...] = ()
    class_changes: tuple[Change, ...] = ()
    # Eval rates that moved, in cases that are not listed above.
    rate_changes: tuple[Change, ...] = ()
    latency_drift: tuple[LatencyDrift, ...] = ()
    added: tuple[Change, ...] = ()
    removed: tuple[Change, ...] = ()
    still_failing: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def regressions(self) -> list[Change]:
        """The new failures that are not noise."""
        return [change for change in self.new_failures if change.verdict != "noise"]

    @property
    def has_drifted(self) -> bool:
        """Whether a case was removed, slowed down or changed class. `--strict` fails on these."""
        is_slower = any(drift.is_confirmed_slowdown for drift in self.latency_drift)
        return is_slower or bool(self.removed) or any(change.verdict != "noise" for change in self.class_changes)

    @property
    def exit_status(self) -> int:
        """1 for a regression, 3 if the comparison is undecided, and otherwise 0."""
        if self.regressions:
            return 1
        return 3 if self.undecided or not self.compared or not self.after.finished else 0
