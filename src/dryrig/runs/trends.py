"""What the history of runs holds, and how one case's past is read. It is plain data, with no database behind it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from dryrig.core.outcomes import Outcome
from dryrig.runs.changes import Flaky
from dryrig.runs.results import Percentiles
from dryrig.runs.scopes import Scope
from dryrig.runs.targets import Target
from dryrig.runs.versions import Version

HISTORY_FORMAT = 1

# An outcome or a class that holds for this many runs in a row is no blip.
_LASTING = 3


class RunEntry(msgspec.Struct, frozen=True, kw_only=True):
    """`id` is the name of the run's folder. `run_dir` is None where the folder is not in this project."""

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
    target_parts: Target = Target()
    # None for a run that an older dryrig indexed, and whose folder is gone.
    scope: Scope | None = None
    # The options or paths with which it took only a part of the suite.
    partial: str = ""


class Trends(msgspec.Struct, frozen=True, kw_only=True):
    """Series of one length, oldest first. Unfinished runs are left out, and partial ones unless there is no other."""

    runs: tuple[str, ...] = ()
    pass_rate: tuple[float, ...] = ()
    p50_ms: tuple[float | None, ...] = ()
    p95_ms: tuple[float | None, ...] = ()
    cost_usd: tuple[float | None, ...] = ()


class Regression(msgspec.Struct, frozen=True, kw_only=True):
    """A case that passed, and has failed ever since the run `since`."""

    id: str
    since: str
    runs: int


class Breakage(msgspec.Struct, frozen=True, kw_only=True):
    """A case that passed, and has not since the run `since`. `outcome` and `cause` are from the run `latest`."""

    id: str
    since: str
    runs: int
    latest: str
    outcome: Outcome
    cause: str
    flaky: bool
    # Whether its checks were edited since it last passed.
    edited: bool


class History(msgspec.Struct, frozen=True, kw_only=True):
    """`runs` holds every run, oldest first. The rest is read from the last `window` of those against `target`."""

    format: int = HISTORY_FORMAT
    store: str
    window: int
    target: str = ""
    target_parts: Target = Target()
    runs: tuple[RunEntry, ...] = ()
    trends: Trends = Trends()
    flaky: tuple[Flaky, ...] = ()
    regressed: tuple[Regression, ...] = ()
    # The regressed cases, and also those that may be flaky, were edited, or now give no verdict. The newest first.
    broken: tuple[Breakage, ...] = ()
    notes: tuple[str, ...] = ()

    def is_on_target(self, run: RunEntry) -> bool:
        return self.target_parts.includes(run.target_parts)

    @property
    def other_targets(self) -> list[str]:
        """The most recently asked first."""
        return list(dict.fromkeys(run.target for run in reversed(self.runs) if not self.is_on_target(run)))


class Sighting(NamedTuple):
    """One case in one run."""

    run: str
    outcome: Outcome
    route: str | None
    # Whether trials that should be alike disagreed.
    mixed: bool
    # The fields of its Version, with spaces between them.
    fingerprint: str
    input_fingerprint: str
    failed_checks: Sequence[str] = ()
    kind: str = ""
    message: str = ""

    def is_same_case(self, other: Sighting) -> bool:
        if self.fingerprint == other.fingerprint:
            return True
        return Version(*self.fingerprint.split(" ")[:3]).is_same_case(Version(*other.fingerprint.split(" ")[:3]))


def flakiness(name: str, past: Sequence[Sighting]) -> Flaky | None:
    """An edit explains a change, so classes count only with today's input, and outcomes since the last edit."""
    same_input = _with_same_input(past)
    same_case = _since_edit(same_input)
    outcomes = [one.outcome for one in same_case]
    routes = [one.route for one in same_input if one.route is not None]
    spells = [_spells([outcome == "pass" for outcome in outcomes]), _spells(routes)]
    mixed = sum(one.mixed for one in same_case)
    if not mixed and not any(map(_wavers, spells)):
        return None
    return Flaky(
        id=name,
        runs=len(same_input),
        flips=max(map(len, spells)) - 1,
        mixed_runs=mixed,
        outcomes=tuple(outcomes),
        classes=tuple(routes),
        failing_spells=sum(outcome == "fail" for outcome, _ in itertools.groupby(outcomes)),
        failed_checks=tuple(sorted({check for one in same_case for check in one.failed_checks})),
        latest=past[-1].run,
    )


def regression(name: str, past: Sequence[Sighting], *, is_flaky: bool) -> Regression | None:
    """A flaky case can break too, but it takes longer to know."""
    decided = [one for one in _since_edit(_with_same_input(past)) if one.outcome in ("pass", "fail")]
    failing = _since_last_pass(decided)
    if not failing or (is_flaky and len(failing) < _LASTING):
        return None
    return Regression(id=name, since=failing[0].run, runs=len(failing))


def breakage(name: str, past: Sequence[Sighting], *, is_flaky: bool) -> Breakage | None:
    same_input = _with_same_input(past)
    if not (unmet := _since_last_pass(same_input)):
        return None
    return Breakage(
        id=name,
        since=unmet[0].run,
        runs=len(unmet),
        latest=unmet[-1].run,
        outcome=unmet[-1].outcome,
        cause=unmet[-1].message,
        flaky=is_flaky,
        edited=len(_since_edit(same_input)) <= len(unmet),
    )


def _with_same_input(past: Sequence[Sighting]) -> Sequence[Sighting]:
    return [one for one in past if one.input_fingerprint == past[-1].input_fingerprint]


def _since_edit(past: Sequence[Sighting]) -> Sequence[Sighting]:
    start = len(past) - 1
    while start > 0 and past[start - 1].is_same_case(past[start]):
        start -= 1
    return past[start:]


def _since_last_pass(past: Sequence[Sighting]) -> Sequence[Sighting]:
    """Empty if it passes now, or never did."""
    passes = [position for position, one in enumerate(past) if one.outcome == "pass"]
    return past[passes[-1] + 1 :] if passes else ()


def _spells(values: Sequence[object]) -> list[tuple[object, int]]:
    return [(value, len(list(alike))) for value, alike in itertools.groupby(values)]


def _wavers(spells: list[tuple[object, int]]) -> bool:
    """One break and its fix is how work goes, and so is a fix that holds only briefly. The same blip twice is not."""
    blips = Counter(value for value, length in spells[1:-1] if length < _LASTING)
    return blips.total() > 2 or any(times > 1 for times in blips.values())
