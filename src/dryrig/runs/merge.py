"""Putting shards together as one run. It reads only their folders, so they may come from anywhere."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from dryrig.checks.causes import names
from dryrig.core.errors import InvalidInput
from dryrig.core.text import count
from dryrig.evals.setups import CHECKS, CLI, FILES, MODELS, NAMES, TURNS, differences, parts_of
from dryrig.files.storage import write_whole
from dryrig.runs.assembly import assembled, unscored
from dryrig.runs.derived import moved_to, new_folder
from dryrig.runs.expenses import carry_spending
from dryrig.runs.plan import Plan, Planned, write_plan
from dryrig.runs.reader import RESCORED, SavedRun, open_run
from dryrig.runs.results import CaseResult, RunResult

# Of two results for one case, a failure is never hidden, and a verdict is better than none.
_PREFERENCE = ("skipped", "error", "inconclusive", "pass", "fail")
# What may differ between the shards of one run.
_LOCAL = ("paths", "filters", "shard", "url", "base_url", "judge_url", "max_cost", "is_max_cost_known")
# The parts of a setup that are alike on every machine.
_SHARED = (FILES, MODELS, CHECKS, TURNS, CLI)
_DEEPEST = 5


def open_parts(given: Sequence[str], project: Path) -> list[SavedRun]:
    """A folder that is no run stands for the runs below it, as CI leaves them when it downloads artifacts."""
    runs = []
    for one in given:
        below = list(_runs_below(Path(one), _DEEPEST)) if os.path.isdir(one) else []
        runs += [SavedRun(path) for path in below] or [open_run(one, project)]
    return runs


def _runs_below(folder: Path, depth: int) -> Iterator[Path]:
    if os.path.isfile(folder / "run.json"):
        yield folder
    elif depth and os.access(folder, os.R_OK | os.X_OK):
        for path in sorted(folder.iterdir()):
            if path.name != RESCORED and os.path.isdir(path):
                yield from _runs_below(path, depth - 1)


def merge(runs: Sequence[SavedRun], project: Path) -> RunResult:
    """The result is saved as a new run of `project`. Cases of a shard that was not given are in it as skipped."""
    runs = sorted(runs, key=lambda run: (run.result.started_at, run.name))
    _refuse_mismatched_shards(runs)
    planned = _all_planned(runs)
    chosen: dict[str, tuple[SavedRun, CaseResult]] = {}
    setups = {run: {case.id: case.setup for case in run.plan.cases} for run in runs}
    for run in runs:
        for case in run.result.cases:
            if case.outcome == "pass" and len(run.trials.get(case.id, ())) < case.trials:
                raise InvalidInput(f"{run.name} is incomplete: its trials.jsonl lacks trials of {case.id!r}")
            first, known = chosen.get(case.id, (run, case))
            if first.result.command != run.result.command:
                raise InvalidInput(f"of {first.name} and {run.name}, only one ran {case.id!r} with a real model")
            # An earlier pass says nothing of what a later run was tested against, if that has changed.
            is_outdated = known.outcome != "fail" and setups[first].get(case.id) != setups[run].get(case.id)
            if is_outdated or _rank(case) >= _rank(known):
                chosen[case.id] = run, case
    for name, (run, _) in chosen.items():
        planned[name] = msgspec.structs.replace(planned[name], setup=setups[run].get(name, ""))
    missing = _missing_shards(runs)
    reason = f"the merge lacks {missing}" if missing else "no shard holds the case"
    if missing and planned.keys() <= chosen.keys():
        # There were more shards than cases, and an empty one leaves no folder.
        missing = ""
    listed = dict.fromkeys(name for run in runs for name in run.plan.order or run.trials)
    order = [planned[name] for name in {**listed, **planned} if name in planned]
    cases = [chosen[case.id][1] if case.id in chosen else unscored(case, (), reason) for case in order]
    trials_of = {name: chosen[name][0].trials.get(name, []) if name in chosen else [] for name in planned}
    used = list(dict.fromkeys(run for run, _ in chosen.values()))

    selection = moved_to(project, runs[0].folder)
    paths = [moved_to(project, run.folder).paths for run in runs]
    filters = [run.folder.header.selection.filters for run in runs]
    selection = msgspec.structs.replace(
        selection,
        shard=None,
        paths=_union(paths),
        filters=_union(filters),
        max_cost=_cost_limit(used),
        is_max_cost_known=not any(run.may_have_lost_its_limit for run in used),
    )
    parts = tuple(dict.fromkeys(name for run in runs for name in run.plan.merged or (run.name,)))
    is_rescored = any(run.path.parent.name == RESCORED for run in runs)
    with new_folder(project, selection, RESCORED if is_rescored else "runs") as folder:
        write_plan(folder.path, Plan(cases=tuple(order), merged=parts, target=max(run.plan.target for run in runs)))
        lines = (
            msgspec.json.encode(saved) + b"\n"
            for run in used
            for saved in run.saved_trials()
            if chosen.get(saved.result.case, (None,))[0] is run
        )
        write_whole(folder.path / "trials.jsonl", lines)
        carry_spending((run.folder for run in used), folder)

    result = assembled(cases, trials_of)
    # Trials that a resumed shard replaced were paid for too.
    spent = round(result.known_cost_usd + sum(map(_spent_on_replaced_trials, used)), 12)
    is_known = result.cost_usd is not None and all(run.result.cost_usd is not None for run in used)
    eval_cases = {case.id: case for run in runs for case in run.result.eval_cases if case.id not in planned}
    return msgspec.structs.replace(
        result,
        run_dir=str(folder.path),
        started_at=runs[0].result.started_at,
        duration_ms=max(run.result.duration_ms for run in runs),
        interrupted=any(run.result.interrupted for run in used),
        command=runs[0].result.command,
        left_out=tuple(dict.fromkeys(_left_out(runs, chosen))),
        eval_cases=tuple(eval_cases.values()),
        known_cost_usd=spent,
        cost_usd=spent if is_known else None,
        notes=tuple(dict.fromkeys(_notes(runs, used, missing))),
    )


def _left_out(runs: Sequence[SavedRun], chosen: Mapping[str, tuple[SavedRun, CaseResult]]) -> Iterator[str]:
    for run in runs:
        yield from (name for name in run.result.left_out if name not in chosen or chosen[name][0] is run)


def _cost_limit(runs: Sequence[SavedRun]) -> float | None:
    """For a resumption of the whole. Where any part had a limit, one that had none is allowed what it has spent."""
    limits = [run.folder.header.selection.max_cost for run in runs]
    if all(limit is None for limit in limits):
        return None
    return sum(run.result.known_cost_usd if limit is None else limit for run, limit in zip(runs, limits, strict=True))


def _shard(run: SavedRun) -> tuple[int, int] | None:
    return run.folder.header.selection.shard


def _rank(case: CaseResult) -> int:
    return _PREFERENCE.index(case.outcome)


def _union(choices: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Choosing nothing is choosing everything."""
    return tuple(dict.fromkeys(one for choice in choices for one in choice)) if all(choices) else ()


def _refuse_mismatched_shards(runs: Sequence[SavedRun]) -> None:
    first, *others = [run for run in runs if _shard(run)] or [runs[0]]
    for other in others:
        if difference := _difference(first, other):
            raise InvalidInput(f"{first.name} and {other.name} are not shards of one run: {difference}")


def _difference(one: SavedRun, other: SavedRun) -> str:
    mine, theirs = (msgspec.structs.asdict(run.folder.header.selection) for run in (one, other))
    if mine["shard"][1] != theirs["shard"][1]:
        return "they are shard {}/{} and shard {}/{}".format(*mine["shard"], *theirs["shard"])
    for option in mine:
        if option not in _LOCAL and mine[option] != theirs[option]:
            return f"they differ in `{option}`, which is {mine[option]} and {theirs[option]}"
    if one.plan.target and other.plan.target and one.plan.target != other.plan.target:
        return f"they asked different pipelines, {one.plan.target} and {other.plan.target}"
    if one.plan.elsewhere and other.plan.elsewhere:
        ours, others = ({case.id for case in (*run.plan.cases, *run.plan.elsewhere)} for run in (one, other))
        if ours != others:
            return f"only one of them knows {names(sorted(ours ^ others))}"
    return ""


def _all_planned(runs: Sequence[SavedRun]) -> dict[str, Planned]:
    planned: dict[str, tuple[SavedRun, Planned]] = {}
    own = [(run, case, True) for run in runs for case in run.plan.cases]
    foreign = [(run, case, False) for run in runs for case in run.plan.elsewhere]
    for run, case, was_run in (*own, *foreign):
        first, known = planned.setdefault(case.id, (run, case))
        if known.fingerprint != case.fingerprint:
            raise InvalidInput(f"{first.name} and {run.name} were made from different versions of {case.id!r}")
        if changed := _setup_difference(known.setup, case.setup):
            runs_named = f"{first.name} and {run.name}"
            raise InvalidInput(f"{runs_named} had different models or plugin files for {case.id!r}: {changed} changed")
        if was_run and known.trials != case.trials and run.trials[case.id] and first.trials[case.id]:
            raise InvalidInput(f"{first.name} and {run.name} gave {case.id!r} different numbers of trials")
        if was_run and not first.trials[case.id]:
            planned[case.id] = run, case
    if not planned:
        raise InvalidInput("these runs hold no case")
    return {name: case for name, (_, case) in planned.items()}


def _setup_difference(one: str, other: str) -> str:
    if not parts_of(one) and not parts_of(other):
        return "something" if one and other and one != other else ""
    return " and ".join(NAMES[name] for name in differences(one, other, _SHARED))


def _missing_shards(runs: Sequence[SavedRun]) -> str:
    shards = {shard for run in runs if (shard := _shard(run))}
    total = max((total for _, total in shards), default=0)
    missing = [f"{index}/{total}" for index in range(1, total + 1) if (index, total) not in shards]
    return f"shard{'s' * (len(missing) > 1)} {names(missing)}" if missing else ""


def _spent_on_replaced_trials(run: SavedRun) -> float:
    counted = sum(trial.cost_usd or 0.0 for trials in run.trials.values() for trial in trials)
    return max(round(run.result.known_cost_usd - counted, 10), 0.0)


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
    if len({run.plan.target for run in runs} - {""}) > 1:
        yield "the runs asked different targets"
    if len(versions := {run.folder.header.version for run in runs}) > 1:
        yield f"the runs were made by different versions of dryrig: {names(sorted(versions))}"
    for run in used:
        yield from () if run.plan.merged else run.result.notes
