"""Finding one case of a saved run, and the trial of it that is worth looking at."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Sequence

from dryrig.cases.case import EXACT_ID
from dryrig.core.errors import InvalidInput
from dryrig.core.text import count, shorten
from dryrig.core.typos import did_you_mean
from dryrig.files.documents import display_path
from dryrig.runs.folder import SavedTrial
from dryrig.runs.reader import SavedRun
from dryrig.runs.results import CaseResult, as_argument


def find_case(run: SavedRun, text: str) -> CaseResult:
    """Return the case that has `text` as its id, or the only one with it in its id. Raises InvalidInput otherwise."""
    cases = {case.id: case for case in run.result.cases}
    name = text if text in cases else text.removeprefix(EXACT_ID)
    matches = [name] if name in cases else [case_id for case_id in cases if name in case_id]
    if name not in cases and name in run.result.left_out:
        other = "run" if run.scope.live else "eval"
        raise InvalidInput(f"{run.name} did not run {name!r}, which is a case for `dryrig {other}`")
    if not matches:
        raise InvalidInput(f"{run.name} has no case {name!r}{did_you_mean(name, cases)}")
    if len(matches) > 1:
        raise InvalidInput(f"{name!r} matches {count(len(matches), 'case')}: {shorten(', '.join(matches), 300)}")
    return cases[matches[0]]


def trials_of(run: SavedRun, case_ids: Collection[str]) -> dict[str, list[SavedTrial]]:
    """Return the saved trials of each of these cases, in order."""
    found: dict[str, list[SavedTrial]] = {case_id: [] for case_id in case_ids}
    for saved in run.saved_trials():
        if saved.result.case in found:
            found[saved.result.case].append(saved)
    return {case_id: sorted(trials, key=lambda saved: saved.result.trial) for case_id, trials in found.items()}


def first_unmet(trials: Sequence[SavedTrial]) -> SavedTrial:
    """Return the first trial that did not pass, or else the first."""
    return next((saved for saved in trials if saved.result.outcome != "pass"), trials[0])


def show_command(run_dir: str, case_id: str) -> str:
    """Return the command line that prints a trial of this case."""
    separator = ["--"] if case_id.startswith("-") else []
    return shlex.join(["dryrig", "show", as_argument(display_path(run_dir)), *separator, case_id])
