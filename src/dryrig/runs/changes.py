"""What a comparison of two runs holds. It is plain data, and its JSON is the document of `compare --json`."""

from __future__ import annotations

from typing import Literal

import msgspec

from dryrig.core.outcomes import Outcome
from dryrig.runs.results import Percentiles

COMPARISON_FORMAT = 1

# `confirmed`: chance does not explain it. `unconfirmed`: too few trials to tell. `noise`: the case varies this much.
Verdict = Literal["confirmed", "unconfirmed", "noise"]


class Side(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    run_dir: str
    started_at: str
    finished: bool
    counts: dict[Outcome, int]
    latency_ms: Percentiles
    cost_usd: float | None
    target: str = ""
    # The options or paths with which it took only a part of the suite.
    partial: str = ""


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """`before`, `after` and `reason` are short texts for people, and may hold a model's or a user's words."""

    id: str
    before: str
    after: str
    verdict: Verdict | None = None
    reason: str = ""
    # Corrected for the number of cases that were tested.
    p_value: float | None = None
    # Whether the case itself differs between the runs.
    edited: Literal["", "input", "checks"] = ""
    # The checks that changed outcome, and for a case that does not pass, why and how to run it again.
    checks: tuple[str, ...] = ()
    message: str = ""
    rerun: str = ""


class Drift(msgspec.Struct, frozen=True, kw_only=True):
    """Median latencies. `id` is empty for the run as a whole."""

    id: str
    before_ms: float
    after_ms: float
    verdict: Verdict
    reason: str = ""
    p_value: float | None = None


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    format: int = COMPARISON_FORMAT
    before: Side
    after: Side
    # How many cases both runs hold.
    compared: int
    new_failures: tuple[Change, ...] = ()
    fixes: tuple[Change, ...] = ()
    # Cases that give no verdict now: errored, skipped or inconclusive.
    undecided: tuple[Change, ...] = ()
    class_changes: tuple[Change, ...] = ()
    # Rates of evals that moved, other than those listed above.
    rate_changes: tuple[Change, ...] = ()
    latency_drift: tuple[Drift, ...] = ()
    added: tuple[Change, ...] = ()
    removed: tuple[Change, ...] = ()
    still_failing: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.new_failures if change.verdict != "noise"]

    @property
    def has_drifted(self) -> bool:
        """Whether anything moved that fails no check."""
        slower = any(one.verdict == "confirmed" and one.after_ms > one.before_ms for one in self.latency_drift)
        return slower or bool(self.removed) or any(change.verdict != "noise" for change in self.class_changes)

    @property
    def exit_status(self) -> int:
        if self.regressions:
            return 1
        return 3 if self.undecided or not self.compared or not self.after.finished else 0


class Flaky(msgspec.Struct, frozen=True, kw_only=True):
    """A case that went back and forth while its input stayed the same."""

    id: str
    runs: int
    # How often it differed from the run before, and in how many runs its own trials disagreed.
    flips: int
    mixed_runs: int
    # Oldest first, for each run.
    outcomes: tuple[Outcome, ...]
    classes: tuple[str, ...]
    # In how many separate spells it failed, and which checks.
    failing_spells: int
    failed_checks: tuple[str, ...] = ()
    # The last run that held it.
    latest: str = ""
