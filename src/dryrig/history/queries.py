"""Reading the index: the runs, their trends, and the cases that waver or broke."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa

from dryrig.cases.case import MEASURING_KEYS
from dryrig.core.errors import InvalidInput, unknown
from dryrig.history.database import Store
from dryrig.history.index import index_runs
from dryrig.history.tables import harness_results, harness_runs
from dryrig.runs.reader import SavedRun, run_folders
from dryrig.runs.scopes import Scope
from dryrig.runs.targets import Target
from dryrig.runs.trends import History, RunEntry, Sighting, Trends, breakage, flakiness, regression

WINDOW = 30


def read_history(
    store: Store, project: Path, *, window: int = WINDOW, target: str | None = None, before: SavedRun | None = None
) -> History:
    """Indexes the project's new runs first. With `before`, only what came earlier than that run is read.

    A case that passes on one target and fails on another is not flaky, so one is read: by default, the last asked.
    """
    folders = {path.name: path for path in run_folders(project)}
    problems = index_runs(store, folders.values())
    runs = [
        msgspec.structs.replace(run, run_dir=str(folders[run.id]).encode(errors="replace").decode())
        if run.id in folders
        else run
        for run in _marking_partial(indexed_runs(store))
    ]
    asked = before.target if before else _chosen_target(runs, target)
    if before:
        itself, start = {before.name, *before.plan.merged}, (before.result.started_at, before.name)
        runs = [run for run in runs if (run.started_at, run.id) < start and itself.isdisjoint((run.id, *run.merged))]
    counted = standing(runs)
    past = _past_of_cases(store, counted, asked, window)
    if not before:
        past = _without_removed(store, counted, past)
    flaky = {name: found for name, its in past.items() if (found := flakiness(name, its))}
    regressed = (broke for name, its in past.items() if (broke := regression(name, its, is_flaky=name in flaky)))
    broken = (unmet for name, its in past.items() if (unmet := breakage(name, its, is_flaky=name in flaky)))
    order = {run.id: position for position, run in enumerate(runs)}
    return History(
        store=store.label,
        window=window,
        target=asked.name,
        target_parts=asked,
        runs=tuple(runs),
        trends=_trends(_recent(counted, asked, window)),
        flaky=tuple(sorted(flaky.values(), key=lambda case: (-case.flips - case.mixed_runs, case.id))),
        regressed=tuple(sorted(regressed, key=lambda case: (case.runs, case.id))),
        broken=tuple(sorted(broken, key=lambda case: (-order[case.since], case.flaky, case.id))),
        notes=tuple(f"left out: {problem}" for problem in problems),
    )


def _marking_partial(runs: Sequence[RunEntry]) -> Iterator[RunEntry]:
    """A run that was given paths is partial if the last whole one had those paths, and more cases."""
    whole: dict[bool, tuple[Scope, int]] = {}
    for run in runs:
        partial = ""
        if run.scope:
            size = sum(run.counts.values())
            wider, its_size = whole.get(run.scope.live, (run.scope, size))
            partial = run.scope.partial_beside(wider) if size < its_size else run.scope.partial
            if not partial:
                whole[run.scope.live] = run.scope, size
        yield msgspec.structs.replace(run, partial=partial)


def _chosen_target(runs: Sequence[RunEntry], name: str | None) -> Target:
    """The last asked, or the last of this name. What that run did not use is taken from the runs before it."""
    targets = list({run.target: run.target_parts for run in reversed(runs) if run.target}.values())
    if not name:
        return Target().completed(targets)
    for target in targets:
        completed = target.completed(targets)
        if name in (target.name, target.pipeline, target.address, *target.models, completed.name):
            return completed
    raise InvalidInput(unknown("target", name, sorted(target.name for target in targets)))


def _recent(runs: Sequence[RunEntry], target: Target, window: int) -> list[RunEntry]:
    return [run for run in runs if target.includes(run.target_parts)][-window:]


def _past_of_cases(store: Store, runs: Sequence[RunEntry], target: Target, window: int) -> dict[str, list[Sighting]]:
    """A case depends on only a part of the target, so a new version of a CLI leaves a fixture its past."""

    @functools.cache
    def runs_for(kind: str) -> set[str]:
        return {run.id for run in _recent(runs, target.for_kind(kind), window)}

    wanted = runs_for("pipeline") | runs_for("hook") | runs_for("agent")
    past: dict[str, list[Sighting]] = {}
    for seen in sightings(store, [run for run in runs if run.id in wanted]):
        for name, sighting in seen.items():
            if sighting.run in runs_for(sighting.kind):
                past.setdefault(name, []).append(sighting)
    return past


def _without_removed(
    store: Store, runs: Sequence[RunEntry], past: dict[str, list[Sighting]]
) -> dict[str, list[Sighting]]:
    """A case is gone if the last run that would have held it does not."""

    @functools.cache
    def cases_after(name: str) -> set[str] | None:
        position, scope = next((position, run.scope) for position, run in enumerate(runs) if run.id == name)
        for later in reversed(runs[position + 1 :]):
            if later.finished and later.scope and later.scope.covers(scope or Scope()):
                query = sa.select(harness_results.c.case_id).where(harness_results.c.run == later.id)
                with store.transaction(write=False) as connection:
                    return set(connection.scalars(query))
        return None

    return {name: its for name, its in past.items() if (held := cases_after(its[-1].run)) is None or name in held}


def indexed_runs(store: Store) -> list[RunEntry]:
    """Oldest first, and a merged run after its parts."""
    with store.transaction(write=False) as connection:
        rows = connection.execute(sa.select(harness_runs)).all()
    starts = {row.name: row.started_at for row in rows}

    def age(row: sa.Row[Any]) -> tuple[datetime, str]:
        return max(starts.get(name, row.started_at) for name in (row.name, *row.summary["merged"])), row.name

    return [_entry(row) for row in sorted(rows, key=age)]


def _entry(row: sa.Row[Any]) -> RunEntry:
    """In a row that an older dryrig wrote, the target is only a pipeline."""
    fields = {"target_parts": {"pipeline": row.summary.get("target", "")}, **row.summary}
    fields |= {"id": row.name, "started_at": row.started_at.isoformat(), "finished": row.finished}
    return msgspec.convert(fields, RunEntry)


def standing(runs: Sequence[RunEntry]) -> list[RunEntry]:
    """Without the runs that a merged one stands for: its parts, and other merges of no more than those."""
    covered: set[str] = set()
    kept = set()
    for run in sorted((run for run in runs if run.merged), key=lambda run: (len(run.merged), run.id), reverse=True):
        if not covered.issuperset(run.merged):
            kept.add(run.id)
            covered.update(run.merged)
    return [run for run in runs if run.id not in covered and (run.id in kept or not run.merged)]


def sightings(store: Store, runs: Sequence[RunEntry]) -> Iterator[dict[str, Sighting]]:
    """Run by run, what was newly seen of each case. A run in which nothing was decided says nothing of any case."""
    column = harness_results.c
    # The trials of a case that measures differ in their prompt or arm, so they are not expected to agree.
    mixed = sa.or_(
        column.distinct_classes > 1,
        sa.and_(column.passed_trials > 0, column.failed_trials > 0, column.kind.not_in(MEASURING_KEYS)),
    )
    query = sa.select(
        *(column.case_id, column.evidence, column.outcome, column.class_observed),
        *(mixed, column.fingerprint, column.input_fingerprint, column.failed_checks, column.kind, column.message),
    ).where(column.run == sa.bindparam("name"), column.outcome != "skipped")
    known: set[int] = set()
    with store.transaction(write=False) as connection:
        for run in runs:
            if run.counts["pass"] or run.counts["fail"]:
                seen = {}
                for row in connection.execute(query, {"name": run.id}).all():
                    if (key := hash(row[:2])) not in known:
                        known.add(key)
                        seen[row[0]] = Sighting._make((run.id, *row[2:]))
                yield seen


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
