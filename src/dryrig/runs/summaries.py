"""The totals of a run: latency, cost, dimensions and the confusion matrix."""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from dryrig.core.outcomes import worst
from dryrig.core.stats.intervals import percentile
from dryrig.runs.results import Bucket, CaseResult, Percentiles, RunResult, TrialResult

NO_CLASS = "(none)"
ERRORED = "(error)"
NOT_MEASURED = "not measured"

# Each case's trials, by its id.
TrialsByCase = Mapping[str, Sequence[TrialResult]]

_RANKS = {"p50": 50, "p95": 95, "p99": 99}
# 1, 2, 5, 10, 20 and so on, since latencies spread over orders of magnitude.
_BUCKET_EDGES = [0.0, *(float(step * 10**power) for power in range(10) for step in (1, 2, 5))]


def summarize_run(
    cases: Sequence[CaseResult],
    trials: TrialsByCase,
    *,
    costs: Sequence[float | None] | None = None,
    label: Callable[[str], str] = str,
) -> RunResult:
    """Return the result of a live, saved, merged or rescored run. The caller adds its folder, times and notes.

    Args:
        cases: The result of each case.
        trials: The trials behind those results.
        costs: Everything that was paid for, if that is more than these trials.
        label: Turns an expected class into the form in which trials store a class.
    """
    all_trials = [trial for case in cases for trial in trials[case.id]]
    if costs is None:
        costs = [trial.cost_usd for trial in all_trials] + [None for case in cases if case.cost_usd is None]
    return RunResult(
        cases=tuple(cases),
        run_dir="",
        started_at="",
        duration_ms=0.0,
        interrupted=False,
        dimensions=_count_dimensions(cases),
        latency_ms=percentiles(trial.latency_ms for trial in all_trials),
        first_content_ms=percentiles(trial.first_content_ms for trial in all_trials),
        latency_histogram=_histogram(trial.latency_ms for trial in all_trials),
        confusion=_confusion_matrix(cases, trials, label),
        cost_usd=sum_of_costs(costs),
        known_cost_usd=round(sum(filter(None, costs), 0.0), 12),
        cost_sources=tuple(sorted({trial.cost_source for trial in all_trials} - {""})),
    )


def percentiles(times: Iterable[float | None]) -> Percentiles:
    ordered = sorted([time for time in times if time is not None])
    if len(ordered) < 2:
        return dict.fromkeys(_RANKS, round(ordered[0], 1) if ordered else None)
    return {name: round(percentile(ordered, rank), 1) for name, rank in _RANKS.items()}


def total_cost(trials: Sequence[TrialResult]) -> float | None:
    return sum_of_costs([trial.cost_usd for trial in trials])


def sum_of_costs(costs: Sequence[float | None]) -> float | None:
    """Return the sum, or None if any cost is unknown."""
    return None if None in costs else round(sum(filter(None, costs), 0.0), 12)


def _histogram(times: Iterable[float | None]) -> tuple[Bucket, ...]:
    counts = Counter(bisect.bisect_right(_BUCKET_EDGES, time) - 1 for time in times if time is not None)
    if not counts:
        return ()
    indexes = range(min(counts), max(counts) + 1)
    return tuple(Bucket(_BUCKET_EDGES[index], _BUCKET_EDGES[index + 1], counts[index]) for index in indexes)


def _count_dimensions(cases: Iterable[CaseResult]) -> dict[str, dict[str, int]]:
    """Return the number of cases with each outcome, for each dimension."""
    table: dict[str, dict[str, int]] = {}
    # Most cases of a large run have the same pattern of outcomes.
    patterns = Counter(
        tuple([(check.dimension, check.outcome, check.measured) for check in case.checks]) for case in cases
    )
    for checks, number in patterns.items():
        for dimension in dict.fromkeys(name for name, _, _ in checks if name):
            measured = [outcome for name, outcome, is_measured in checks if name == dimension and is_measured]
            outcome = worst(measured) if measured else NOT_MEASURED
            counts = table.setdefault(dimension, {})
            counts[outcome] = counts.get(outcome, 0) + number
    return table


def _confusion_matrix(
    cases: Iterable[CaseResult], trials: TrialsByCase, label: Callable[[str], str]
) -> dict[str, dict[str, int]]:
    """Count trials by expected and actual class. If a case accepts several classes, a miss counts under the first."""
    matrix: dict[str, dict[str, int]] = {}
    for case in cases:
        expected = [label(name) for name in case.expected_classes]
        for trial in trials[case.id]:
            if expected and trial.outcome != "skipped":
                actual = ERRORED if trial.latency_ms is None else trial.route or NO_CLASS
                row = matrix.setdefault(actual if actual in expected else expected[0], {})
                row[actual] = row.get(actual, 0) + 1
    return dict(sorted(matrix.items()))
