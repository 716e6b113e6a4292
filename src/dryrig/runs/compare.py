"""What changed between two runs, and how sure that is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from dryrig.core.outcomes import CheckResult
from dryrig.core.significance import wilcoxon_signed_rank
from dryrig.core.statistics import Count
from dryrig.core.text import count, shorten
from dryrig.runs.changes import Change, Comparison, Flaky, Side, Verdict
from dryrig.runs.noise import LEVEL, chance_of_fall, falls, latency_drift
from dryrig.runs.reader import SavedRun, asked_alike
from dryrig.runs.results import CaseResult, TrialResult

_PASSING = "passing trials"
# Where trials disagree among themselves, a gap that chance gives this often is noise.
_USUAL = 0.2
_FEWEST_FOR_NOISE = 3

# A case's id, and the name of one of its rates.
_Key = tuple[str, str]
_Counts = tuple[Count, Count]


class _Pair(NamedTuple):
    old: CaseResult
    new: CaseResult
    old_trials: Sequence[TrialResult]
    new_trials: Sequence[TrialResult]
    edited: Literal["", "input", "checks"]
    same_target: bool

    def rates(self) -> dict[str, _Counts]:
        """How often things went well in each run."""
        old, new = _rates(self.old, self.old_trials), _rates(self.new, self.new_trials)
        return {name: (old[name], new[name]) for name in new if name in old}


def _pair(before: SavedRun, after: SavedRun, old: CaseResult, new: CaseResult) -> _Pair:
    old_trials, new_trials = before.trials.get(old.id, ()), after.trials.get(new.id, ())
    edited: Literal["", "input", "checks"] = ""
    if old_trials and new_trials and not before.versions[old.id].is_same_case(after.versions[new.id]):
        edited = "checks" if old_trials[0].input_fingerprint == new_trials[0].input_fingerprint != "" else "input"
    return _Pair(old, new, old_trials, new_trials, edited, asked_alike(before, after, old, new))


def _failing_only_in(case: CaseResult, other: CaseResult) -> list[CheckResult]:
    """Checks may share a name, so one is also known by what it expects, or by its place among those of its name."""
    theirs = dict(_failing(other))
    expectations = {(check.name, check.expected) for check in theirs.values()}
    return [
        check
        for place, check in _failing(case)
        if place not in theirs and (check.name, check.expected) not in expectations
    ]


def _failing(case: CaseResult) -> Iterator[tuple[tuple[str, int], CheckResult]]:
    seen: Counter[str] = Counter()
    for check in case.checks:
        seen[check.name] += 1
        if check.outcome == "fail":
            yield (check.name, seen[check.name]), check


def compare(before: SavedRun, after: SavedRun, flaky: Iterable[Flaky] = ()) -> Comparison:
    """`flaky` is from the history before `after`, so that a regression cannot excuse itself."""
    old, new = ({case.id: case for case in run.result.cases} for run in (before, after))
    pairs = {name: _pair(before, after, old[name], case) for name, case in new.items() if name in old}
    first, second = _side(before, after), _side(after, before)
    # Its past on one target says nothing of how a case differs on another.
    judge = _Judge(pairs, {case.id: case for case in flaky if case.id in pairs and pairs[case.id].same_target})
    was, reason = ("not run", "the earlier run was partial") if first.partial else ("absent", "a new case")
    lists: dict[str, list[Any]] = {}
    for pair in pairs.values():
        for heading, change in judge.changes(pair):
            lists.setdefault(heading, []).append(change)
    for case in (case for name, case in new.items() if name not in old):
        change = Change(id=case.id, before=was, after=_state(case), reason=reason, **_unmet(case))
        lists.setdefault("added", []).append(change)
        if case.outcome != "pass":
            lists.setdefault("new_failures" if case.outcome == "fail" else "undecided", []).append(change)
    now = "not run" if second.partial else "absent"
    lists["removed"] = [Change(id=name, before=_state(old[name]), after=now) for name in old if name not in new]
    for changes in lists.values():
        changes.sort(key=lambda change: {"unconfirmed": 1, "noise": 2}.get(change.verdict, 0))
    worse = {change.id for change in lists.get("new_failures", ())}
    lists["still_failing"] = [name for name in pairs if new[name].outcome == "fail" and name not in worse]
    lists["latency_drift"] = judge.drifts
    found: dict[str, Any] = {heading: tuple(changes) for heading, changes in lists.items()}
    notes = tuple(_notes(before, after, pairs))
    return Comparison(before=first, after=second, compared=len(pairs), notes=notes, **found)


class _Judge:
    def __init__(self, pairs: dict[str, _Pair], flaky: dict[str, Flaky]) -> None:
        self._flaky = flaky
        self._trend = _widespread(pairs)
        self._rates = {name: pair.rates() for name, pair in pairs.items()}
        rates = {(name, rate): counts for name, its in self._rates.items() for rate, counts in its.items()}
        self._fell = falls(rates)
        self._rose = falls({key: (new, old) for key, (old, new) in rates.items()})
        self._shares = {name: _share_of_old_class(pair) for name, pair in pairs.items() if pair.old.classes}
        self._left_class = falls(self._shares)
        same_input = (pair for pair in pairs.values() if pair.edited != "input")
        self.drifts = latency_drift(
            {pair.new.id: (_times(pair.old_trials), _times(pair.new_trials)) for pair in same_input}
        )
        self._slower = {
            one.id: one for one in self.drifts if one.verdict == "confirmed" and one.after_ms > one.before_ms
        }

    def changes(self, pair: _Pair) -> Iterator[tuple[str, Change]]:
        name, was, now = pair.new.id, pair.old.outcome, pair.new.outcome
        fell, rose = self._confirmed(name, self._fell), self._confirmed(name, self._rose)
        if now == "fail" and (was != "fail" or fell or _failing_only_in(pair.new, pair.old)):
            yield "new_failures", self._outcome_change(pair, worse=True)
        elif now == "pass" and was != "pass":
            yield "fixes", self._outcome_change(pair, worse=False)
        elif now not in ("pass", "fail"):
            yield "undecided", _change(pair, **_unmet(pair.new))
        else:
            for rate, chance in (fell | rose).items():
                old, new = (f"{hits} of {trials}" for hits, trials in self._rates[name][rate])
                reason = f"{rate} {'fell' if rate in fell else 'rose'}"
                yield "rate_changes", _change(pair, old, new, verdict="confirmed", reason=reason, p_value=chance)
        if pair.old.classes and (pair.new.classes or _times(pair.new_trials)):
            p_value = self._left_class.get(name)
            if _is_confirmed(p_value) or _modes(pair.old).isdisjoint(_modes(pair.new)):
                wavers = name in self._flaky and next(iter(pair.new.classes), None) in self._flaky[name].classes
                verdict, reason = self._verdict(pair, [self._shares[name]], p_value, excused=wavers)
                old, new = _classes(pair.old), _classes(pair.new)
                yield "class_changes", _change(pair, old, new, verdict=verdict, reason=reason, p_value=p_value)

    def _confirmed(self, name: str, p_values: dict[_Key, float]) -> dict[str, float]:
        return {rate: p_values[name, rate] for rate in self._rates[name] if _is_confirmed(p_values.get((name, rate)))}

    def _outcome_change(self, pair: _Pair, *, worse: bool) -> Change:
        name, rates = pair.new.id, self._rates[pair.new.id]
        tested = self._fell if worse else self._rose
        p_value = min((tested[name, rate] for rate in rates if (name, rate) in tested), default=None)
        counts = [one if worse else (one[1], one[0]) for one in rates.values()]
        checks = _failing_only_in(pair.new, pair.old) if worse else _failing_only_in(pair.old, pair.new)
        over_trials = any(check.dimension == "latency" and check.outcome == "fail" for check in pair.new.checks)
        excused = _is_habit(pair.new if worse else pair.old, self._flaky.get(name))
        verdict, reason = self._verdict(pair, counts, p_value, excused=excused)
        if worse and over_trials and name in self._slower and not _is_confirmed(p_value):
            verdict, reason, p_value = "confirmed", "it is slower", self._slower[name].p_value
        elif verdict == "noise" and not excused and (over_trials or pair.old.outcome == pair.new.outcome):
            verdict, reason = "unconfirmed", _trials(pair)
        elif verdict == "noise" and self._trend and self._trend.worse == worse:
            turn = "broke" if worse else "were fixed"
            verdict, reason = "unconfirmed", f"chance could explain it alone, but many cases {turn} with it"
        details = _unmet(pair.new, checks) if worse else {"checks": tuple(check.name for check in checks)}
        return _change(pair, verdict=verdict, reason=reason, p_value=p_value, **details)

    def _verdict(
        self, pair: _Pair, counts: Sequence[_Counts], p_value: float | None, *, excused: bool
    ) -> tuple[Verdict, str]:
        if _is_confirmed(p_value):
            return "confirmed", _trials(pair)
        past = self._flaky.get(pair.new.id)
        if pair.edited or not counts or {pair.old.outcome, pair.new.outcome} - {"pass", "fail"}:
            return "unconfirmed", _trials(pair)
        usual = min(chance_of_fall(*one) for one in counts) > _USUAL
        if usual and past and excused:
            return "noise", f"it was already flaky in the {count(past.runs, 'run')} before"
        if usual and any(map(_varies, counts)):
            return "noise", "its trials vary this much by chance"
        return "unconfirmed", _trials(pair) + ("; it has wavered before" if past else "")


def _is_habit(case: CaseResult, past: Flaky | None) -> bool:
    """Whether it has failed these same checks time and again. One earlier failure may have been a real one."""
    if not past or not (past.failing_spells > 1 or (past.mixed_runs and past.failing_spells)):
        return False
    # The history knows a check only by its name, so it cannot say which of two with one name used to fail.
    names = Counter(check.name for check in case.checks)
    return all(check.name in past.failed_checks and names[check.name] == 1 for _, check in _failing(case))


def _is_confirmed(p_value: float | None) -> bool:
    return p_value is not None and p_value <= LEVEL


def _varies(counts: _Counts) -> bool:
    return all(trials >= _FEWEST_FOR_NOISE for _, trials in counts) and any(
        0 < hits < trials for hits, trials in counts
    )


def _rates(case: CaseResult, trials: Sequence[TrialResult]) -> dict[str, Count]:
    rates = {
        " ".join(
            filter(None, (rate.arm, rate.skill, f"trials free of {rate.name}" if rate.lower_is_better else rate.name))
        ): (
            rate.trials - rate.hits if rate.lower_is_better else rate.hits,
            rate.trials,
        )
        for rate in case.rates
        if not rate.prompt and rate.trials
    }
    outcomes = [trial.outcome for trial in trials if trial.outcome in ("pass", "fail")]
    return rates or ({_PASSING: (outcomes.count("pass"), len(outcomes))} if outcomes else {})


def _share_of_old_class(pair: _Pair) -> _Counts:
    usual = next(iter(pair.old.classes))
    old, new = (
        (case.classes.get(usual, 0), max(len(_times(trials)), sum(case.classes.values())))
        for case, trials in ((pair.old, pair.old_trials), (pair.new, pair.new_trials))
    )
    return old, new


def _modes(case: CaseResult) -> set[str]:
    most = max(case.classes.values(), default=0)
    return {name for name, number in case.classes.items() if number == most}


def _times(trials: Sequence[TrialResult]) -> list[float]:
    return [trial.latency_ms for trial in trials if trial.latency_ms is not None]


def _trials(pair: _Pair) -> str:
    if pair.old.trials == pair.new.trials == 1:
        return "one trial against one"
    return f"{count(pair.old.trials, 'trial')} against {pair.new.trials}"


def _state(case: CaseResult) -> str:
    return case.outcome if case.trials == 1 or case.rates else f"{case.outcome} ({case.passed_trials}/{case.trials})"


def _classes(case: CaseResult) -> str:
    spread = (name if case.trials == 1 else f"{name} x{number}" for name, number in case.classes.items())
    return shorten(", ".join(spread), 120) or "no class"


def _unmet(case: CaseResult, newly_failing: Sequence[CheckResult] = ()) -> dict[str, Any]:
    if not (unmet := newly_failing or sorted(case.unmet, key=lambda check: check.outcome != case.outcome)):
        return {}
    return {"checks": tuple(check.name for check in unmet), "message": unmet[0].message, "rerun": case.rerun}


def _change(pair: _Pair, before: str = "", after: str = "", **details: Any) -> Change:
    before, after = before or _state(pair.old), after or _state(pair.new)
    return Change(id=pair.new.id, before=before, after=after, edited=pair.edited, **details)


def _side(run: SavedRun, other: SavedRun) -> Side:
    result = run.result
    holds_all = other.trials.keys() <= run.trials.keys()
    return Side(
        name=run.name.encode(errors="replace").decode(),
        run_dir=result.run_dir.encode(errors="replace").decode(),
        started_at=result.started_at,
        finished=not result.interrupted,
        counts=result.counts,
        latency_ms=result.latency_ms,
        cost_usd=result.cost_usd,
        target=run.target.name,
        partial=run.scope.partial if holds_all else run.scope.partial_beside(other.scope),
    )


class _Trend(NamedTuple):
    broke: int
    fixed: int

    @property
    def worse(self) -> bool:
        return self.broke > self.fixed


def _widespread(pairs: dict[str, _Pair]) -> _Trend | None:
    """None unless more cases turned one way than chance gives."""
    turns = [(pair.old.outcome, pair.new.outcome) for pair in pairs.values() if not pair.edited]
    trend = _Trend(turns.count(("pass", "fail")), turns.count(("fail", "pass")))
    fewer, more = sorted(trend)
    return trend if more > fewer and wilcoxon_signed_rank([1] * more + [-1] * fewer, "greater") <= LEVEL else None


def _notes(before: SavedRun, after: SavedRun, pairs: dict[str, _Pair]) -> Iterator[str]:
    if not pairs:
        yield "the two runs have no case in common"
    if before.path == after.path:
        yield "this is one run, compared with itself"
    elif before.result.started_at > after.result.started_at:
        yield "the first run is the later one, so a fix shows as a new failure"
    yield from (f"{run.name} did not reach its end" for run in (before, after) if run.result.interrupted)
    if not all(pair.same_target for pair in pairs.values()):
        yield "the two runs asked different targets, so a change may be a difference between those"
    if trend := _widespread(pairs):
        yield f"{count(trend.broke, 'case')} broke and {trend.fixed:,} got fixed, which is more than chance gives"
    if edited := sum(bool(pair.edited) for pair in pairs.values()):
        yield f"edited between the runs: {count(edited, 'case')}"
    models = {(pair.old.model, pair.new.model) for pair in pairs.values() if pair.old.model != pair.new.model}
    yield from (f"the model changed from {old or 'none'} to {new or 'none'}" for old, new in sorted(models))
