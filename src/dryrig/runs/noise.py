"""Telling a change in a rate or a latency from chance."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

from dryrig.core.significance import fisher_exact, mann_whitney, wilcoxon_signed_rank
from dryrig.core.statistics import Count, percentile
from dryrig.core.text import count
from dryrig.runs.changes import Drift

# A little over 0.05, since three passes against three failures is exactly that but for rounding.
LEVEL = 0.05 + 1e-9

_K = TypeVar("_K", bound=Hashable)
# A drift is at least this factor and this many milliseconds. With no test to back it, it must be larger.
_DRIFT, _UNTESTED_DRIFT = (1.2, 20.0), (2.0, 100.0)
# With fewer trials a side, or fewer cases, no test of latency can reach the level.
_FEWEST_TRIALS, _FEWEST_CASES = 4, 6


def corrected(p_values: Mapping[_K, float], tests: int) -> dict[_K, float]:
    """Benjamini-Hochberg, so that many cases that broke together back each other. Tests left out count as p = 1."""
    adjusted, lowest = {}, 1.0
    for rank, key in reversed(list(enumerate(sorted(p_values, key=p_values.__getitem__), start=1))):
        adjusted[key] = lowest = min(lowest, p_values[key] * tests / rank)
    return adjusted


@functools.lru_cache(maxsize=4096)
def chance_of_fall(before: Count, after: Count) -> float:
    return fisher_exact(after, before, "less") if before[1] and after[1] else 1.0


def falls(pairs: Mapping[_K, tuple[Count, Count]]) -> dict[_K, float]:
    """The corrected p-value of each rate's fall. One that could never reach the level is not counted."""
    testable = {key: chance_of_fall(*pair) for key, pair in pairs.items() if _could_show(*pair)}
    return corrected(testable, len(testable))


def _could_show(before: Count, after: Count) -> bool:
    hits = before[0] + after[0]
    most = min(hits, before[1])
    return chance_of_fall((most, before[1]), (hits - most, after[1])) <= LEVEL


def latency_drift(times: Mapping[str, tuple[Sequence[float], Sequence[float]]]) -> list[Drift]:
    """`times` has each case's latencies in both runs. The run as a whole comes first."""
    medians = {name: (_median(old), _median(new)) for name, (old, new) in times.items() if old and new}
    testable = {name for name in medians if min(map(len, times[name])) >= _FEWEST_TRIALS}
    raw = {name: mann_whitney(*times[name]) for name in testable if _apart(*medians[name], _DRIFT)}
    p_values = corrected(raw, len(testable))
    drifts = []
    for name, (old, new) in medians.items():
        trials = "{} against {}".format(count(len(times[name][0]), "trial"), len(times[name][1]))
        if p_values.get(name, 1.0) <= LEVEL:
            drifts.append(_drift(name, old, new, p_values[name], trials))
        elif _apart(old, new, _UNTESTED_DRIFT) and raw.get(name, 0.0) <= LEVEL:
            drifts.append(_drift(name, old, new, p_values.get(name), trials))
    drifts.sort(key=lambda drift: (drift.verdict != "confirmed", drift.before_ms - drift.after_ms))
    if len(medians) >= _FEWEST_CASES:
        old, new = (_median(side) for side in zip(*medians.values(), strict=True))
        if _apart(old, new, _DRIFT):
            p_value = wilcoxon_signed_rank(math.log((b + 1) / (a + 1)) for a, b in medians.values())
            if p_value <= LEVEL:
                drifts.insert(0, _drift("", old, new, p_value, f"over {count(len(medians), 'case')}"))
    return drifts


def _drift(name: str, old: float, new: float, p_value: float | None, reason: str) -> Drift:
    return Drift(
        id=name,
        before_ms=round(old, 1),
        after_ms=round(new, 1),
        verdict="confirmed" if p_value is not None and p_value <= LEVEL else "unconfirmed",
        reason=reason,
        p_value=p_value,
    )


def _median(times: Sequence[float]) -> float:
    return percentile(sorted(times), 50)


def _apart(one: float, other: float, least: tuple[float, float]) -> bool:
    low, high = sorted((one, other))
    return high >= low * least[0] and high - low >= least[1]
