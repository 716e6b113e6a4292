"""Saved runs: finding a run's folder, reading it back, and choosing a baseline for it."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import count
from dryrig.core.trace import Trace
from dryrig.core.typos import nearest
from dryrig.files.documents import display_path
from dryrig.files.storage import STATE_FOLDER
from dryrig.http.retry import STOPPING_STATUSES
from dryrig.runs.folder import RESCORED, RunFolder, SavedTrial
from dryrig.runs.hashes import CaseVersion
from dryrig.runs.jsonl import decode_document
from dryrig.runs.plan import PLAN_FORMAT, Plan
from dryrig.runs.results import RESULT_FORMAT, CaseResult, RunResult, TrialResult
from dryrig.runs.scoring import score_unfinished_case, summarize_run
from dryrig.runs.selection import Scope, scope_of
from dryrig.runs.targets import TargetIdentity, endpoint_of

_LATEST = re.compile(r"(?:latest|last)(?:~([0-9]{1,6}))?")
_TIMESTAMP = re.compile("[0-9]{8}T[0-9]{9}Z")
_MIN_PREFIX_LENGTH = 4
_REPORT = re.compile(r"harness-results-(.+)\.json")
_UNFINISHED = "this run has not finished: it was killed, or is still running"
# The drawbacks with which a run can still be a baseline, from the least to the worst.
_PARTIAL = "ran only some of these cases"
_OTHER_TARGET = "tested another target"
_BOTH = "ran only some of these cases, against another target"


class SavedRun:
    """A run as its folder records it. Each part is read on first use, and raises InvalidInput if it is damaged."""

    def __init__(self, path: Path) -> None:
        self.folder = RunFolder.open(path)
        self.path, self.name = self.folder.path, self.folder.path.name

    @property
    def finished(self) -> bool:
        return self._saved_result is not None

    @property
    def order(self) -> tuple[str, str]:
        """A key that sorts runs from the oldest to the newest."""
        return self.result.started_at, self.name

    @property
    def is_evidence(self) -> bool:
        """Whether anything ran. `dryrig eval --check` only repeats what a lock says."""
        return not self.folder.header.selection.from_lock

    @property
    def may_have_lost_its_limit(self) -> bool:
        """Whether this is a run of dryrig 0.1 that may have stopped at a cost limit, which it did not save."""
        if self.folder.header.selection.is_max_cost_known or self.result.interrupted:
            return False
        if not any(case.is_unfinished for case in self.result.cases):
            return False
        traces = (self.trace_of(saved) for saved in self.saved_trials() if saved.result.refused)
        calls = (trace.response for trace in traces if trace and "response" in trace.observed)
        return not any(call.status in STOPPING_STATUSES for call in calls)

    @functools.cached_property
    def result(self) -> RunResult:
        """The run's saved result. For a run that has not finished, it is built from the trials so far."""
        if self._saved_result:
            return self._saved_result
        reason = "the run did not finish"
        cases = [score_unfinished_case(case, self.trials[case.id], reason) for case in self.plan.cases]
        return msgspec.structs.replace(
            summarize_run(cases, self.trials),
            run_dir=str(self.path),
            started_at=self.folder.header.started_at,
            interrupted=True,
            command=self.folder.header.selection.command,
            notes=(_UNFINISHED,),
        )

    @functools.cached_property
    def plan(self) -> Plan:
        """The run's plan, which is empty if the run was killed before writing it."""
        plan = decode_document(self.path / "plan.json", Plan, PLAN_FORMAT)
        if plan is None and (self._saved_result or any(self.folder.saved_trials())):
            raise InvalidInput("damaged: plan.json is missing; copy the whole folder", Place(display_path(self.path)))
        return plan or Plan()

    @functools.cached_property
    def scope(self) -> Scope:
        return scope_of(self.folder.header.selection)

    @functools.cached_property
    def versions(self) -> dict[str, CaseVersion]:
        return {case.id: case.version for case in self.plan.cases}

    @functools.cached_property
    def target(self) -> TargetIdentity:
        """What the run tested, with the models and CLI versions that its trials reported."""
        models = {trial.model for trials in self.trials.values() for trial in trials if trial.model}
        with_cli = {case.id for case in self.plan.cases if case.kind not in ("hook", "pipeline")}
        versions: dict[str, set[str]] = {}
        if with_cli:
            for cli, version in _cli_versions(saved for saved in self.saved_trials() if saved.result.case in with_cli):
                versions.setdefault(cli, set()).add(version)
        clis = {cli: " and ".join(sorted(seen)) for cli, seen in versions.items()}
        endpoint = endpoint_of(self.folder.header.selection.base_url) if models else ""
        return TargetIdentity(pipeline=self.plan.target, models=tuple(sorted(models)), endpoint=endpoint, clis=clis)

    @functools.cached_property
    def trials(self) -> dict[str, list[TrialResult]]:
        """Each case's trials in order, except those that never ran or that a later attempt replaced."""
        found: dict[str, list[TrialResult]] = {case.id: [] for case in self.plan.cases}
        for _, result in sorted(self._counted.values(), key=lambda entry: entry[1].trial):
            found[result.case].append(result)
        return found

    def saved_trials(self) -> Iterator[SavedTrial]:
        """Yield the same trials as `trials`, with their traces, in the order in which they finished."""
        wanted = {position for position, _ in self._counted.values()}
        return (saved for position, saved in enumerate(self.folder.saved_trials()) if position in wanted)

    def lines(self) -> Iterator[bytes]:
        """Yield each of `saved_trials` as JSON."""
        return map(msgspec.json.encode, self.saved_trials())

    def trace_of(self, saved: SavedTrial) -> Trace | None:
        try:
            return saved.read_trace()
        except (msgspec.MsgspecError, ValueError) as error:
            cause = f"the trace of {saved.result.case!r} is damaged, or from a newer dryrig: {error}"
            raise InvalidInput(cause, Place(display_path(self.path / "trials.jsonl"))) from None

    @functools.cached_property
    def _counted(self) -> dict[tuple[str, int], tuple[int, TrialResult]]:
        """The last attempt at each planned trial, after its position in `trials.jsonl`."""
        planned = {case.id: case for case in self.plan.cases}
        return {
            (result.case, result.trial): (position, result)
            for position, result in enumerate(saved.result for saved in self.folder.saved_trials())
            if (case := planned.get(result.case))
            and result.fingerprint == case.fingerprint
            and case.setup in ("", result.setup)
            and result.trial <= case.trials
        }

    @functools.cached_property
    def _saved_result(self) -> RunResult | None:
        file = self.path / "results.json"
        parts = decode_document(file, dict[str, msgspec.Raw], RESULT_FORMAT)
        if parts is None:
            return None
        try:
            cases = tuple(map(_decode_case, msgspec.json.decode(parts.pop("cases", b"null"), type=list[msgspec.Raw])))
            head: dict[str, Any] = {key: msgspec.json.decode(value) for key, value in parts.items()}
            summary = msgspec.convert(head.get("summary"), dict[str, Any])
            result = msgspec.convert({**summary, **head, "cases": ()}, RunResult)
        except (msgspec.MsgspecError, ValueError) as error:
            raise InvalidInput(f"damaged: {error}", Place(display_path(file))) from None
        return msgspec.structs.replace(result, cases=cases, run_dir=str(self.path))


class _EventHead(msgspec.Struct):
    type: str = ""
    version: str = ""


class _TraceHead(msgspec.Struct):
    cli: str = ""
    events: tuple[_EventHead, ...] = ()


def _cli_versions(trials: Iterable[SavedTrial]) -> Iterator[tuple[str, str]]:
    """Yield the CLI versions in the traces, without decoding their large requests. Damage is reported elsewhere."""
    for saved in trials:
        with contextlib.suppress(msgspec.MsgspecError, ValueError, RecursionError):
            trace = msgspec.json.decode(saved.trace, type=_TraceHead)
            for event in trace.events:
                if event.type == "session" and event.version:
                    yield trace.cli, event.version


class _Rerun(msgspec.Struct):
    """The key that `results.json` adds to a case that did not pass."""

    rerun: str = ""


def _decode_case(text: msgspec.Raw) -> CaseResult:
    case = msgspec.json.decode(text, type=CaseResult)
    if case.outcome == "pass":
        return case
    # The document holds the whole command: `dryrig run FILE ARGUMENTS --filter ID`.
    arguments = shlex.split(msgspec.json.decode(text, type=_Rerun).rerun)[3:-2]
    return msgspec.structs.replace(case, rerun_arguments=tuple(arguments))


def run_folders(project: Path) -> list[Path]:
    """Return the project's run folders, oldest first."""
    runs = project / STATE_FOLDER / "runs"
    try:
        return sorted((path for path in runs.iterdir() if path.name[0] != "." and os.path.isdir(path)), key=_start_time)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise InvalidInput(f"cannot be listed: {error.strerror}", Place(display_path(runs))) from None


def _start_time(path: Path) -> tuple[str, str]:
    """Return a key that sorts runs by start time. That is in the name, unless the folder was renamed."""
    if not _TIMESTAMP.match(path.name):
        with contextlib.suppress(InvalidInput):
            return re.sub("[-:]", "", RunFolder.open(path).header.started_at[:19]), path.name
    return path.name, ""


def open_run(reference: str | os.PathLike[str], project: Path) -> SavedRun:
    """Open a run by its path, its name, one of its reports, `latest`, or `latest~N` for the Nth run before that."""
    text = os.fspath(reference)
    if os.path.isfile(text) and os.path.basename(text) in ("run.json", "results.json", "trials.jsonl"):
        return SavedRun(Path(text).parent)
    if os.path.isfile(os.path.join(text, "run.json")):
        return SavedRun(Path(text))
    if reported := _run_name_in_report(text):
        if not os.path.isdir(folder := project / STATE_FOLDER / "runs" / reported):
            cause = f"this is a report, and its run is needed: bring .dryrig/runs/{reported} from where it was made"
            raise InvalidInput(cause, Place(display_path(text)))
        return SavedRun(folder)
    if os.sep in text and os.path.exists(text):
        return SavedRun(Path(text))
    return open_named(text, project)


def _run_name_in_report(path: str) -> str | None:
    """Return the name of the run that a report from `--output` is about. For a folder, use its newest report."""
    files = glob.glob("harness-results-*.json", root_dir=path) if os.path.isdir(path) else [os.path.basename(path)]
    return max((found[1] for file in files if (found := _REPORT.fullmatch(file))), default=None)


def find_baseline(run: SavedRun, project: Path) -> SavedRun | None:
    """Return the best baseline: the newest earlier run that finished, and shares a case but no shard with `run`.

    A run of only some of the cases is a fallback. A run against another target is the last resort, which a pull
    request with its own deployment needs.
    """
    newest: dict[str, SavedRun] = {}
    for other, drawback in _earlier_runs(run, project):
        if not drawback:
            return other
        newest.setdefault(drawback, other)
    return newest.get(_PARTIAL) or newest.get(_OTHER_TARGET) or newest.get(_BOTH)


def skipped_baselines_note(baseline: SavedRun, run: SavedRun, project: Path) -> list[str]:
    """Return a note about the runs between these two, if none of them could have been the baseline."""
    between: list[str] = []
    for other, drawback in _earlier_runs(run, project, baseline):
        if not drawback:
            return []
        between.append(f"{other.name}, {drawback}")
    runs = count(len(between), "run")
    return [f"not used as the baseline: {runs} between these two. The one just before, {between[0]}"] if between else []


def _earlier_runs(run: SavedRun, project: Path, since: SavedRun | None = None) -> Iterator[tuple[SavedRun, str]]:
    """Yield the runs before `run` and their drawbacks, newest first, except damaged ones and its own shards."""
    own = {run.name, *run.plan.merged}
    for path in reversed(run_folders(project)):
        with contextlib.suppress(InvalidInput):
            other = SavedRun(path)
            if since and other.order <= since.order:
                return
            if other.order < run.order and own.isdisjoint((other.name, *other.plan.merged)):
                yield other, _find_drawback(other, run)


def _find_drawback(other: SavedRun, run: SavedRun) -> str:
    """Return why `other` is not the ideal baseline for `run`, or "" if it is."""
    if other.result.interrupted:
        return "did not finish"
    earlier = {case.id: case for case in other.result.cases}
    shared = [case for case in run.result.cases if case.id in earlier]
    if not shared or not other.is_evidence:
        return "ran none of these cases"
    has_narrower_scope = other.scope != run.scope and other.scope.partial_beside(run.scope)
    is_partial = has_narrower_scope and len(shared) < len(run.result.cases)
    if all(has_same_target(other, run, earlier[case.id], case) for case in shared):
        return _PARTIAL if is_partial else ""
    return _BOTH if is_partial else _OTHER_TARGET


def has_same_target(run: SavedRun, other: SavedRun, case: CaseResult, same_case: CaseResult) -> bool:
    """Return whether both runs tested this case against the same target."""
    models = {case.model, same_case.model}
    # An eval's case has no model if it never started. Under `dryrig run`, no model means a script.
    if run.scope.live == other.scope.live:
        models.discard("")
    if len(models) > 1:
        return False
    return run.target.for_kind(case.kind).agrees_with(other.target.for_kind(case.kind))


def open_named(name: str, project: Path) -> SavedRun:
    """Open one of the project's runs by name. Paths are not accepted, so the name may come from a web request."""
    if found := _LATEST.fullmatch(name):
        runs = [path for path in run_folders(project) if os.path.isfile(path / "run.json")]
        if len(runs) <= int(found[1] or 0):
            where = display_path(project / STATE_FOLDER / "runs")
            raise InvalidInput(f"there is no {name}: {where} holds {count(len(runs), 'run')}")
        return SavedRun(runs[-1 - int(found[1] or 0)])
    if os.sep not in name and name[:1] not in ("", "."):
        for kind in ("runs", RESCORED):
            if os.path.isdir(path := project / STATE_FOLDER / kind / name):
                return SavedRun(path)
    folders = run_folders(project)
    # A name is a time, and then a few random digits. The start of either is enough.
    starting = [
        path for path in folders if any(text.startswith(name) for text in (path.name, path.name.partition("-")[2]))
    ]
    if starting and len(name) >= _MIN_PREFIX_LENGTH:
        if len(starting) > 1:
            raise InvalidInput(
                f"{count(len(starting), 'run')} start like this, such as {starting[-1].name}", Place(name)
            )
        return SavedRun(starting[0])
    guess = nearest(name, ["latest", *(path.name for path in folders[-200:])])
    advice = f"did you mean {guess}?" if guess else "give a run's folder, its name from `dryrig history`, or `latest`"
    raise InvalidInput(f"no such run; {advice}", Place(name))
