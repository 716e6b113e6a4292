"""Finding a run folder, and reading it back as the result that its run gave."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from dryrig.core.documents import display_path
from dryrig.core.errors import InvalidInput, Place, nearest
from dryrig.core.stored import STATE_FOLDER, read_stored
from dryrig.core.text import count
from dryrig.core.trace import Trace
from dryrig.engine.results import RESULT_FORMAT, CaseResult, RunResult, TrialResult
from dryrig.engine.run_folder import RunFolder, SavedTrial
from dryrig.saved.assembly import assembled, unscored
from dryrig.saved.plan import Plan, read_plan

RESCORED = "rescored"

_LATEST = re.compile(r"latest(?:~([0-9]{1,6}))?")
_STAMP = re.compile("[0-9]{8}T[0-9]{9}Z")
_REPORT = re.compile(r"harness-results-(.+)\.json")
_UNFINISHED = "this run has not reached its end: it was killed, or is still going"


class SavedRun:
    """Each part is read when first asked for, and raises InvalidInput if it is damaged."""

    def __init__(self, path: Path) -> None:
        self.folder = RunFolder.open(path)
        self.path, self.name = self.folder.path, self.folder.path.name

    @property
    def finished(self) -> bool:
        return self._written is not None

    @property
    def is_evidence(self) -> bool:
        """`dryrig eval --check` only repeats what a lock file says."""
        return not self.folder.header.selection.from_lock

    @functools.cached_property
    def result(self) -> RunResult:
        if self._written:
            return self._written
        cases = [unscored(case, self.trials[case.id], "the run did not reach its end") for case in self.plan.cases]
        return msgspec.structs.replace(
            assembled(cases, self.trials),
            run_dir=str(self.path),
            started_at=self.folder.header.started_at,
            interrupted=True,
            command="eval" if self.folder.header.selection.live else "run",
            notes=(_UNFINISHED,),
        )

    @functools.cached_property
    def plan(self) -> Plan:
        """A run that was killed before it wrote its plan has no trials either."""
        plan = read_plan(self.path)
        if plan is None and (self._written or self._every_trial):
            raise InvalidInput("damaged: plan.json is missing; copy the whole folder", Place(display_path(self.path)))
        return plan or Plan()

    @functools.cached_property
    def trials(self) -> dict[str, list[TrialResult]]:
        """By case, in order of number. Those that a later one replaced are left out, and so are those never run."""
        found: dict[str, list[TrialResult]] = {case.id: [] for case in self.plan.cases}
        for _, result in sorted(self._counted.values(), key=lambda one: one[1].trial):
            found[result.case].append(result)
        return found

    def saved_trials(self) -> Iterator[SavedTrial]:
        """The same trials with their traces, in the order that they finished."""
        wanted = {position for position, _ in self._counted.values()}
        return (saved for position, saved in enumerate(self.folder.saved_trials()) if position in wanted)

    def lines(self) -> Iterator[bytes]:
        """The same again, as JSON."""
        return map(msgspec.json.encode, self.saved_trials())

    def trace_of(self, saved: SavedTrial) -> Trace | None:
        try:
            return saved.read_trace()
        except (msgspec.MsgspecError, ValueError) as error:
            cause = f"the trace of {saved.result.case!r} is damaged, or from a newer dryrig: {error}"
            raise InvalidInput(cause, Place(display_path(self.path / "trials.jsonl"))) from None

    @functools.cached_property
    def _every_trial(self) -> list[tuple[int, TrialResult]]:
        return list(enumerate(saved.result for saved in self.folder.saved_trials()))

    @functools.cached_property
    def _counted(self) -> dict[tuple[str, int], tuple[int, TrialResult]]:
        planned = {case.id: case for case in self.plan.cases}
        return {
            (result.case, result.trial): (position, result)
            for position, result in self._every_trial
            if (case := planned.get(result.case))
            and result.fingerprint == case.fingerprint
            and case.setup in ("", result.setup)
            and result.trial <= case.trials
        }

    @functools.cached_property
    def _written(self) -> RunResult | None:
        file = self.path / "results.json"
        text = read_stored(file, RESULT_FORMAT)
        if text is None:
            return None
        try:
            parts = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
            cases = tuple(map(_case, msgspec.json.decode(parts.pop("cases", b"null"), type=list[msgspec.Raw])))
            head: dict[str, Any] = {key: msgspec.json.decode(value) for key, value in parts.items()}
            summary = msgspec.convert(head.get("summary"), dict[str, Any])
            result = msgspec.convert({**summary, **head, "cases": ()}, RunResult)
        except (msgspec.MsgspecError, ValueError) as error:
            raise InvalidInput(f"damaged: {error}", Place(display_path(file))) from None
        return msgspec.structs.replace(result, cases=cases, run_dir=str(self.path))


class _Rerun(msgspec.Struct):
    rerun: str = ""


_CASES = msgspec.json.Decoder(CaseResult)


def _case(text: msgspec.Raw) -> CaseResult:
    case = _CASES.decode(text)
    if case.outcome == "pass":
        return case
    # The document holds the whole command: `dryrig run FILE ARGUMENTS --filter ID`.
    arguments = shlex.split(msgspec.json.decode(text, type=_Rerun).rerun)[3:-2]
    return msgspec.structs.replace(case, rerun_arguments=tuple(arguments))


def run_folders(project: Path) -> list[Path]:
    """The project's runs, oldest first."""
    runs = project / STATE_FOLDER / "runs"
    try:
        return sorted((path for path in runs.iterdir() if path.name[0] != "." and os.path.isdir(path)), key=_age)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise InvalidInput(f"cannot be listed: {error.strerror}", Place(display_path(runs))) from None


def _age(path: Path) -> tuple[str, str]:
    """A run's name starts with its time. One that was renamed, as to `baseline`, must not stay the latest for ever."""
    if not _STAMP.match(path.name):
        with contextlib.suppress(InvalidInput):
            return re.sub("[-:]", "", RunFolder.open(path).header.started_at[:19]), path.name
    return path.name, ""


def open_run(given: str | os.PathLike[str], project: Path) -> SavedRun:
    """`given` is a path, the name of one of the project's runs, `latest`, or `latest~N` for the Nth before that."""
    text = os.fspath(given)
    if os.path.isfile(text) and os.path.basename(text) in ("run.json", "results.json", "trials.jsonl"):
        return SavedRun(Path(text).parent)
    if os.path.isfile(os.path.join(text, "run.json")):
        return SavedRun(Path(text))
    if reported := _reported(text):
        if not os.path.isdir(folder := project / STATE_FOLDER / "runs" / reported):
            cause = f"this is a report, and its run is needed: bring .dryrig/runs/{reported} from where it was made"
            raise InvalidInput(cause, Place(display_path(text)))
        return SavedRun(folder)
    if os.sep in text and os.path.exists(text):
        return SavedRun(Path(text))
    return open_named(text, project)


def _reported(path: str) -> str | None:
    """The name of the run that `--output` wrote this file of, or the newest in this folder."""
    files = glob.glob("harness-results-*.json", root_dir=path) if os.path.isdir(path) else [os.path.basename(path)]
    return max((found[1] for file in files if (found := _REPORT.fullmatch(file))), default=None)


def latest_like(run: SavedRun, project: Path) -> SavedRun | None:
    """The newest earlier run that reached its end, and shares a case but no shard with this one.

    One against another target serves only if there is no other, as for a pull request's own deployment.
    """
    own, ids = {run.name, *run.plan.merged}, {case.id for case in run.result.cases}
    foreign = None
    for path in reversed(run_folders(project)):
        with contextlib.suppress(InvalidInput):
            other = SavedRun(path)
            if foreign and other.plan.target != run.plan.target:
                continue
            if (other.result.started_at, other.name) >= (run.result.started_at, run.name):
                continue
            is_whole = other.is_evidence and other.finished and not other.result.interrupted
            if is_whole and own.isdisjoint((other.name, *other.plan.merged)) and not ids.isdisjoint(other.trials):
                if other.plan.target == run.plan.target or not (other.plan.target and run.plan.target):
                    return other
                foreign = other
    return foreign


def open_named(name: str, project: Path) -> SavedRun:
    """Never by path, so a name from a request reaches only the project's runs."""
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
    guess = nearest(name, ["latest", *(path.name for path in run_folders(project)[-200:])])
    advice = f"did you mean {guess}?" if guess else "give a run's folder, its name from `dryrig history`, or `latest`"
    raise InvalidInput(f"no such run; {advice}", Place(name))
