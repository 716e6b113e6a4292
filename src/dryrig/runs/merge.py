"""The merging of shards into one run. It reads only their folders, so they may come from other machines."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from dryrig.checks.evidence.causes import names
from dryrig.core.errors import InvalidInput
from dryrig.core.text import count
from dryrig.files.storage import write_atomically
from dryrig.runs.coverage import merged_coverage, save_sources, saved_sources
from dryrig.runs.folder import RESCORED, RunFolder
from dryrig.runs.hashes import describe_setup_changes, parse_setup
from dryrig.runs.plan import Plan, PlannedCase, write_plan
from dryrig.runs.reader import SavedRun, open_run
from dryrig.runs.results import CaseResult, RunResult
from dryrig.runs.scoring import score_unfinished_case, summarize_run
from dryrig.runs.selection import Selection

# Of two results for one case, the later in this list is kept: a failure is never hidden, and any verdict beats none.
_PREFERENCE = ("skipped", "error", "inconclusive", "pass", "fail")
_OPTIONS_THAT_MUST_MATCH = ("trials", "live", "from_lock", "model", "judge_model")
# The parts of a setup that are the same on every machine.
_PORTABLE_PARTS = ("files", "models", "checks", "turns", "cli")
_MAX_DEPTH = 5


class _Choice(NamedTuple):
    """The result that a merge keeps for a case, with the run that it comes from and its setup there."""

    run: SavedRun
    result: CaseResult
    setup: str | None


def open_shards(references: Sequence[str], project: Path) -> list[SavedRun]:
    """Open the runs to merge. A folder that is not a run is searched for runs, as in downloaded CI artifacts."""
    runs = []
    for reference in references:
        folders = list(_find_runs(Path(reference), _MAX_DEPTH)) if os.path.isdir(reference) else []
        runs += [SavedRun(path) for path in folders] or [open_run(reference, project)]
    return runs


def _find_runs(folder: Path, depth: int) -> Iterator[Path]:
    if os.path.isfile(folder / "run.json"):
        yield folder
    elif depth and os.access(folder, os.R_OK | os.X_OK):
        for path in sorted(folder.iterdir()):
            if path.name != RESCORED and os.path.isdir(path):
                yield from _find_runs(path, depth - 1)


def merge_runs(runs: Sequence[SavedRun], project: Path, fail_under: float | None = None) -> RunResult:
    """Merge `runs` into a new run of `project`, with their coverage. The cases of a missing shard are skipped."""
    runs = sorted(runs, key=lambda run: run.order)
    shards = [run for run in runs if run.scope.shard]
    for other in shards[1:]:
        if difference := _describe_mismatch(shards[0], other):
            raise InvalidInput(f"{shards[0].name} and {other.name} are not shards of one run: {difference}")
    planned = _merge_plans(runs)
    chosen = _choose_results(runs)
    for name, choice in chosen.items():
        planned[name] = replace(planned[name], setup=choice.setup or "")
    used = list(dict.fromkeys(choice.run for choice in chosen.values()))
    coverage = merged_coverage(used, fail_under)
    listed = dict.fromkeys(name for run in runs for name in run.plan.order or run.trials)
    ordered = [planned[name] for name in {**listed, **planned} if name in planned]

    plan = Plan(
        cases=tuple(ordered),
        merged=tuple(dict.fromkeys(name for run in runs for name in run.plan.merged or (run.name,))),
        target=max(run.plan.target for run in runs),
    )
    under = RESCORED if any(run.path.parent.name == RESCORED for run in runs) else "runs"
    selection = _merge_selections(runs, used, project)
    with RunFolder.derive(project, selection, under, [run.folder for run in used]) as folder:
        write_plan(folder.path, plan)
        lines = (
            msgspec.json.encode(saved) + b"\n"
            for run in used
            for saved in run.saved_trials()
            if saved.result.case in chosen and chosen[saved.result.case].run is run
        )
        write_atomically(folder.trials_file, lines)
        if coverage:
            save_sources(folder.path, {name: text for run in used for name, text in saved_sources(run.path).items()})

    # With more shards than cases, an empty shard leaves no folder and is not missed.
    missing = _describe_missing_shards(runs) if planned.keys() - chosen.keys() else ""
    reason = f"the merge lacks {missing}" if missing else "no shard holds the case"
    cases = [
        chosen[case.id].result if case.id in chosen else score_unfinished_case(case, (), reason) for case in ordered
    ]
    result = summarize_run(
        cases, {name: chosen[name].run.trials.get(name, []) if name in chosen else [] for name in planned}
    )
    spent = round(result.known_cost_usd + sum(map(_cost_of_replaced_trials, used)), 12)
    is_cost_known = result.cost_usd is not None and all(run.result.cost_usd is not None for run in used)
    left_out = [name for run in runs for name in run.result.left_out if name not in chosen or chosen[name].run is run]
    eval_cases = {case.id: case for run in runs for case in run.result.eval_cases if case.id not in planned}
    return replace(
        result,
        run_dir=str(folder.path),
        started_at=runs[0].result.started_at,
        duration_ms=max(run.result.duration_ms for run in runs),
        interrupted=any(run.result.interrupted for run in used),
        command=runs[0].result.command,
        left_out=tuple(dict.fromkeys(left_out)),
        eval_cases=tuple(eval_cases.values()),
        coverage=coverage,
        known_cost_usd=spent,
        cost_usd=spent if is_cost_known else None,
        notes=tuple(dict.fromkeys(_notes(runs, used, missing))),
    )


def _choose_results(runs: Sequence[SavedRun]) -> dict[str, _Choice]:
    """Return the result to keep for each case. `runs` are oldest first."""
    chosen: dict[str, _Choice] = {}
    for run in runs:
        setups = {case.id: case.setup for case in run.plan.cases}
        for case in run.result.cases:
            if case.outcome == "pass" and len(run.trials.get(case.id, ())) < case.trials:
                raise InvalidInput(f"{run.name} is incomplete: its trials.jsonl lacks trials of {case.id!r}")
            new = _Choice(run, case, setups.get(case.id))
            old = chosen.get(case.id, new)
            if old.run.result.command != run.result.command:
                raise InvalidInput(f"of {old.run.name} and {run.name}, only one ran {case.id!r} with a real model")
            # An earlier pass says nothing about a setup that has changed since.
            is_outdated = old.result.outcome != "fail" and old.setup != new.setup
            if is_outdated or _PREFERENCE.index(case.outcome) >= _PREFERENCE.index(old.result.outcome):
                chosen[case.id] = new
    return chosen


def _merge_selections(runs: Sequence[SavedRun], used: Sequence[SavedRun], project: Path) -> Selection:
    selections = [run.folder.selection_in(project) for run in runs]
    return replace(
        selections[0],
        shard=None,
        paths=_union([selection.paths for selection in selections]),
        filters=_union([selection.filters for selection in selections]),
        max_cost=_total_cost_limit(used),
        is_max_cost_known=not any(run.may_have_lost_its_limit for run in used),
    )


def _union(choices: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Return the union of several runs' paths or filters, where an empty choice selects everything."""
    return tuple(dict.fromkeys(item for choice in choices for item in choice)) if all(choices) else ()


def _total_cost_limit(runs: Sequence[SavedRun]) -> float | None:
    """Return the limit for resuming the merged run. If any shard had a limit, the others add what they spent."""
    limits = [run.folder.header.selection.max_cost for run in runs]
    if all(limit is None for limit in limits):
        return None
    return sum(run.result.known_cost_usd if limit is None else limit for run, limit in zip(runs, limits, strict=True))


def _cost_of_replaced_trials(run: SavedRun) -> float:
    counted = sum(trial.cost_usd or 0.0 for trials in run.trials.values() for trial in trials)
    return max(round(run.result.known_cost_usd - counted, 10), 0.0)


def _describe_mismatch(first: SavedRun, second: SavedRun) -> str:
    left, right = asdict(first.folder.header.selection), asdict(second.folder.header.selection)
    if left["shard"][1] != right["shard"][1]:
        return "they are shard {}/{} and shard {}/{}".format(*left["shard"], *right["shard"])
    for option in _OPTIONS_THAT_MUST_MATCH:
        if left[option] != right[option]:
            return f"they differ in `{option}`, which is {left[option]} and {right[option]}"
    if first.plan.target and second.plan.target and first.plan.target != second.plan.target:
        return f"they tested different pipelines, {first.plan.target} and {second.plan.target}"
    if first.plan.elsewhere and second.plan.elsewhere:
        ids = [{case.id for case in (*run.plan.cases, *run.plan.elsewhere)} for run in (first, second)]
        if ids[0] != ids[1]:
            return f"only one of them has {names(sorted(ids[0] ^ ids[1]))}"
    return ""


def _merge_plans(runs: Sequence[SavedRun]) -> dict[str, PlannedCase]:
    """Return every case that any run planned, by id. Raises InvalidInput if two runs disagree about one."""
    planned: dict[str, tuple[SavedRun, PlannedCase]] = {}
    own = [(run, case, True) for run in runs for case in run.plan.cases]
    of_other_shards = [(run, case, False) for run in runs for case in run.plan.elsewhere]
    for run, case, was_run in own + of_other_shards:
        first, known = planned.setdefault(case.id, (run, case))
        both = f"{first.name} and {run.name}"
        if known.fingerprint != case.fingerprint:
            raise InvalidInput(f"{both} were made from different versions of {case.id!r}")
        if changed := _describe_setup_mismatch(known.setup, case.setup):
            raise InvalidInput(f"{both} had different models or plugin files for {case.id!r}: {changed} changed")
        if was_run and known.trials != case.trials and run.trials[case.id] and first.trials[case.id]:
            raise InvalidInput(f"{both} gave {case.id!r} different numbers of trials")
        if was_run and not first.trials[case.id]:
            planned[case.id] = run, case
    if not planned:
        raise InvalidInput("these runs hold no case")
    return {name: case for name, (_, case) in planned.items()}


def _describe_setup_mismatch(first: str, second: str) -> str:
    if not parse_setup(first) and not parse_setup(second):
        return "something" if first and second and first != second else ""
    return " and ".join(describe_setup_changes(first, second, _PORTABLE_PARTS))


def _describe_missing_shards(runs: Sequence[SavedRun]) -> str:
    shards = {run.scope.shard for run in runs if run.scope.shard}
    total = max((total for _, total in shards), default=0)
    missing = [f"{index}/{total}" for index in range(1, total + 1) if (index, total) not in shards]
    if not missing:
        return ""
    return f"shards {names(missing)}" if len(missing) > 1 else f"shard {missing[0]}"


def _notes(runs: Sequence[SavedRun], used: Sequence[SavedRun], missing: str) -> Iterator[str]:
    yield f"merged from {count(len({run.name for run in runs}), 'run')}"
    if missing:
        yield f"not given: {missing}"
    outcomes: dict[str, list[str]] = {}
    for run in runs:
        for case in run.result.cases:
            if case.outcome != "skipped":
                outcomes.setdefault(case.id, []).append(case.outcome)
    if repeated := sum(len(seen) > 1 for seen in outcomes.values()):
        yield f"given more than once, and counted once: {count(repeated, 'case')}"
    if disputed := [name for name, seen in outcomes.items() if len(set(seen)) > 1]:
        yield f"where repeats disagree, a failure is kept, or else a pass: {names(disputed)}"
    if len({bool(run.result.coverage) for run in used}) > 1:
        yield "coverage is left out, since only some of the runs were made with --coverage"
    if len({run.plan.target for run in runs} - {""}) > 1:
        yield "the runs tested different targets"
    if len(versions := {run.folder.header.version for run in runs}) > 1:
        yield f"the runs were made by different versions of dryrig: {names(sorted(versions))}"
    for run in used:
        if not run.plan.merged:
            yield from run.result.notes
