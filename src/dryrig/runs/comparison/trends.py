"""The history of many runs, and the rules that classify a case as flaky, regressed or broken.

This is plain data with no database behind it. Encoded as JSON, `History` is the output of `dryrig history --json`.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from dryrig.core.outcomes import Outcome
from dryrig.runs.hashes import CaseVersion
from dryrig.runs.results import Percentiles
from dryrig.runs.selection import Scope
from dryrig.runs.targets import TargetIdentity

HISTORY_FORMAT = 1

# An outcome or a class that lasts for fewer runs in a row than this is a blip.
_LASTING_RUNS = 3


class RunEntry(msgspec.Struct, frozen=True, kw_only=True):
    """One run in the history. `id` is its folder's name, and `run_dir` is None if the folder is not in this project."""

    id: str
    run_dir: str | None = None
    started_at: str
    finished: bool
    outcome: Outcome
    counts: dict[Outcome, int]
    latency_ms: Percentiles
    cost_usd: float | None
    duration_ms: float
    shard: tuple[int, int] | None = None
    merged: tuple[str, ...] = ()
    target: str = ""
    target_parts: TargetIdentity = TargetIdentity()
    # None if an older dryrig indexed the run and its folder is gone.
    scope: Scope | None = None
    # The options or paths that limited the run to a part of the suite.
    partial: str = ""


class Trends(msgspec.Struct, frozen=True, kw_only=True):
    """Series with a value for each finished run, oldest first. Partial runs count only if there is no whole run."""

    runs: tuple[str, ...] = ()
    pass_rate: tuple[float, ...] = ()
    p50_ms: tuple[float | None, ...] = ()
    p95_ms: tuple[float | None, ...] = ()
    cost_usd: tuple[float | None, ...] = ()


class FlakyCase(msgspec.Struct, frozen=True, kw_only=True):
    """A case whose outcome or class went back and forth while its input stayed the same."""

    id: str
    runs: int
    # How many times it differed from the run before.
    flips: int
    # The number of runs in which its own trials disagreed.
    mixed_runs: int
    # One for each run, oldest first.
    outcomes: tuple[Outcome, ...]
    classes: tuple[str, ...]
    # The number of separate streaks of failing runs.
    failing_spells: int
    failed_checks: tuple[str, ...] = ()
    # The last run that included the case.
    latest: str = ""


class RegressedCase(msgspec.Struct, frozen=True, kw_only=True):
    """A case that once passed, and has failed in every run from `since` on."""

    id: str
    since: str
    runs: int


class BrokenCase(RegressedCase, frozen=True, kw_only=True):
    """A case that once passed, and has not passed from `since` on. `outcome` and `cause` are from the run `latest`."""

    latest: str
    outcome: Outcome
    cause: str
    flaky: bool
    # Whether its checks were edited since it last passed.
    edited: bool


class History(msgspec.Struct, frozen=True, kw_only=True):
    """Every run, oldest first, with the trends and cases of the last `window` runs against `target`."""

    format: int = HISTORY_FORMAT
    store: str
    window: int
    target: str = ""
    target_parts: TargetIdentity = TargetIdentity()
    runs: tuple[RunEntry, ...] = ()
    trends: Trends = Trends()
    flaky: tuple[FlakyCase, ...] = ()
    regressed: tuple[RegressedCase, ...] = ()
    # The regressed cases, plus those that may be flaky, were edited or are undecided. The newest comes first.
    broken: tuple[BrokenCase, ...] = ()
    notes: tuple[str, ...] = ()

    def is_on_target(self, run: RunEntry) -> bool:
        """Return whether a run used the target that the trends describe."""
        return self.target_parts.includes(run.target_parts)

    @property
    def other_targets(self) -> list[str]:
        """The names of the other targets, most recently used first."""
        return list(dict.fromkeys(run.target for run in reversed(self.runs) if not self.is_on_target(run)))


class CaseRecord(NamedTuple):
    """The indexed result of one case in one run."""

    run: str
    outcome: Outcome
    route: str | None
    # Whether trials that should agree did not.
    mixed: bool
    # The fields of the case's `CaseVersion`, separated by spaces.
    fingerprint: str
    input_fingerprint: str
    failed_checks: Sequence[str] = ()
    kind: str = ""
    message: str = ""

    def is_same_case(self, other: CaseRecord) -> bool:
        """Return whether the case was not edited between the two runs."""
        if self.fingerprint == other.fingerprint:
            return True
        first, second = (CaseVersion(*record.fingerprint.split(" ")[:3]) for record in (self, other))
        return first.is_same_case(second)


def as_flaky(case_id: str, records: Sequence[CaseRecord]) -> FlakyCase | None:
    """Return the case if its records, oldest first, show it to be flaky.

    An edit explains a change, so classes count only with the current input, and outcomes only since the last edit.
    """
    same_input = _with_current_input(records)
    unedited = _since_last_edit(same_input)
    outcomes = [record.outcome for record in unedited]
    classes = [record.route for record in same_input if record.route is not None]
    streaks = [_streaks([outcome == "pass" for outcome in outcomes]), _streaks(classes)]
    mixed_runs = sum(record.mixed for record in unedited)
    if not mixed_runs and not any(map(_has_repeated_blips, streaks)):
        return None
    return FlakyCase(
        id=case_id,
        runs=len(same_input),
        flips=max(map(len, streaks)) - 1,
        mixed_runs=mixed_runs,
        outcomes=tuple(outcomes),
        classes=tuple(classes),
        failing_spells=sum(outcome == "fail" for outcome, _ in _streaks(outcomes)),
        failed_checks=tuple(sorted({check for record in unedited for check in record.failed_checks})),
        latest=records[-1].run,
    )


def as_regressed(case_id: str, records: Sequence[CaseRecord], *, is_flaky: bool) -> RegressedCase | None:
    """Return the case if it has regressed. A flaky case must fail for longer to count."""
    unedited = _since_last_edit(_with_current_input(records))
    failing = _since_last_pass([record for record in unedited if record.outcome in ("pass", "fail")])
    if not failing or (is_flaky and len(failing) < _LASTING_RUNS):
        return None
    return RegressedCase(id=case_id, since=failing[0].run, runs=len(failing))


def as_broken(case_id: str, records: Sequence[CaseRecord], *, is_flaky: bool) -> BrokenCase | None:
    """Return the case if it has passed with its current input, but did not in its last run."""
    same_input = _with_current_input(records)
    unmet = _since_last_pass(same_input)
    if not unmet:
        return None
    return BrokenCase(
        id=case_id,
        since=unmet[0].run,
        runs=len(unmet),
        latest=unmet[-1].run,
        outcome=unmet[-1].outcome,
        cause=unmet[-1].message,
        flaky=is_flaky,
        edited=len(_since_last_edit(same_input)) <= len(unmet),
    )


def _with_current_input(records: Sequence[CaseRecord]) -> Sequence[CaseRecord]:
    return [record for record in records if record.input_fingerprint == records[-1].input_fingerprint]


def _since_last_edit(records: Sequence[CaseRecord]) -> Sequence[CaseRecord]:
    start = len(records) - 1
    while start > 0 and records[start - 1].is_same_case(records[start]):
        start -= 1
    return records[start:]


def _since_last_pass(records: Sequence[CaseRecord]) -> Sequence[CaseRecord]:
    """Return the records after the last pass, or nothing if the case never passed."""
    passes = [index for index, record in enumerate(records) if record.outcome == "pass"]
    return records[passes[-1] + 1 :] if passes else ()


def _streaks(values: Sequence[object]) -> list[tuple[object, int]]:
    return [(value, len(list(group))) for value, group in itertools.groupby(values)]


def _has_repeated_blips(streaks: list[tuple[object, int]]) -> bool:
    """Return True for the same blip twice, or any three. One break and its fix, even a brief fix, is normal work."""
    blips = Counter(value for value, length in streaks[1:-1] if length < _LASTING_RUNS)
    return blips.total() > 2 or any(times > 1 for times in blips.values())
