"""Queries over the index: the runs, their trends, and the cases that are flaky, broken or stable."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from dryrig.cases.case import EXPERIMENT_KINDS
from dryrig.config import Config
from dryrig.core.errors import InvalidInput
from dryrig.core.typos import unknown
from dryrig.history.database import Store
from dryrig.history.index import index_project
from dryrig.history.tables import harness_results, harness_runs
from dryrig.runs.comparison.trends import CaseRecord, History, RunEntry, Trends, as_broken, as_flaky, as_regressed
from dryrig.runs.reader import SavedRun, run_folders
from dryrig.runs.selection import Scope
from dryrig.runs.targets import TargetIdentity

# Each case's records, oldest first.
_Records = dict[str, list[CaseRecord]]


def read_history(
    config: Config,
    url: str | None = None,
    *,
    window: int = 30,
    target: str | None = None,
    before: SavedRun | None = None,
) -> History:
    """Index the project's new runs, and return the history of the last `window` runs against one target.

    A case that passes on one target and fails on another is not flaky, so only one is read: by default, the one
    used last. With `before`, only the earlier runs against that run's target are read.
    """
    store, damaged = index_project(config, url)
    run_dirs = {path.name: str(path).encode(errors="replace").decode() for path in run_folders(config.root)}
    runs = [replace(run, run_dir=run_dirs.get(run.id)) for run in indexed_runs(store)]
    chosen = before.target if before else _find_target(runs, target)
    if before:
        own_names, start = {before.name, *before.plan.merged}, (before.result.started_at, before.name)
        runs = [run for run in runs if (run.started_at, run.id) < start and own_names.isdisjoint((run.id, *run.merged))]
    counted = without_merged_parts(runs)
    records = _recent_records(store, counted, chosen, window)
    if not before:
        records = _without_removed_cases(store, counted, records)

    flaky = {key: case for key in records if (case := as_flaky(key, records[key]))}
    regressed = filter(None, (as_regressed(key, records[key], is_flaky=key in flaky) for key in records))
    broken = filter(None, (as_broken(key, records[key], is_flaky=key in flaky) for key in records))
    position = {run.id: index for index, run in enumerate(runs)}
    return History(
        store=store.label,
        window=window,
        target=chosen.name,
        target_parts=chosen,
        runs=tuple(runs),
        trends=_trends(_recent_runs(counted, chosen, window)),
        flaky=tuple(sorted(flaky.values(), key=lambda case: (-case.flips - case.mixed_runs, case.id))),
        regressed=tuple(sorted(regressed, key=lambda case: (case.runs, case.id))),
        broken=tuple(sorted(broken, key=lambda case: (-position[case.since], case.flaky, case.id))),
        notes=tuple(f"left out: {problem}" for problem in damaged),
    )


def indexed_runs(store: Store) -> list[RunEntry]:
    """Return all runs in the store, oldest first. A merged run comes after its parts."""
    with store.transaction(write=False) as connection:
        rows = connection.execute(sa.select(harness_runs)).all()
    starts = {row.name: row.started_at for row in rows}

    def latest_start(row: sa.Row[Any]) -> tuple[datetime, str]:
        return max(starts.get(name, row.started_at) for name in (row.name, *row.summary["merged"])), row.name

    runs = []
    # For scripted and for live runs: the scope and the size of the last whole one.
    last_whole: dict[bool, tuple[Scope, int]] = {}
    for row in sorted(rows, key=latest_start):
        # A row from an older dryrig has no `target_parts`, and its target is a pipeline.
        fields = {"target_parts": {"pipeline": row.summary.get("target", "")}, **row.summary, "id": row.name}
        run = msgspec.convert({**fields, "started_at": row.started_at.isoformat(), "finished": row.finished}, RunEntry)
        if scope := run.scope:
            # A run that was given paths is partial if the last whole run had those and more cases.
            size = sum(run.counts.values())
            whole_scope, whole_size = last_whole.get(scope.live, (scope, size))
            run = replace(run, partial=scope.partial_beside(whole_scope) if size < whole_size else scope.partial)
            if not run.partial:
                last_whole[scope.live] = scope, size
        runs.append(run)
    return runs


def without_merged_parts(runs: Sequence[RunEntry]) -> list[RunEntry]:
    """Drop the runs that a merged run replaces: its parts, and other merges that add nothing to them."""
    covered: set[str] = set()
    kept_merges = set()
    for run in sorted((run for run in runs if run.merged), key=lambda run: (len(run.merged), run.id), reverse=True):
        if not covered.issuperset(run.merged):
            kept_merges.add(run.id)
            covered.update(run.merged)
    return [run for run in runs if run.id not in covered and (run.id in kept_merges or not run.merged)]


def peak_stable_cases(store: Store, runs: Sequence[RunEntry], *, streak: int, enough: int) -> int:
    """Return the most cases that were ever stable at once, stopping when there are `enough`.

    A case is stable after passing `streak` runs in a row with the same input and class. Taking the peak means that no
    regression, however wide or long, turns blocking off again.
    """
    streaks: dict[str, tuple[object, int]] = {}
    peak = 0
    for records in _records_by_run(store, runs):
        for case_id, record in records.items():
            state = (record.input_fingerprint, record.route)
            previous_state, length = streaks.get(case_id, (state, 0))
            length = length + 1 if state == previous_state else 1
            streaks[case_id] = state, length if record.outcome == "pass" and not record.mixed else 0
        peak = max(peak, sum(length >= streak for _, length in streaks.values()))
        if peak >= enough:
            break
    return peak


def _find_target(runs: Sequence[RunEntry], name: str | None) -> TargetIdentity:
    """Return the last target with this name, or the last of all. Parts that it lacks come from earlier runs."""
    targets = list({run.target: run.target_parts for run in reversed(runs) if run.target}.values())
    if not name:
        return TargetIdentity().completed(targets)
    for target in targets:
        completed = target.completed(targets)
        if name in (target.name, target.pipeline, target.address, *target.models, completed.name):
            return completed
    raise InvalidInput(unknown("target", name, sorted(target.name for target in targets)))


def _recent_runs(runs: Sequence[RunEntry], target: TargetIdentity, window: int) -> list[RunEntry]:
    return [run for run in runs if target.includes(run.target_parts)][-window:]


def _recent_records(store: Store, runs: Sequence[RunEntry], target: TargetIdentity, window: int) -> _Records:
    """Return each case's records on the part of the target that it uses, so a new CLI keeps a fixture's history."""

    @functools.cache
    def runs_for(kind: str) -> set[str]:
        return {run.id for run in _recent_runs(runs, target.for_kind(kind), window)}

    wanted = runs_for("pipeline") | runs_for("hook") | runs_for("agent")
    by_case: _Records = defaultdict(list)
    for records in _records_by_run(store, [run for run in runs if run.id in wanted]):
        for case_id, record in records.items():
            if record.run in runs_for(record.kind):
                by_case[case_id].append(record)
    return by_case


def _without_removed_cases(store: Store, runs: Sequence[RunEntry], by_case: _Records) -> _Records:
    """Drop each case that is missing from the last run whose scope would have included it."""

    @functools.cache
    def later_cases(run_id: str) -> set[str] | None:
        index = [run.id for run in runs].index(run_id)
        for later in reversed(runs[index + 1 :]):
            if later.finished and later.scope and later.scope.covers(runs[index].scope or Scope()):
                query = sa.select(harness_results.c.case_id).where(harness_results.c.run == later.id)
                with store.transaction(write=False) as connection:
                    return set(connection.scalars(query))
        return None

    return {
        case_id: records
        for case_id, records in by_case.items()
        if (present := later_cases(records[-1].run)) is None or case_id in present
    }


def _records_by_run(store: Store, runs: Sequence[RunEntry]) -> Iterator[dict[str, CaseRecord]]:
    """Yield each run's records by case, without trials that an earlier run already had, as a shard and its merge do.

    A run in which nothing passed or failed says nothing about any case, and is skipped.
    """
    results = harness_results.c
    # The trials of a measuring case differ in their prompt or arm, so they are not expected to agree.
    mixed = sa.or_(
        results.distinct_classes > 1,
        sa.and_(results.passed_trials > 0, results.failed_trials > 0, results.kind.not_in(EXPERIMENT_KINDS)),
    )
    fields = results["fingerprint", "input_fingerprint", "failed_checks", "kind", "message"]
    query = sa.select(results.case_id, results.evidence, results.outcome, results.class_observed, mixed, *fields)
    query = query.where(results.run == sa.bindparam("name"), results.outcome != "skipped")
    # Hashes take less memory than the strings, of which a long history has millions.
    seen: set[int] = set()
    with store.transaction(write=False) as connection:
        for run in runs:
            if not (run.counts["pass"] or run.counts["fail"]):
                continue
            records = {}
            for case_id, evidence, *values in connection.execute(query, {"name": run.id}).all():
                if (key := hash((case_id, evidence))) not in seen:
                    seen.add(key)
                    records[case_id] = CaseRecord(run.id, *values)
            yield records


def _trends(runs: Sequence[RunEntry]) -> Trends:
    runs = [run for run in runs if run.finished and any(run.counts.values())]
    runs = [run for run in runs if not run.partial] or runs
    return Trends(
        runs=tuple(run.id for run in runs),
        pass_rate=tuple(round(run.counts["pass"] / sum(run.counts.values()), 6) for run in runs),
        p50_ms=tuple(run.latency_ms.get("p50") for run in runs),
        p95_ms=tuple(run.latency_ms.get("p95") for run in runs),
        cost_usd=tuple(run.cost_usd for run in runs),
    )
