"""Scoring a run's saved traces with today's cases. Nothing is run, sent or paid for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from dryrig.cases.case import Case
from dryrig.cases.conversations import conversations, with_what_they_need
from dryrig.cases.discovery import LOCK_NAME, find_cases, select
from dryrig.cases.free_checks import is_left_for_eval, with_free_checks
from dryrig.checks.causes import names
from dryrig.config import Config, find_config
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.outcomes import CheckResult, worst
from dryrig.core.redaction import Redactor
from dryrig.core.trace import Trace
from dryrig.evals import setups
from dryrig.files.documents import display_path
from dryrig.files.storage import STATE_FOLDER
from dryrig.runner.commands import left_for_eval, with_rerun
from dryrig.runner.scoring import case_result, not_run
from dryrig.runner.trial import errored, scored
from dryrig.runner.turns import doubt_after
from dryrig.runs.assembly import assembled
from dryrig.runs.derived import moved_to, new_folder
from dryrig.runs.expenses import carry_spending
from dryrig.runs.folder import SavedTrial, Selection
from dryrig.runs.masked_traces import MASK, allowing_for_masks
from dryrig.runs.plan import plan_of, write_plan
from dryrig.runs.reader import RESCORED, SavedRun
from dryrig.runs.results import RunResult, TrialResult

_NEW = "not rescored, because the run does not hold the case"
_CHANGED = "not rescored, because the input changed since the run"
_REWIRED = "not rescored, because the settings under [pipeline] that shape the input or read the answer changed"
_HISTORY = "not rescored, because the earlier turns of the conversation changed since the run"
_TOO_FEW = "not rescored, because the run holds fewer trials than are asked for"
_NO_TRACE = "not rescored, because the run saved no trace"
_RERUN_OPTIONS = ("model", "base_url", "judge_model", "judge_url", "trials", "url")
# What is known of a trial beside its trace.
_RECORDED = ("latency_ms", "cost_usd", "cost_source", "conversation", "refused", "model", "route")


def rescore(run: SavedRun, paths: Sequence[Path], config: Config, warn: Callable[[str], None]) -> RunResult:
    """The result is saved as a run of its own, apart from the history, since it is no new evidence."""
    if not run.is_evidence:
        raise InvalidInput(f"{run.name} only checked a lock file, and holds no trace; run `dryrig eval --check` again")
    config, selection, found = _todays_cases(run, paths, config, warn)
    # A case that the run had stays in, even if a lost tag or a new rubric would now leave it out.
    wanted = {*run.trials, *(case.id for case in select(found, selection.filters, None, live=selection.live))}
    suite = with_what_they_need((case for case in found if case.id in wanted), found)
    # Shards are dealt anew when cases come and go, so the run keeps the cases that it had.
    elsewhere = {case.id for case in run.plan.elsewhere}
    if selection.shard and not elsewhere and selection.shard[1] > 1:
        elsewhere = {case.id for case in suite} - run.trials.keys()
    cases = [case for case in suite if case.id not in elsewhere]
    if not any(case.id in run.trials for case in cases):
        raise InvalidInput(f"today's case files hold none of the cases of {run.name}; give their PATH after the run")
    # A rubric that the run left for `dryrig eval` still is. A new one has no grade, and is inconclusive.
    ungraded = {case.id for case in run.result.cases if any(map(is_left_for_eval, case.checks))}
    today = _Today(run, config, selection, suite)
    scorer = _Scorer(run, [with_free_checks(case) if case.id in ungraded else case for case in cases], selection, today)
    selection = msgspec.structs.replace(selection, is_max_cost_known=not run.may_have_lost_its_limit)
    with new_folder(config.root, selection, RESCORED) as folder:
        with folder.appending():
            for saved in run.saved_trials():
                if again := scorer.score(saved):
                    scorer.keep(folder.append(*again, scorer.redactor))
        result = scorer.result()
        trials = {case.id: case.trials for case in result.cases}
        planned = {one.id: today.rescored(one.id, one.setup) for one in (*run.plan.cases, *run.plan.elsewhere)}
        write_plan(folder.path, plan_of(cases, trials, suite, planned, run.plan.target))
        carry_spending([run.folder], folder)
    left_out = () if all(case.spends for case in suite) else result.left_out
    left_out += tuple(case.id for case in result.eval_cases)
    return msgspec.structs.replace(result, run_dir=str(folder.path), left_out=left_out)


def _todays_cases(
    run: SavedRun, paths: Sequence[Path], config: Config, warn: Callable[[str], None]
) -> tuple[Config, Selection, list[Case]]:
    """From the project that the folder lies in. One that came from another machine lies in none, and gets this one."""
    selection = moved_to(config.root, run.folder)
    if paths:
        selection = msgspec.structs.replace(selection, paths=tuple(map(os.path.abspath, paths)))
    elif run.path.parent.parent.name == STATE_FOLDER:
        own = find_config(run.path.parents[2])
        if own.root == run.path.parents[2] != config.root and _has_more_than_runs(own.root):
            config, selection = own, run.folder.selection
    if not paths and (gone := next((path for path in selection.paths if not os.path.lexists(path)), None)):
        raise InvalidInput(
            "the run's cases are no longer here; give their PATH after the run", Place(display_path(gone))
        )
    return config, selection, find_cases([Path(path) for path in selection.paths], config, warn)


def _has_more_than_runs(project: Path) -> bool:
    return any(not name.startswith((".", "harness-")) for name in os.listdir(project))


class _Today:
    """What each case would be tested against now, as far as that can be told with no key and no call."""

    def __init__(self, run: SavedRun, config: Config, selection: Selection, cases: Sequence[Case]) -> None:
        lock = config.root / LOCK_NAME if selection.live else None
        reader = setups.Setups(config, selection, cases, url=selection.url, lock=lock)
        self._setups = {case.id: reader.of(case) for case in cases}
        self._compared = [setups.FILES, setups.PIPELINE, setups.CLI]
        # Another machine has other git-ignored files.
        if run.path.is_relative_to(config.root / STATE_FOLDER):
            self._compared.append(setups.LOCAL_FILES)

    def change(self, trial: TrialResult) -> str | None:
        changed = setups.differences(trial.setup, self._setups[trial.case], self._compared)
        return setups.NAMES[changed[0]] if changed else None

    def rescored(self, name: str, setup: str) -> str:
        """The setup of a trial once today's checks have scored it."""
        parts = setups.parts_of(setup)
        if not parts or name not in self._setups:
            return setup
        return setups.joined(parts | {setups.CHECKS: setups.parts_of(self._setups[name])[setups.CHECKS]})


class _Scorer:
    def __init__(self, run: SavedRun, cases: Sequence[Case], selection: Selection, today: _Today) -> None:
        self._today = today
        self._run, self._selection, self._cases = run, selection, {case.id: case for case in cases}
        self.redactor = Redactor({secret for case in cases for secret in case.secrets})
        self._conversations = conversations(cases)
        self._before = {case.id: turns[:at] for turns in self._conversations for at, case in enumerate(turns)}
        # For each conversation that was played, its turns so far. One that was not rescored stands as None.
        self._played: dict[str, list[TrialResult | None]] = {}
        self._kept: dict[tuple[str, int], TrialResult] = {}
        self._reasons: dict[str, str] = {}

    def score(self, saved: SavedTrial) -> tuple[TrialResult, Trace | None] | None:
        old, case = saved.result, self._cases.get(saved.result.case)
        earlier = self._played.setdefault(old.conversation, []) if old.conversation else []
        trace = self._run.trace_of(saved) if case else None
        if not case or (reason := self._why_not(case, old, trace, earlier)):
            self._reasons[old.case] = reason if case else ""
            earlier.append(None)
            return None
        new = old
        if trace and old.latency_ms is not None:
            doubts = [doubt_after(turn.case) for turn in earlier if turn and turn.outcome != "pass"][:1]
            recorded = {name: getattr(old, name) for name in _RECORDED}
            new = msgspec.structs.replace(self._rows(case, saved, trace, doubts), **recorded)
        new = msgspec.structs.replace(
            new,
            fingerprint=case.fingerprint,
            input_fingerprint=case.input_fingerprint,
            setup=self._today.rescored(case.id, old.setup),
        )
        earlier.append(new)
        return new, trace

    def keep(self, result: TrialResult) -> None:
        self._kept[result.case, result.trial] = result

    def _why_not(self, case: Case, old: TrialResult, trace: Trace | None, earlier: list[TrialResult | None]) -> str:
        if old.fingerprint != case.fingerprint:
            if old.fingerprint.partition("+")[2] != case.fingerprint.partition("+")[2]:
                return _REWIRED
            if not old.input_fingerprint or old.input_fingerprint != case.input_fingerprint:
                return _CHANGED
            # This check brings its own input.
            was_guard = any(row.name == "guard_stops" for row in old.checks)
            if old.latency_ms is not None and was_guard != any(named.name == "guard_stops" for named in case.checks):
                return _CHANGED
        if change := self._today.change(old):
            return f"not rescored, because {change} changed since the run"
        if [turn and turn.case for turn in earlier] != [turn.id for turn in self._before[case.id]]:
            return _HISTORY
        return _NO_TRACE if trace is None and old.latency_ms is not None else ""

    def _rows(self, case: Case, saved: SavedTrial, trace: Trace, doubts: list[CheckResult]) -> TrialResult:
        try:
            result = scored(case, saved.result.trial, trace, doubts)
        except Exception as error:
            return errored(case, saved.result.trial, error)[0]
        if MASK not in bytes(saved.trace):
            return result
        rows = tuple(allowing_for_masks(case, trace, result.checks, saved.result.checks, self.redactor))
        return msgspec.structs.replace(result, checks=rows, outcome=worst({row.outcome for row in rows}))

    def result(self) -> RunResult:
        trials_of: dict[str, list[TrialResult]] = {}
        recorded = {case.id: case.trials for case in self._run.plan.cases}
        for turns in self._conversations:
            # Asking for fewer trials than were recorded drops none, since the dropped one might be the failure.
            wanted = max(max(case.planned(self._selection.trials), recorded.get(case.id, 0)) for case in turns)
            for case in turns:
                reason = self._reason(case.id)
                numbers = range(1, wanted + 1)
                trials_of[case.id] = [self._kept.get((case.id, n)) or not_run(case, n, reason) for n in numbers]
        cases = list(self._cases.values())
        scored_cases = [case_result(case, trials_of) for case in cases]
        results = with_rerun(cases, scored_cases, self._rerun_options(), live=self._selection.live)
        was = self._run.result
        result = msgspec.structs.replace(
            assembled(list(results), trials_of),
            started_at=was.started_at,
            duration_ms=was.duration_ms,
            command=was.command,
            cost_usd=was.cost_usd,
            known_cost_usd=was.known_cost_usd,
            left_out=() if self._selection.live else left_for_eval(cases, scored_cases),
            eval_cases=tuple(case for case in was.eval_cases if case.id not in self._cases),
            notes=tuple(self._notes(trials_of)),
        )
        return self.redactor.clean(result)

    def _reason(self, name: str) -> str:
        return self._reasons.get(name) or (_TOO_FEW if name in self._run.trials else _NEW)

    def _rerun_options(self) -> list[str]:
        given = ((name, getattr(self._selection, name)) for name in _RERUN_OPTIONS)
        # A URL that may hold a key is saved as empty.
        pairs = ((f"--{name.replace('_', '-')}", str(value or "URL")) for name, value in given if value is not None)
        return [word for pair in pairs for word in pair]

    def _notes(self, trials_of: dict[str, list[TrialResult]]) -> Iterator[str]:
        yield f"rescored from {self._run.name}: nothing was run, and timings and costs are as recorded"
        left_out: dict[str, list[str]] = {}
        for name, trials in trials_of.items():
            if any((name, trial.trial) not in self._kept for trial in trials):
                left_out.setdefault(self._reason(name), []).append(name)
        yield from (f"{reason}: {names(ids)}" for reason, ids in left_out.items())
        if gone := [name for name in self._run.trials if name not in self._cases]:
            yield f"in the run, but no longer among the cases: {names(gone)}"
