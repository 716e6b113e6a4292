"""Significance tests that tell a change in a rate or a latency from chance."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

from dryrig.core.stats.intervals import Count, percentile
from dryrig.core.stats.significance import fisher_exact, mann_whitney, wilcoxon_signed_rank
from dryrig.core.text import count
from dryrig.runs.comparison.changes import ChangeVerdict, LatencyDrift

# Three passes against three failures gives exactly 0.05, which rounding must not exclude.
_ALPHA = 0.05 + 1e-9
# The factor and the milliseconds by which a median must move. Without a test to support it, it must move further.
_MIN_DRIFT = (1.2, 20.0)
_MIN_UNTESTED_DRIFT = (2.0, 100.0)
# With fewer trials in each run, or fewer cases, no latency test can be significant.
_MIN_TRIALS = 4
_MIN_CASES = 6

_Key = TypeVar("_Key", bound=Hashable)


def is_significant(p_value: float | None) -> bool:
    """Return whether a test was made, and its p-value is at most 0.05."""
    return p_value is not None and p_value <= _ALPHA


def benjamini_hochberg(p_values: Mapping[_Key, float], tests: int) -> dict[_Key, float]:
    """Return the p-values corrected for `tests` tests, of which those not in `p_values` count as 1.

    Under this correction, many cases that broke together support each other.
    """
    adjusted = {}
    lowest = 1.0
    for rank, key in reversed(list(enumerate(sorted(p_values, key=p_values.__getitem__), start=1))):
        lowest = min(lowest, p_values[key] * tests / rank)
        adjusted[key] = lowest
    return adjusted


# A large run asks about the same few counts thousands of times.
@functools.lru_cache(maxsize=4096)
def decrease_p_value(before: Count, after: Count) -> float:
    """Return the p-value of a one-sided Fisher test that the rate decreased."""
    return fisher_exact(after, before, "less") if before[1] and after[1] else 1.0


def decrease_p_values(rates: Mapping[_Key, tuple[Count, Count]]) -> dict[_Key, float]:
    """Return the corrected p-value of each rate's decrease, leaving out rates that could never be significant."""
    testable = {key: decrease_p_value(*counts) for key, counts in rates.items() if _could_be_significant(*counts)}
    return benjamini_hochberg(testable, len(testable))


def _could_be_significant(before: Count, after: Count) -> bool:
    """Return whether the most extreme split of the same hits between the runs would be significant."""
    hits = before[0] + after[0]
    hits_before = min(hits, before[1])
    return is_significant(decrease_p_value((hits_before, before[1]), (hits - hits_before, after[1])))


def latency_drift(latencies: Mapping[str, tuple[Sequence[float], Sequence[float]]]) -> list[LatencyDrift]:
    """Return the drifts, given each case's latencies in both runs. A drift of the whole run comes first."""
    medians = {case: (_median(old), _median(new)) for case, (old, new) in latencies.items() if old and new}
    testable = [case for case in medians if min(map(len, latencies[case])) >= _MIN_TRIALS]
    raw = {case: mann_whitney(*latencies[case]) for case in testable if _differ(*medians[case], _MIN_DRIFT)}
    corrected = benjamini_hochberg(raw, len(testable))
    drifts = []
    for case, (old, new) in medians.items():
        is_large = _differ(old, new, _MIN_UNTESTED_DRIFT) and (case not in raw or is_significant(raw[case]))
        if is_large or is_significant(corrected.get(case)):
            old_trials, new_trials = map(len, latencies[case])
            reason = f"{count(old_trials, 'trial')} against {new_trials}"
            drifts.append(_drift(case, old, new, corrected.get(case), reason))
    drifts.sort(key=lambda drift: (drift.verdict != "confirmed", drift.before_ms - drift.after_ms))
    if len(medians) >= _MIN_CASES:
        old, new = map(_median, zip(*medians.values(), strict=True))
        if _differ(old, new, _MIN_DRIFT):
            p_value = wilcoxon_signed_rank(math.log((after + 1) / (before + 1)) for before, after in medians.values())
            if is_significant(p_value):
                drifts.insert(0, _drift("", old, new, p_value, f"over {count(len(medians), 'case')}"))
    return drifts


def _drift(case: str, old: float, new: float, p_value: float | None, reason: str) -> LatencyDrift:
    verdict: ChangeVerdict = "confirmed" if is_significant(p_value) else "unconfirmed"
    before, after = round(old, 1), round(new, 1)
    return LatencyDrift(id=case, before_ms=before, after_ms=after, verdict=verdict, reason=reason, p_value=p_value)


def _median(latencies: Sequence[float]) -> float:
    return percentile(sorted(latencies), 50)


def _differ(first: float, second: float, minimum: tuple[float, float]) -> bool:
    factor, milliseconds = minimum
    low, high = sorted((first, second))
    return high >= low * factor and high - low >= milliseconds
