"""`compare`, which lists what changed between two runs and gives each change a verdict: real, in doubt, or noise."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dryrig.core.outcomes import CheckResult
from dryrig.core.stats.intervals import Count
from dryrig.core.stats.significance import wilcoxon_signed_rank
from dryrig.core.text import count, shorten
from dryrig.runs.comparison.changes import CaseEdit, Change, ChangeVerdict, RunComparison, RunSummary
from dryrig.runs.comparison.noise import decrease_p_value, decrease_p_values, is_significant, latency_drift
from dryrig.runs.comparison.trends import FlakyCase
from dryrig.runs.reader import SavedRun, has_same_target
from dryrig.runs.results import CaseResult, TrialResult

# In a case that is known to vary, a difference with a higher p-value than this is noise.
_NOISE_P_VALUE = 0.2
_MIN_TRIALS_FOR_NOISE = 3
_VERDICT_ORDER = {None: 0, "confirmed": 0, "unconfirmed": 1, "noise": 2}

# The hits and trials of one rate, in the earlier and the later run.
_Counts = tuple[Count, Count]


def compare(before: SavedRun, after: SavedRun, flaky: Iterable[FlakyCase] = ()) -> RunComparison:
    """Return what changed from `before` to `after`.

    `flaky` must come from the history before `after`, so that a regression cannot excuse itself.
    """
    old_cases = {case.id: case for case in before.result.cases}
    new_cases = {case.id: case for case in after.result.cases}
    pairs = {key: _CasePair(before, after, old_cases[key], case) for key, case in new_cases.items() if key in old_cases}
    old_run, new_run = _summarize(before, after), _summarize(after, before)
    classifier = _ChangeClassifier(pairs, flaky)

    # Keyed by the fields of RunComparison.
    groups: dict[str, list[Change]] = defaultdict(list)
    for pair in pairs.values():
        for group, change in classifier.classify(pair):
            groups[group].append(change)
    absent, reason = ("not run", "the earlier run was partial") if old_run.partial else ("absent", "a new case")
    for case in new_cases.values():
        if case.id not in old_cases:
            change = Change(id=case.id, before=absent, after=_describe_outcome(case), reason=reason, **_failure(case))
            groups["added"].append(change)
            if case.outcome != "pass":
                groups["new_failures" if case.outcome == "fail" else "undecided"].append(change)
    absent = "not run" if new_run.partial else "absent"
    for case in old_cases.values():
        if case.id not in new_cases:
            groups["removed"].append(Change(id=case.id, before=_describe_outcome(case), after=absent))

    newly_failing = {change.id for change in groups["new_failures"]}
    fields: dict[str, Any] = {
        group: tuple(sorted(changes, key=lambda change: _VERDICT_ORDER[change.verdict]))
        for group, changes in groups.items()
    }
    return RunComparison(
        before=old_run,
        after=new_run,
        compared=len(pairs),
        latency_drift=tuple(classifier.drifts),
        still_failing=tuple(key for key in pairs if new_cases[key].outcome == "fail" and key not in newly_failing),
        notes=tuple(_notes(before, after, list(pairs.values()))),
        **fields,
    )


class _CasePair:
    """One case in both runs."""

    def __init__(self, before: SavedRun, after: SavedRun, old: CaseResult, new: CaseResult) -> None:
        self.id, self.old, self.new = new.id, old, new
        self.same_target = has_same_target(before, after, old, new)
        old_trials, new_trials = before.trials.get(self.id, ()), after.trials.get(self.id, ())
        self.old_latencies, self.new_latencies = _latencies(old_trials), _latencies(new_trials)
        old_rates, new_rates = _success_rates(old, old_trials), _success_rates(new, new_trials)
        self.rates = {name: (old_rates[name], counts) for name, counts in new_rates.items() if name in old_rates}
        self.edited: CaseEdit = ""
        if old_trials and new_trials and not before.versions[self.id].is_same_case(after.versions[self.id]):
            old_input, new_input = old_trials[0].input_fingerprint, new_trials[0].input_fingerprint
            self.edited = "checks" if old_input and old_input == new_input else "input"

    def old_class_share(self) -> _Counts:
        """Return how many trials in each run got the earlier run's most common class."""
        name = next(iter(self.old.classes))
        old_total = max(len(self.old_latencies), sum(self.old.classes.values()))
        new_total = max(len(self.new_latencies), sum(self.new.classes.values()))
        return (self.old.classes[name], old_total), (self.new.classes.get(name, 0), new_total)

    def describe_trials(self) -> str:
        if self.old.trials == self.new.trials == 1:
            return "one trial against one"
        return f"{count(self.old.trials, 'trial')} against {self.new.trials}"

    def change(self, before: str = "", after: str = "", **details: Any) -> Change:
        """Return a change in this case. `before` and `after` default to its outcomes."""
        before, after = before or _describe_outcome(self.old), after or _describe_outcome(self.new)
        return Change(id=self.id, before=before, after=after, edited=self.edited, **details)


class _ChangeClassifier:
    """Gives verdicts on the changes of each case. The tests are run on all cases at once, to correct the p-values."""

    def __init__(self, pairs: dict[str, _CasePair], flaky: Iterable[FlakyCase]) -> None:
        # A case's flakiness on one target says nothing about how it differs on another.
        self._flaky = {case.id: case for case in flaky if case.id in pairs and pairs[case.id].same_target}
        self._broke, self._fixed = _widespread_flips(pairs.values())
        rates = {(pair.id, name): counts for pair in pairs.values() for name, counts in pair.rates.items()}
        self._decreases = decrease_p_values(rates)
        self._increases = decrease_p_values({key: (new, old) for key, (old, new) in rates.items()})
        shares = {pair.id: pair.old_class_share() for pair in pairs.values() if pair.old.classes}
        self._class_p_values = decrease_p_values(shares)
        same_input = (pair for pair in pairs.values() if pair.edited != "input")
        self.drifts = latency_drift({pair.id: (pair.old_latencies, pair.new_latencies) for pair in same_input})
        self._slowdowns = {drift.id: drift for drift in self.drifts if drift.is_confirmed_slowdown}

    def classify(self, pair: _CasePair) -> Iterator[tuple[str, Change]]:
        """Yield each change of a case, with the field of `RunComparison` that lists it."""
        old, new = pair.old.outcome, pair.new.outcome
        fell = {name: p for name in pair.rates if is_significant(p := self._decreases.get((pair.id, name)))}
        rose = {name: p for name in pair.rates if is_significant(p := self._increases.get((pair.id, name)))}
        if new == "fail" and (old != "fail" or fell or _checks_failing_only_in(pair.new, pair.old)):
            yield "new_failures", self._outcome_change(pair, worse=True)
        elif new == "pass" and old != "pass":
            yield "fixes", self._outcome_change(pair, worse=False)
        elif new not in ("pass", "fail"):
            yield "undecided", pair.change(**_failure(pair.new))
        else:
            for name, p_value in (fell | rose).items():
                before, after = (f"{hits} of {trials}" for hits, trials in pair.rates[name])
                reason = f"{name} {'fell' if name in fell else 'rose'}"
                yield "rate_changes", pair.change(before, after, verdict="confirmed", reason=reason, p_value=p_value)
        if change := self._class_change(pair):
            yield "class_changes", change

    def _class_change(self, pair: _CasePair) -> Change | None:
        if not pair.old.classes or not (pair.new.classes or pair.new_latencies):
            return None
        p_value = self._class_p_values.get(pair.id)
        if not is_significant(p_value) and _most_common_classes(pair.old) & _most_common_classes(pair.new):
            return None
        seen_before = pair.id in self._flaky and next(iter(pair.new.classes), None) in self._flaky[pair.id].classes
        verdict, reason = self._verdict(pair, [pair.old_class_share()], p_value, known_flaky=seen_before)
        before, after = _describe_classes(pair.old), _describe_classes(pair.new)
        return pair.change(before, after, verdict=verdict, reason=reason, p_value=p_value)

    def _outcome_change(self, pair: _CasePair, *, worse: bool) -> Change:
        """Return a new failure if `worse`, and otherwise a fix. A fix is tested as a failure in reverse."""
        if worse:
            p_values, counts = self._decreases, list(pair.rates.values())
            failing, is_widespread = pair.new, self._broke > self._fixed
            details = _failure(pair.new, _checks_failing_only_in(pair.new, pair.old))
        else:
            p_values, counts = self._increases, [(new, old) for old, new in pair.rates.values()]
            failing, is_widespread = pair.old, self._fixed > self._broke
            details = {"checks": tuple(check.name for check in _checks_failing_only_in(pair.old, pair.new))}
        p_value = min((p_values[pair.id, name] for name in pair.rates if (pair.id, name) in p_values), default=None)
        known_flaky = _has_failed_repeatedly(failing, self._flaky.get(pair.id))
        verdict, reason = self._verdict(pair, counts, p_value, known_flaky=known_flaky)

        # A latency check is scored over all trials, so the trials' own outcomes say nothing about it.
        fails_latency = any(check.dimension == "latency" and check.outcome == "fail" for check in pair.new.checks)
        if worse and fails_latency and pair.id in self._slowdowns and not is_significant(p_value):
            verdict, reason, p_value = "confirmed", "the case is slower", self._slowdowns[pair.id].p_value
        elif verdict == "noise" and not known_flaky and (fails_latency or pair.old.outcome == pair.new.outcome):
            verdict, reason = "unconfirmed", pair.describe_trials()
        elif verdict == "noise" and is_widespread:
            verb = "broke" if worse else "were fixed"
            verdict, reason = "unconfirmed", f"chance could explain this case alone, but many cases {verb} with it"
        return pair.change(verdict=verdict, reason=reason, p_value=p_value, **details)

    def _verdict(
        self, pair: _CasePair, counts: Sequence[_Counts], p_value: float | None, *, known_flaky: bool
    ) -> tuple[ChangeVerdict, str]:
        """Return the verdict on a decrease in `counts`, and the reason for it."""
        trials = pair.describe_trials()
        if is_significant(p_value):
            return "confirmed", trials
        if pair.edited or not counts or {pair.old.outcome, pair.new.outcome} - {"pass", "fail"}:
            return "unconfirmed", trials
        history = self._flaky.get(pair.id)
        if all(decrease_p_value(old, new) > _NOISE_P_VALUE for old, new in counts):
            if history and known_flaky:
                return "noise", f"the case was already flaky in the {count(history.runs, 'run')} before"
            if any(map(_trials_disagree, counts)):
                return "noise", "the case's trials vary this much by chance"
        return "unconfirmed", f"{trials}; the case has been flaky before" if history else trials


def _failing_checks(case: CaseResult) -> dict[tuple[str, int], CheckResult]:
    """Return the failing checks, keyed by name and by position among the checks of that name."""
    seen: Counter[str] = Counter()
    failing = {}
    for check in case.checks:
        seen[check.name] += 1
        if check.outcome == "fail":
            failing[check.name, seen[check.name]] = check
    return failing


def _checks_failing_only_in(case: CaseResult, other: CaseResult) -> list[CheckResult]:
    """Return the checks that fail in `case` but not in `other`. Same-named checks match by position or expectation."""
    others = _failing_checks(other)
    expectations = {(check.name, check.expected) for check in others.values()}
    return [
        check
        for key, check in _failing_checks(case).items()
        if key not in others and (check.name, check.expected) not in expectations
    ]


def _has_failed_repeatedly(case: CaseResult, history: FlakyCase | None) -> bool:
    """Return whether the case has failed these same checks repeatedly. A single earlier failure may have been real."""
    if not history or not (history.failing_spells > 1 or (history.mixed_runs and history.failing_spells)):
        return False
    # The history knows checks only by name, so it cannot say which of two same-named checks failed.
    names = Counter(check.name for check in case.checks)
    return all(name in history.failed_checks and names[name] == 1 for name, _ in _failing_checks(case))


def _trials_disagree(counts: _Counts) -> bool:
    has_enough_trials = all(trials >= _MIN_TRIALS_FOR_NOISE for _, trials in counts)
    return has_enough_trials and any(0 < hits < trials for hits, trials in counts)


def _success_rates(case: CaseResult, trials: Sequence[TrialResult]) -> dict[str, Count]:
    """Return an eval's overall rates, turned so that higher is better, or else the rate of passing trials."""
    rates = {}
    for rate in case.rates:
        if rate.prompt or not rate.trials:
            continue
        name, hits = rate.name, rate.hits
        if rate.lower_is_better:
            name, hits = f"trials free of {name}", rate.trials - hits
        rates[" ".join(filter(None, (rate.arm, rate.skill, name)))] = (hits, rate.trials)
    outcomes = [trial.outcome for trial in trials if trial.outcome in ("pass", "fail")]
    if outcomes and not rates:
        rates["passing trials"] = (outcomes.count("pass"), len(outcomes))
    return rates


def _most_common_classes(case: CaseResult) -> set[str]:
    highest = max(case.classes.values(), default=0)
    return {name for name, number in case.classes.items() if number == highest}


def _latencies(trials: Sequence[TrialResult]) -> list[float]:
    return [trial.latency_ms for trial in trials if trial.latency_ms is not None]


def _describe_outcome(case: CaseResult) -> str:
    return case.outcome if case.trials == 1 or case.rates else f"{case.outcome} ({case.passed_trials}/{case.trials})"


def _describe_classes(case: CaseResult) -> str:
    classes = (name if case.trials == 1 else f"{name} x{number}" for name, number in case.classes.items())
    return shorten(", ".join(classes), 120) or "no class"


def _failure(case: CaseResult, checks: Sequence[CheckResult] = ()) -> dict[str, Any]:
    """Return the fields of a `Change` that explain `checks`, or by default all checks that did not pass."""
    checks = checks or sorted(case.unmet, key=lambda check: check.outcome != case.outcome)
    if not checks:
        return {}
    return {"checks": tuple(check.name for check in checks), "message": checks[0].message, "rerun": case.rerun}


def _summarize(run: SavedRun, other: SavedRun) -> RunSummary:
    result = run.result
    has_all_cases = other.trials.keys() <= run.trials.keys()
    return RunSummary(
        name=run.name.encode(errors="replace").decode(),
        run_dir=result.run_dir.encode(errors="replace").decode(),
        started_at=result.started_at,
        finished=not result.interrupted,
        counts=result.counts,
        latency_ms=result.latency_ms,
        cost_usd=result.cost_usd,
        target=run.target.name,
        partial=run.scope.partial if has_all_cases else run.scope.partial_beside(other.scope),
    )


def _widespread_flips(pairs: Iterable[_CasePair]) -> tuple[int, int]:
    """Return how many cases broke and how many were fixed, or zeros if chance explains the difference."""
    flips = Counter((pair.old.outcome, pair.new.outcome) for pair in pairs if not pair.edited)
    broke, fixed = flips["pass", "fail"], flips["fail", "pass"]
    signs = [1] * max(broke, fixed) + [-1] * min(broke, fixed)
    if broke != fixed and is_significant(wilcoxon_signed_rank(signs, "greater")):
        return broke, fixed
    return 0, 0


def _notes(before: SavedRun, after: SavedRun, pairs: list[_CasePair]) -> Iterator[str]:
    if not pairs:
        yield "the two runs have no case in common"
    if before.path == after.path:
        yield "this compares a run with itself"
    elif before.result.started_at > after.result.started_at:
        yield "the first run is the later one, so a fix shows as a new failure"
    yield from (f"{run.name} did not finish" for run in (before, after) if run.result.interrupted)
    if not all(pair.same_target for pair in pairs):
        yield "the two runs used different targets, so a change may be a difference between the targets"
    broke, fixed = _widespread_flips(pairs)
    if broke or fixed:
        yield f"{count(broke, 'case')} broke and {fixed:,} got fixed, which chance does not explain"
    if edited := sum(bool(pair.edited) for pair in pairs):
        yield f"edited between the runs: {count(edited, 'case')}"
    models = {(pair.old.model, pair.new.model) for pair in pairs if pair.old.model != pair.new.model}
    yield from (f"the model changed from {old or 'none'} to {new or 'none'}" for old, new in sorted(models))
