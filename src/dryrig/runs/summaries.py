"""The figures of a whole run."""

from __future__ import annotations

import bisect
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from dryrig.cases.case import Case
from dryrig.checks.trials import NOT_MEASURED
from dryrig.core.outcomes import worst
from dryrig.core.statistics import percentile
from dryrig.runs.results import Bucket, CaseResult, Percentiles, TrialResult

NO_CLASS, ERRORED = "(none)", "(error)"

_RANKS = {"p50": 50, "p95": 95, "p99": 99}
# 1, 2, 5, 10, 20 and so on, since latencies spread over orders of magnitude.
_EDGES = [0.0, *(float(step * 10**power) for power in range(10) for step in (1, 2, 5))]


def percentiles(times: Iterable[float | None]) -> Percentiles:
    ordered = sorted([time for time in times if time is not None])
    if len(ordered) < 2:
        return dict.fromkeys(_RANKS, round(ordered[0], 1) if ordered else None)
    return {name: round(percentile(ordered, rank), 1) for name, rank in _RANKS.items()}


def histogram(times: Iterable[float | None]) -> tuple[Bucket, ...]:
    counts = Counter(bisect.bisect_right(_EDGES, time) - 1 for time in times if time is not None)
    edges = list(itertools.pairwise(_EDGES))
    return (
        tuple(Bucket(*edges[index], counts[index]) for index in range(min(counts), max(counts) + 1)) if counts else ()
    )


def total_cost(trials: Sequence[TrialResult]) -> float | None:
    return sum_of_costs([trial.cost_usd for trial in trials])


def sum_of_costs(costs: Sequence[float | None]) -> float | None:
    """A sum with an unknown part is unknown."""
    known = [cost for cost in costs if cost is not None]
    return round(sum(known, 0.0), 12) if len(known) == len(costs) else None


def dimensions(cases: Iterable[CaseResult]) -> dict[str, dict[str, int]]:
    table: dict[str, dict[str, int]] = {}
    alike = Counter(
        tuple([(check.dimension, check.outcome, check.observed == NOT_MEASURED) for check in case.checks])
        for case in cases
    )
    for rows, number in alike.items():
        for dimension in dict.fromkeys(name for name, _, _ in rows if name):
            measured = [outcome for name, outcome, unmeasured in rows if name == dimension and not unmeasured]
            counts, outcome = table.setdefault(dimension, {}), worst(measured) if measured else NOT_MEASURED
            counts[outcome] = counts.get(outcome, 0) + number
    return table


def confusion(
    cases: Iterable[Case], trials_of: Mapping[str, Sequence[TrialResult]], label: Callable[[str], str] = str
) -> dict[str, dict[str, int]]:
    """Where a fixture accepts several classes, a hit counts under the class that it got, and a miss under the first."""
    matrix: dict[str, dict[str, int]] = {}
    for case in cases:
        for trial in trials_of[case.id] if case.classes else ():
            if trial.outcome != "skipped":
                got = ERRORED if trial.latency_ms is None else trial.route or NO_CLASS
                row = matrix.setdefault(got if got in map(label, case.classes) else label(case.classes[0]), {})
                row[got] = row.get(got, 0) + 1
    return dict(sorted(matrix.items()))
