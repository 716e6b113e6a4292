"""The rules for which saved trials the current cases can score, and the run that results."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from dryrig.cases.case import Case, is_skipped_rubric, without_models
from dryrig.cases.conversations import conversations, with_dependencies
from dryrig.cases.discovery import LOCK_NAME, find_cases, select
from dryrig.checks.evidence.causes import names
from dryrig.config import Config, find_config
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.trace import Trace
from dryrig.evals.evidence import MASK
from dryrig.evals.scoring import score_eval_case, score_eval_trial, with_cell
from dryrig.files.documents import display_path
from dryrig.files.storage import STATE_FOLDER, write_atomically
from dryrig.rescore.masks import allow_for_masks
from dryrig.runner.api import make_redactor
from dryrig.runner.inputs.setup_hashes import SetupHasher
from dryrig.runner.trial import after_failed_turn, error_trial, with_rows
from dryrig.runs.folder import RESCORED, RunFolder, SavedTrial, mask_trial
from dryrig.runs.hashes import describe_setup_changes, format_setup, parse_setup
from dryrig.runs.plan import make_plan, write_plan
from dryrig.runs.reader import SavedRun
from dryrig.runs.results import RunResult, TrialResult
from dryrig.runs.scoring import excused_cases, skipped_trial, summarize_run, with_reruns
from dryrig.runs.selection import Selection

_INPUT_CHANGED = "the input changed since the run"
# The fields of a trial that scoring its trace again must not change.
_RECORDED_FIELDS = ("latency_ms", "cost_usd", "cost_source", "conversation", "refused", "model", "route")


def rescore_run(run: SavedRun, paths: Sequence[Path], config: Config, warn: Callable[[str], None]) -> RunResult:
    """Score `run` again, and save the result as a run of its own. It stays out of the history, as it is not new."""
    if not run.is_evidence:
        raise InvalidInput(f"{run.name} only checked a lock file, and holds no trace; run `dryrig eval --check` again")
    config, selection = _locate_cases(run, paths, config)
    found = find_cases([Path(path) for path in selection.paths], config, warn)
    # A case that the run had stays in, even if a removed tag or a new rubric would exclude it.
    wanted = {*run.trials, *(case.id for case in select(found, selection.filters, None, live=selection.live))}
    all_shards = with_dependencies((case for case in found if case.id in wanted), found)
    # Cases move between shards as others come and go, so the run keeps the cases that it had.
    elsewhere = {case.id for case in run.plan.elsewhere}
    if selection.shard and not elsewhere and selection.shard[1] > 1:
        elsewhere = {case.id for case in all_shards} - run.trials.keys()
    cases = [case for case in all_shards if case.id not in elsewhere]
    if not any(case.id in run.trials for case in cases):
        raise InvalidInput(
            f"the current case files hold none of the cases of {run.name}; give their PATH after the run"
        )

    lock = config.root / LOCK_NAME if selection.live else None
    hasher = SetupHasher(config, all_shards, url=selection.url, lock=lock)
    setups = {case.id: hasher.setup_of(case) for case in all_shards}
    # A rubric that the run left for `dryrig eval` is still skipped. A new one has no grade, and is inconclusive.
    ungraded = {case.id for case in run.result.cases if any(map(is_skipped_rubric, case.checks))}
    rescorer = _Rescorer(run, [without_models(case) if case.id in ungraded else case for case in cases], setups, config)
    selection = replace(selection, is_max_cost_known=not run.may_have_lost_its_limit)
    with RunFolder.derive(config.root, selection, RESCORED, [run.folder]) as folder:
        write_atomically(folder.trials_file, rescorer.score_trials())
        result = rescorer.result(selection)
        trials = {case.id: case.trials for case in result.cases}
        planned = (*run.plan.cases, *run.plan.elsewhere)
        new_setups = {case.id: _with_current_checks(case.setup, setups.get(case.id)) for case in planned}
        write_plan(folder.path, make_plan(cases, trials, all_shards, new_setups, run.plan.target))
    excused = excused_cases(result, all_shards)
    return replace(result, run_dir=str(folder.path), left_out=(*excused, *(case.id for case in result.eval_cases)))


def _locate_cases(run: SavedRun, paths: Sequence[Path], config: Config) -> tuple[Config, Selection]:
    """Return the project and paths of the cases: those of the project that holds the run, or else the current one."""
    selection = run.folder.selection_in(config.root)
    if paths:
        return config, replace(selection, paths=tuple(map(os.path.abspath, paths)))
    if run.path.parent.parent.name == STATE_FOLDER:
        own = find_config(run.path.parents[2])
        is_elsewhere = own.root == run.path.parents[2] != config.root
        # A folder that holds only runs and reports, such as a CI artifact, is no project.
        if is_elsewhere and any(not name.startswith((".", "harness-")) for name in os.listdir(own.root)):
            config, selection = own, run.folder.selection
    for path in selection.paths:
        if not os.path.lexists(path):
            message = "the run's cases are no longer here; give their PATH after the run"
            raise InvalidInput(message, Place(display_path(path)))
    return config, selection


def _with_current_checks(saved_setup: str, current_setup: str | None) -> str:
    """Return the setup that a trial has once the current checks have scored it."""
    parts = parse_setup(saved_setup)
    if not parts or current_setup is None:
        return saved_setup
    return format_setup(parts | {"checks": parse_setup(current_setup)["checks"]})


class _Rescorer:
    """Scores the saved trials of `run` with `cases`, whose current setups are in `setups`."""

    def __init__(self, run: SavedRun, cases: Sequence[Case], setups: dict[str, str], config: Config) -> None:
        self._run = run
        self._cases = {case.id: case for case in cases}
        self._setups = setups
        self._compared_parts = ["files", "pipeline", "cli"]
        # Another machine has other git-ignored files.
        if run.path.is_relative_to(config.root / STATE_FOLDER):
            self._compared_parts.append("local")
        self._redactor = make_redactor(cases)
        self._conversations = conversations(cases)
        self._earlier_ids = {
            case.id: [turn.id for turn in turns[:position]]
            for turns in self._conversations
            for position, case in enumerate(turns)
        }
        self._rescored: dict[tuple[str, int], TrialResult] = {}
        # Why the missing trials of each case were not rescored.
        self._skip_reasons = dict.fromkeys(self._cases, "the run does not hold the case")
        self._skip_reasons |= dict.fromkeys(run.trials, "the run holds fewer trials than are asked for")

    def score_trials(self) -> Iterator[bytes]:
        """Score each saved trial that is still valid, and yield its line for `trials.jsonl`."""
        # The turns so far of each saved conversation, with None for one that was not rescored.
        histories: dict[str, list[TrialResult | None]] = {}
        for saved in self._run.saved_trials():
            old, new = saved.result, None
            history = histories.setdefault(old.conversation, []) if old.conversation else []
            if case := self._cases.get(old.case):
                trace = self._run.trace_of(saved)
                if reason := self._why_not_scorable(case, old, trace, history):
                    self._skip_reasons[case.id] = reason
                else:
                    new, line = mask_trial(self._score(case, saved, trace, history), trace, self._redactor)
                    self._rescored[case.id, old.trial] = new
                    yield line + b"\n"
            history.append(new)

    def _why_not_scorable(
        self, case: Case, old: TrialResult, trace: Trace | None, history: list[TrialResult | None]
    ) -> str | None:
        """Return why a saved trial says nothing about the current case, or None if it can be scored."""
        if old.fingerprint != case.fingerprint:
            if old.fingerprint.partition("+")[2] != case.fingerprint.partition("+")[2]:
                return "the settings under [pipeline] that shape the input or read the answer changed"
            if not old.input_fingerprint or old.input_fingerprint != case.input_fingerprint:
                return _INPUT_CHANGED
            # This check brings its own input.
            was_guard = any(row.name == "guard_stops" for row in old.checks)
            if old.latency_ms is not None and was_guard != any(named.name == "guard_stops" for named in case.checks):
                return _INPUT_CHANGED
        if changes := describe_setup_changes(old.setup, self._setups[case.id], self._compared_parts):
            return f"{changes[0]} changed since the run"
        if [turn and turn.case for turn in history] != self._earlier_ids[case.id]:
            return "the earlier turns of the conversation changed since the run"
        return "the run saved no trace" if trace is None and old.latency_ms is not None else None

    def _score(
        self, case: Case, saved: SavedTrial, trace: Trace | None, history: list[TrialResult | None]
    ) -> TrialResult:
        old = new = saved.result
        if trace and old.latency_ms is not None:
            try:
                new = score_eval_trial(case, old.trial, trace)
            except Exception as error:
                new = with_cell(case, error_trial(case, old.trial, error)[0])
            if MASK in bytes(saved.trace):
                new = with_rows(new, list(allow_for_masks(case, trace, new.checks, old.checks, self._redactor)))
            if failed_turns := [turn.case for turn in history if turn and turn.outcome != "pass"]:
                new = after_failed_turn(new, failed_turns[0])
            new = replace(new, **{name: getattr(old, name) for name in _RECORDED_FIELDS})
        setup = _with_current_checks(old.setup, self._setups[case.id])
        return replace(new, fingerprint=case.fingerprint, input_fingerprint=case.input_fingerprint, setup=setup)

    def result(self, selection: Selection) -> RunResult:
        """Return the rescored run, with the original's times and costs."""
        trials: dict[str, list[TrialResult]] = {}
        skipped: dict[str, list[str]] = {}
        recorded = {case.id: case.trials for case in self._run.plan.cases}
        for turns in self._conversations:
            # Asking for fewer trials than were recorded drops none, since a dropped trial might be the failure.
            total = max(max(case.planned(selection.trials), recorded.get(case.id, 0)) for case in turns)
            for case in turns:
                reason = f"not rescored, because {self._skip_reasons[case.id]}"
                found = {number: self._rescored.get((case.id, number)) for number in range(1, total + 1)}
                trials[case.id] = [trial or skipped_trial(case, number, reason) for number, trial in found.items()]
                if not all(found.values()):
                    skipped.setdefault(reason, []).append(case.id)
        notes = [f"rescored from {self._run.name}: nothing was run, and timings and costs are as recorded"]
        notes += [f"{reason}: {names(ids)}" for reason, ids in skipped.items()]
        if removed := [name for name in self._run.trials if name not in self._cases]:
            notes.append(f"in the run, but no longer among the cases: {names(removed)}")
        cases, original = list(self._cases.values()), self._run.result
        result = replace(
            summarize_run([score_eval_case(case, trials) for case in cases], trials),
            started_at=original.started_at,
            duration_ms=original.duration_ms,
            command=selection.command,
            cost_usd=original.cost_usd,
            known_cost_usd=original.known_cost_usd,
            eval_cases=tuple(case for case in original.eval_cases if case.id not in self._cases),
            notes=tuple(notes),
        )
        return self._redactor.clean(with_reruns(result, cases, selection.rerun_arguments()))
