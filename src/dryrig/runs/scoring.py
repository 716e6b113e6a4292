"""The rules that combine trials into the results of cases and runs. They read only results, so saved ones serve too."""

from __future__ import annotations

import bisect
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from dryrig.cases.case import EXPERIMENT_KINDS, Case
from dryrig.cases.conversations import groups
from dryrig.checks.general.trials import Sample, TrialsCheck, differs
from dryrig.core.outcomes import CheckResult, Outcome, worst
from dryrig.core.stats.intervals import percentile
from dryrig.runs.plan import PlannedCase
from dryrig.runs.results import Bucket, CaseResult, Percentiles, RunResult, TrialResult, as_argument

NO_CLASS = "(none)"
ERRORED = "(error)"

# Each case's trials, by its id.
TrialsByCase = Mapping[str, Sequence[TrialResult]]

_RANKS = {"p50": 50, "p95": 95, "p99": 99}
# 1, 2, 5, 10, 20 and so on, since latencies spread over orders of magnitude.
_BUCKET_EDGES = [0.0, *(float(step * 10**power) for power in range(10) for step in (1, 2, 5))]
_UNSCORED = CheckResult(
    "run", "skipped", observed="the run did not finish, so checks over several trials were not scored"
)


def skipped_trial(case: Case, number: int, reason: str, cost: float | None = 0.0) -> TrialResult:
    check = CheckResult("run", "skipped", observed=reason)
    return TrialResult(case=case.id, trial=number, fingerprint="", outcome="skipped", checks=(check,), cost_usd=cost)


def score_case(case: Case, trials_by_case: TrialsByCase, rows: Sequence[CheckResult] | None = None) -> CaseResult:
    """Return the result of a case. Unless `rows` are given, each check of single trials shows its worst trial."""
    trials = trials_by_case[case.id]
    if rows is None:
        rows = trials[0].checks if len(trials) == 1 else worst_rows([trial.checks for trial in trials])
    rows = list(rows) if case.pass_rate is None else _apply_pass_rate(rows, trials, case.pass_rate)
    samples = _samples_of(trials)
    if any(sample.finished for sample in samples):
        undecided = {row.name for row in rows if row.outcome == "inconclusive"}
        for named in case.checks:
            if isinstance(named.check, TrialsCheck) and named.name not in undecided:
                rows.append(named_row(named.check.evaluate_trials(samples), named.name, named.dimension))
        for partner in case.differs_from:
            rows.append(_score_contrast(samples, partner, trials_by_case[partner]))
    return case_result(case, [*rows, *case.skipped_rubrics], trials)


@functools.lru_cache(maxsize=1024)
def named_row(row: CheckResult, name: str, dimension: str) -> CheckResult:
    """Name a row after its check. The cache makes the many equal rows of a large run share their memory."""
    return replace(row, name=name, dimension=dimension)


def case_result(case: Case, rows: Sequence[CheckResult], trials: Sequence[TrialResult] = ()) -> CaseResult:
    """Return the result that `rows` give a case, with the totals of its trials."""
    outcome = worst([row.outcome for row in rows])
    latencies = [trial.latency_ms for trial in trials if trial.latency_ms is not None]
    routes = [trial.route for trial in trials if trial.latency_ms is not None and trial.route is not None]
    return CaseResult(
        id=case.id,
        kind=case.kind,
        file=case.document.file,
        # Finding the line means parsing the file again, so it is done only for a case that needs attention.
        line=None if outcome == "pass" else case.place.line,
        tags=case.tags,
        cli=case.cli,
        outcome=outcome,
        trials=len(trials),
        passed_trials=[trial.outcome for trial in trials].count("pass"),
        duration_ms=round(sum(latencies, 0.0), 1),
        checks=tuple(rows),
        notes=tuple(dict.fromkeys([note for trial in trials for note in trial.notes])),
        latency_ms=percentiles(latencies),
        cost_usd=sum_of_costs([trial.cost_usd for trial in trials]),
        expected_classes=case.classes,
        classes=dict(Counter(routes).most_common()) if len(routes) > 1 else dict.fromkeys(routes, 1),
    )


def score_unfinished_case(planned: PlannedCase, saved: Sequence[TrialResult], reason: str) -> CaseResult:
    """Return the result of a case that has no saved result. It can fail, but cannot pass, as its checks are unknown."""
    case = planned.without_checks()
    by_number = {trial.trial: trial for trial in saved}
    # A missing trial may have been in flight, or have run in a missing shard, so its cost is unknown.
    numbers = range(1, max(planned.trials, 1) + 1)
    trials = [by_number.get(number) or skipped_trial(case, number, reason, cost=None) for number in numbers]
    if planned.kind in EXPERIMENT_KINDS:
        # Rates decide these cases, so a trial that missed is not a failure.
        result = case_result(case, [_UNSCORED if saved else trials[0].checks[0]])
        return replace(result, cost_usd=sum_of_costs([trial.cost_usd for trial in trials]))
    result = score_case(case, {case.id: trials})
    if result.outcome != "pass":
        return result
    return replace(result, outcome=_UNSCORED.outcome, checks=(*result.checks, _UNSCORED))


def worst_rows(rows_by_trial: Sequence[Iterable[CheckResult]]) -> list[CheckResult]:
    """Return the worst result of each check, with a note on how many trials had that outcome."""
    by_check: dict[tuple[int, str], list[CheckResult]] = {}
    for rows in rows_by_trial:
        for position, row in enumerate(rows):
            by_check.setdefault((position, row.name), []).append(row)
    shown = []
    for results in by_check.values():
        outcome = worst([result.outcome for result in results])
        row, *others = [result for result in results if result.outcome == outcome]
        share = f"{outcome} in {len(others) + 1} of {len(rows_by_trial)} trials"
        shown.append(row if outcome == "pass" else replace(row, note="; ".join(filter(None, (row.note, share)))))
    return shown


def tolerate(row: CheckResult, reason: str) -> CheckResult:
    """Turn a row into a pass, with a note that says what happened and why it is tolerated."""
    return replace(row, outcome="pass", note=f"{row.note}, {reason}: {row.observed or row.cause}")


def _apply_pass_rate(rows: Sequence[CheckResult], trials: Sequence[TrialResult], rate: float) -> list[CheckResult]:
    """Turn the misses that the rate allows into notes. A trial that errored has not passed, but fails nothing."""
    counts = Counter(trial.outcome for trial in trials)
    needed = max(math.ceil(rate * len(trials) - 1e-9), 1)
    outcome: Outcome
    tolerated: tuple[Outcome, ...] = ("fail",)
    if len(trials) - counts["fail"] < needed:
        outcome, tolerated = "fail", ()
    elif counts["skipped"]:
        outcome = "skipped"
    elif counts["pass"] >= needed:
        outcome, tolerated = "pass", ("fail", "error", "inconclusive")
    else:
        outcome = worst(other for other in counts if other != "fail")
    rows = [tolerate(row, "left to the pass rate to decide") if row.outcome in tolerated else row for row in rows]
    if outcome == "skipped":
        return rows
    expected = f"at least {needed} of {len(trials)} trials to pass"
    return [*rows, CheckResult("pass_rate", outcome, expected, f"{counts['pass']} of {len(trials)} passed")]


def _samples_of(trials: Sequence[TrialResult]) -> list[Sample]:
    return [
        Sample(trial.failed_after_ms or 0.0, finished=False)
        if trial.latency_ms is None
        else Sample(trial.latency_ms, trial.first_content_ms, trial.route)
        for trial in trials
    ]


def _score_contrast(samples: list[Sample], partner: str, partner_trials: Sequence[TrialResult]) -> CheckResult:
    row = differs(samples, partner, _samples_of(partner_trials))
    if all(trial.outcome == "skipped" for trial in partner_trials):
        return replace(row, outcome="skipped", observed=partner_trials[0].checks[0].observed)
    return row


def summarize_run(
    cases: Sequence[CaseResult],
    trials: TrialsByCase,
    *,
    costs: Sequence[float | None] | None = None,
    label: Callable[[str], str] = str,
) -> RunResult:
    """Return a run's totals. The caller adds its folder, times and notes.

    `costs` is everything that was paid for, if that is more than these trials. `label` turns an expected class
    into the form in which trials store a class.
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
            outcome = worst(measured) if measured else "not measured"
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


def excused_cases(result: RunResult, suite: Iterable[Case]) -> tuple[str, ...]:
    """Return the ids of the skipped cases that do not count against a run of `suite`, which includes every shard.

    If no case could pass without a model, the skipped ones count, so that the run is not a success.
    """
    return () if all(case.costs_money for case in suite) else result.left_out


def with_reruns(run: RunResult, cases: Sequence[Case], options: Sequence[str]) -> RunResult:
    """Give each case's result the command and arguments that run it again, and list the cases left for an eval."""
    # A fixture's rerun needs the other files of its conversation.
    files: dict[str, list[str]] = {}
    if any(result.outcome != "pass" and result.kind == "pipeline" for result in run.cases):
        for group in groups(cases):
            files |= dict.fromkeys((case.id for case in group), sorted({case.document.file for case in group}))
    results, left_out = [], []
    for case, result in zip(cases, run.cases, strict=True):
        command = run.command
        if command == "run" and _waits_only_for_eval(case, result):
            command = "eval"
            left_out.append(case.id)
        if command == "eval" or (result.outcome != "pass" and result.kind == "pipeline"):
            others = [as_argument(file) for file in files.get(result.id, ()) if file != result.file]
            result = replace(result, rerun_arguments=(*others, *options), command=command)
        if case.no_sandbox:
            result = replace(result, rerun_arguments=(*result.rerun_arguments, "--no-sandbox"))
        results.append(result)
    return replace(run, cases=tuple(results), left_out=tuple(left_out))


def _waits_only_for_eval(case: Case, result: CaseResult) -> bool:
    """Return whether everything that needs no real model has passed, and something that needs one remains."""
    if result.outcome != "skipped":
        return False
    unmet = [(row.name, row.outcome) for row in result.unmet]
    return case.needs_a_model or unmet == [(row.name, row.outcome) for row in case.skipped_rubrics]
