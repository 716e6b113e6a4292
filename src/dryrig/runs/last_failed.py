"""`run --failed`: the cases that did not pass when they last ran, as the run folders record them."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from dryrig.cases.case import EXACT_ID, Case
from dryrig.cases.discovery import find_cases, select
from dryrig.config import Config
from dryrig.core.errors import InvalidInput
from dryrig.core.text import count, shorten
from dryrig.runs.reader import SavedRun, run_folders
from dryrig.runs.selection import Scope, Selection


def only_failed(selection: Selection, config: Config, warn: Callable[[str], None]) -> Selection:
    """Return the selection, filtered to the cases that did not pass. If there are none, it is unchanged.

    The result is an ordinary filter, so that history, baselines and `--resume` know that the run is partial.
    """
    found = find_cases([Path(path) for path in selection.paths], config, lambda _: None, each_path=True)
    selected = [case for case in select(found, selection.filters, None) if not case.needs_a_model]
    scope = Scope(paths=tuple(os.path.relpath(path, config.root) for path in selection.paths))
    passed = _last_outcomes(found, scope, config.root, warn)
    existing = {case.id for case in found}
    if gone := [case_id for case_id, has_passed in passed.items() if not has_passed and case_id not in existing]:
        warn(f"{count(len(gone), 'case')} that did not pass has since been renamed or removed: {_listed(gone)}")
    failed = [case.id for case in selected if passed.get(case.id) is False]
    new = [case.id for case in selected if case.id not in passed]
    if not failed:
        reason = "none of these cases failed last time"
        if len(new) == len(selected):
            reason = "there is no earlier run of these cases"
        warn(f"{reason}, so --failed runs them all")
        return selection
    warn(f"running only the {count(len(failed), 'case')} of {len(selected):,} that did not pass last time")
    if new:
        warn(f"--failed leaves out {count(len(new), 'case')} with no earlier run: {_listed(new)}")
    return replace(selection, filters=tuple(EXACT_ID + case_id for case_id in failed))


def _last_outcomes(cases: Sequence[Case], scope: Scope, project: Path, warn: Callable[[str], None]) -> dict[str, bool]:
    """Return whether each case passed in the newest run that had it. Cases that are gone from `scope` are included."""
    relative = functools.cache(lambda file: os.path.relpath(file, project))
    files = {case.id: relative(case.document.file) for case in cases}
    passed: dict[str, bool] = {}
    for folder in reversed(run_folders(project)):
        try:
            run = SavedRun(folder)
            if run.scope.live:
                continue
            result = run.result
        except InvalidInput as error:
            warn(f"--failed cannot read the run {folder.name}: {error}")
            continue
        # Suites that are run apart may use the same ids.
        files_in_run = {file for file in set(files.values()) if run.scope.has_paths_of(Scope(paths=(file,)))}
        is_within_scope = scope.has_paths_of(run.scope)
        left_for_eval = set(result.left_out)
        for case in result.cases:
            if files[case.id] in files_in_run if case.id in files else is_within_scope:
                is_excused = case.outcome == "skipped" and case.id in left_for_eval
                passed.setdefault(case.id, case.outcome == "pass" or is_excused)
        # An older run cannot know more than one of the whole suite.
        if run.scope == scope and run.finished:
            break
    return passed


def _listed(case_ids: Sequence[str]) -> str:
    return shorten(", ".join(case_ids), 200)
