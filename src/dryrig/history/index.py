"""The indexer, which writes run folders to the store. The folders are the record, so it can be rerun at any time."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa

from dryrig.config import Config
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.documents import display_path
from dryrig.files.storage import writing
from dryrig.history import is_store_configured
from dryrig.history.database import DEFAULT_FILE, DamagedStore, Store, open_store
from dryrig.history.tables import harness_results, harness_runs
from dryrig.runs.reader import SavedRun, run_folders
from dryrig.runs.results import CaseResult

# results.json starts with the run's duration and totals, so this much of it identifies its content.
_STAMP_BYTES = 4096
_MAX_ID_LENGTH = 300
_MAX_MESSAGE_LENGTH = 500
# Increase this when rows gain a value, so that all folders are indexed again.
_INDEX_VERSION = 2


def index_project(config: Config, url: str | None, *, force: bool = False) -> tuple[Store, list[str]]:
    """Open the store and index the project's runs. Return the store and the error of each damaged folder."""
    store = open_store(config, url)
    return store, index_runs(store, run_folders(config.root), force=force)


def index_runs(store: Store, folders: Iterable[Path], *, force: bool = False) -> list[str]:
    """Index the new and changed folders, or with `force` all of them. Return the error of each damaged folder."""
    with store.transaction(write=False) as connection:
        rows = connection.execute(sa.select(harness_runs.c.name, harness_runs.c.trials_bytes, harness_runs.c.stamp))
        known = {name: (size, stamp) for name, size, stamp in rows}
    problems = []
    for path in folders:
        # Read this before the folder itself, so that a run in progress is indexed again later.
        size, stamp = _folder_state(path)
        known_size, known_stamp = known.get(path.name, (0, ""))
        if not force and (size < known_size or (size, stamp) == (known_size, known_stamp)):
            continue
        try:
            run = SavedRun(path)
            if not run.is_evidence:
                continue
            run_row, result_rows = _run_row(run), [_result_row(run, case) for case in run.result.cases]
        except InvalidInput as error:
            problems.append(str(error))
            continue
        _replace_rows(store, {**run_row, "trials_bytes": size, "stamp": stamp}, result_rows, force)
    return problems


def rebuild_store(config: Config, url: str | None, warn: Callable[[str], None]) -> None:
    """Index every run folder again. A configured store may hold other machines' runs, so it is not emptied first."""
    if not is_store_configured(config, url):
        try:
            with open_store(config).transaction() as connection:
                connection.execute(harness_results.delete())
                connection.execute(harness_runs.delete())
        except DamagedStore:
            with writing(file := config.root / DEFAULT_FILE):
                backup = file.rename(file.with_name(f"store.damaged-{os.urandom(3).hex()}.sqlite"))
            warn(f"the store was damaged, and is kept as {display_path(backup)}")
    index_project(config, url, force=True)


def _replace_rows(store: Store, run_row: dict[str, Any], results: list[dict[str, Any]], force: bool) -> None:
    """Replace a run's rows. Writing the run's own row first locks it, so concurrent writers take turns."""
    upsert = store.insert(harness_runs).values(run_row)
    upsert = upsert.on_conflict_do_update(
        index_elements=["name"],
        set_={name: upsert.excluded[name] for name in run_row},
        where=None if force else harness_runs.c.trials_bytes <= run_row["trials_bytes"],
    )
    with store.transaction() as connection:
        if connection.execute(upsert.execution_options(preserve_rowcount=True)).rowcount:
            connection.execute(harness_results.delete().where(harness_results.c.run == run_row["name"]))
            if results:
                connection.execute(harness_results.insert(), results)


def _folder_state(path: Path) -> tuple[int, str]:
    """Return the size of a folder's trials and a stamp of its results. Copying a folder changes neither."""
    size = os.path.getsize(path / "trials.jsonl") if os.path.isfile(path / "trials.jsonl") else 0
    try:
        with (path / "results.json").open("rb") as results:
            return size, f"{_INDEX_VERSION}-{os.fstat(results.fileno()).st_size}-{_digest(results.read(_STAMP_BYTES))}"
    except OSError:
        return size, f"{_INDEX_VERSION}-unfinished"


def _run_row(run: SavedRun) -> dict[str, Any]:
    """Return the run's row. A value that the database rejects would look like a store that is down, so it raises."""
    result = run.result
    possible = [case for case in result.cases if 0 <= case.passed_trials <= case.trials < 2**31]
    if len({case.id for case in possible if len(case.id) <= _MAX_ID_LENGTH}) < len(result.cases):
        raise InvalidInput(f"{run.name} is damaged: it has a duplicate case, or a case with impossible values")
    try:
        started = datetime.fromisoformat(result.started_at).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(f"{run.name} is damaged: its start time is not valid") from None
    summary = {
        "outcome": result.outcome,
        "counts": result.counts,
        "latency_ms": result.latency_ms,
        "cost_usd": result.cost_usd,
        "duration_ms": result.duration_ms,
        "shard": run.folder.header.selection.shard,
        "merged": run.plan.merged,
        "target": run.target.name,
        "target_parts": msgspec.to_builtins(run.target),
        "scope": msgspec.to_builtins(run.scope),
    }
    finished = run.finished and not result.interrupted
    return {"name": run.name, "started_at": started, "finished": finished, "summary": summary}


def _result_row(run: SavedRun, case: CaseResult) -> dict[str, Any]:
    trials = run.trials.get(case.id, ())
    times = [(trial.conversation, trial.latency_ms, trial.failed_after_ms) for trial in trials]
    input_fingerprint = (trials[0].input_fingerprint or trials[0].fingerprint) if trials else ""
    if trials and case.model:
        input_fingerprint = _digest(f"{input_fingerprint} {case.model}".encode())
    return {
        "run": run.name,
        "case_id": case.id,
        "kind": case.kind,
        "outcome": case.outcome,
        "trials": case.trials,
        "passed_trials": case.passed_trials,
        "failed_trials": sum(trial.outcome == "fail" for trial in trials),
        "class_expected": next(iter(case.expected_classes), None),
        "class_observed": next(iter(case.classes), None),
        "distinct_classes": len(case.classes),
        "latency_ms_p50": case.latency_ms.get("p50"),
        "latency_ms_p95": case.latency_ms.get("p95"),
        "cost_usd": case.cost_usd,
        "message": "" if case.outcome == "pass" else _failure_message(case),
        "failed_checks": [check.name for check in case.checks if check.outcome == "fail"],
        "fingerprint": " ".join(run.versions[case.id]).strip() if trials else "",
        "input_fingerprint": input_fingerprint,
        "evidence": _digest(msgspec.json.encode(times if any(map(any, times)) else run.result.started_at)),
    }


def _failure_message(case: CaseResult) -> str:
    """Return the causes of a failure. Each gets an equal share, so that a long one does not push out the next."""
    limit = max(_MAX_MESSAGE_LENGTH // max(len(case.unmet), 1) - 2, 60)
    causes = (shorten(f"{check.name}: {check.observed or check.cause}", limit) for check in case.unmet)
    return shorten("; ".join(causes), _MAX_MESSAGE_LENGTH)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
