"""What the history of runs holds, and how one case's past is read. It is plain data, with no database behind it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from dryrig.core.outcomes import Outcome
from dryrig.engine.results import Percentiles
from dryrig.saved.changes import Flaky

HISTORY_FORMAT = 1

# A case that was away for this many runs in a row, and then came back, broke and was mended.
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


class Trends(msgspec.Struct, frozen=True, kw_only=True):
    """Series of one length, oldest first. A shard is left out once it is merged, and so is an unfinished run."""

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


class History(msgspec.Struct, frozen=True, kw_only=True):
    """`runs` holds every run, oldest first. The rest is read from the last `window` of those against `target`."""

    format: int = HISTORY_FORMAT
    store: str
    window: int
    target: str = ""
    runs: tuple[RunEntry, ...] = ()
    trends: Trends = Trends()
    flaky: tuple[Flaky, ...] = ()
    regressed: tuple[Regression, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def other_targets(self) -> list[str]:
        """The most recently asked first."""
        return list(dict.fromkeys(run.target for run in reversed(self.runs) if run.target not in ("", self.target)))


class Sighting(NamedTuple):
    """One case in one run."""

    run: str
    outcome: Outcome
    route: str | None
    # Whether trials that should be alike disagreed.
    mixed: bool
    fingerprint: str
    input_fingerprint: str
    failed_checks: Sequence[str] = ()


def flakiness(name: str, past: Sequence[Sighting]) -> Flaky | None:
    """An edit explains a change, so classes count since the input was last edited, and outcomes since any edit."""
    same_input = _since_change(past, "input_fingerprint")
    same_case = _since_change(same_input, "fingerprint")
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
    )


def regression(name: str, past: Sequence[Sighting], *, is_flaky: bool) -> Regression | None:
    """A flaky case can break too, but it takes longer to know."""
    decided = [one for one in _since_change(past, "fingerprint") if one.outcome in ("pass", "fail")]
    failing = _since_change(decided, "outcome")
    if not failing or failing[0].outcome != "fail" or len(failing) == len(decided):
        return None
    if is_flaky and len(failing) < _LASTING:
        return None
    return Regression(id=name, since=failing[0].run, runs=len(failing))


def _since_change(past: Sequence[Sighting], field: str) -> Sequence[Sighting]:
    start = len(past)
    while start and getattr(past[start - 1], field) == getattr(past[-1], field):
        start -= 1
    return past[start:]


def _spells(values: Sequence[object]) -> list[int]:
    return [len(list(alike)) for _, alike in itertools.groupby(values)]


def _wavers(spells: list[int]) -> bool:
    return any(length < _LASTING for length in spells[1:-1])
