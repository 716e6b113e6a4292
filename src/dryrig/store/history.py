"""Reading the index: the runs, their trends, and the cases that waver or broke."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa

from dryrig.cases.experiment import MEASURING_KEYS
from dryrig.core.errors import InvalidInput, unknown
from dryrig.saved.opening import SavedRun, run_folders
from dryrig.saved.trends import History, RunEntry, Sighting, Trends, flakiness, regression
from dryrig.store.database import Store
from dryrig.store.indexing import index_runs
from dryrig.store.tables import harness_results, harness_runs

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
        for run in indexed_runs(store)
    ]
    targets = [run.target for run in runs if run.target]
    if target and target not in targets:
        raise InvalidInput(unknown("target", target, sorted(set(targets))))
    target = before.plan.target if before else target or (targets[-1] if targets else "")
    if before:
        itself, start = {before.name, *before.plan.merged}, (before.result.started_at, before.name)
        runs = [run for run in runs if (run.started_at, run.id) < start and itself.isdisjoint((run.id, *run.merged))]
    recent = [run for run in standing(runs) if run.target in ("", target)][-window:]
    past: dict[str, list[Sighting]] = {}
    for seen in sightings(store, recent):
        for name, sighting in seen.items():
            past.setdefault(name, []).append(sighting)
    flaky = {name: found for name, its in past.items() if (found := flakiness(name, its))}
    regressed = (broke for name, its in past.items() if (broke := regression(name, its, is_flaky=name in flaky)))
    return History(
        store=store.label,
        window=window,
        target=target,
        runs=tuple(runs),
        trends=_trends([run for run in recent if run.finished and any(run.counts.values())]),
        flaky=tuple(sorted(flaky.values(), key=lambda case: (-case.flips - case.mixed_runs, case.id))),
        regressed=tuple(sorted(regressed, key=lambda case: (case.runs, case.id))),
        notes=tuple(f"left out: {problem}" for problem in problems),
    )


def indexed_runs(store: Store) -> list[RunEntry]:
    """Oldest first, and a merged run after its parts."""
    with store.transaction(write=False) as connection:
        rows = connection.execute(sa.select(harness_runs)).all()
    starts = {row.name: row.started_at for row in rows}

    def age(row: sa.Row[Any]) -> tuple[datetime, str]:
        return max(starts.get(name, row.started_at) for name in (row.name, *row.summary["merged"])), row.name

    return [
        msgspec.convert(
            {**row.summary, "id": row.name, "started_at": row.started_at.isoformat(), "finished": row.finished},
            RunEntry,
        )
        for row in sorted(rows, key=age)
    ]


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
        *(mixed, column.fingerprint, column.input_fingerprint, column.failed_checks),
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
    return Trends(
        runs=tuple(run.id for run in runs),
        pass_rate=tuple(round(run.counts["pass"] / sum(run.counts.values()), 6) for run in runs),
        p50_ms=tuple(run.latency_ms.get("p50") for run in runs),
        p95_ms=tuple(run.latency_ms.get("p95") for run in runs),
        cost_usd=tuple(run.cost_usd for run in runs),
    )
