"""From run folders to rows. The folders are the record, so any of this can be done again at any time."""

from __future__ import annotations

import hashlib
import os
import secrets
from collections.abc import Callable, Iterable, Sequence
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
from dryrig.history.address import is_named
from dryrig.history.database import DamagedStore, Store, default_file, open_store
from dryrig.history.tables import harness_results, harness_runs
from dryrig.runs.reader import SavedRun, run_folders
from dryrig.runs.results import CaseResult, TrialResult

# results.json starts with the run's duration and totals.
_TELLING_BYTES = 4096
_LONGEST_ID, _LONGEST_MESSAGE = 300, 500
# Raised when rows gain something, so that the folders are indexed again.
_EDITION = 2


def index_runs(store: Store, folders: Iterable[Path], *, again: bool = False) -> list[str]:
    """Index the folders that are new or have changed, or with `again` all. Returns why each damaged one is left out."""
    with store.transaction(write=False) as connection:
        rows = connection.execute(sa.select(harness_runs.c.name, harness_runs.c.trials_bytes, harness_runs.c.stamp))
        known = {name: (size, stamp) for name, size, stamp in rows}
    problems = []
    for path in folders:
        # Taken before the folder is read, so that a run that is still going is indexed again later.
        size, stamp = _state(path)
        if not again and path.name in known and (known[path.name] == (size, stamp) or size < known[path.name][0]):
            continue
        try:
            run = SavedRun(path)
            if not run.is_evidence:
                continue
            head, results = _run_row(run), [_result_row(run, case) for case in _storable(run)]
        except InvalidInput as error:
            problems.append(str(error))
            continue
        _replace(store, {**head, "trials_bytes": size, "stamp": stamp}, results, again)
    return problems


def rebuilt(config: Config, url: str | None, warn: Callable[[str], None]) -> Store:
    """A named store may hold other machines' runs, so only the project's own forgets those whose folders are gone."""
    if is_named(config, url):
        store = open_store(config, url)
    else:
        try:
            store = _emptied(open_store(config))
        except DamagedStore:
            file = default_file(config)
            with writing(file):
                aside = file.rename(file.with_name(f"store.damaged-{secrets.token_hex(3)}.sqlite"))
            warn(f"the store was damaged, and is kept as {display_path(aside)}")
            store = open_store(config)
    index_runs(store, run_folders(config.root), again=True)
    return store


def _emptied(store: Store) -> Store:
    with store.transaction() as connection:
        connection.execute(harness_results.delete())
        connection.execute(harness_runs.delete())
    return store


def _replace(store: Store, head: dict[str, Any], results: list[dict[str, Any]], again: bool) -> None:
    """Writing the run's row first locks it, so that writers of one run take turns."""
    upsert = store.insert(harness_runs).values(head)
    upsert = upsert.on_conflict_do_update(
        index_elements=["name"],
        set_={name: upsert.excluded[name] for name in head},
        where=None if again else harness_runs.c.trials_bytes <= head["trials_bytes"],
    )
    with store.transaction() as connection:
        if connection.execute(upsert.execution_options(preserve_rowcount=True)).rowcount:
            connection.execute(harness_results.delete().where(harness_results.c.run == head["name"]))
            if results:
                connection.execute(harness_results.insert(), results)


def _state(path: Path) -> tuple[int, str]:
    """By content and not by time, which copying a folder changes."""
    size = os.path.getsize(path / "trials.jsonl") if os.path.isfile(path / "trials.jsonl") else 0
    try:
        with (path / "results.json").open("rb") as results:
            return size, f"{_EDITION}-{os.fstat(results.fileno()).st_size}-{_digest(results.read(_TELLING_BYTES))}"
    except OSError:
        return size, f"{_EDITION}-unfinished"


def _run_row(run: SavedRun) -> dict[str, Any]:
    result = run.result
    try:
        started = datetime.fromisoformat(result.started_at).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(f"{run.name} is damaged: it does not say when it started") from None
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


def _storable(run: SavedRun) -> Sequence[CaseResult]:
    """What the database would refuse must not look like a store that is down."""
    cases = run.result.cases
    sound = {
        case.id for case in cases if 0 <= case.passed_trials <= case.trials < 2**31 and len(case.id) <= _LONGEST_ID
    }
    if len(sound) < len(cases):
        raise InvalidInput(f"{run.name} is damaged: it holds a case twice, or one that no run could give")
    return cases


def _result_row(run: SavedRun, case: CaseResult) -> dict[str, Any]:
    trials: Sequence[TrialResult] = run.trials.get(case.id, ())
    times = [(trial.conversation, trial.latency_ms, trial.failed_after_ms) for trial in trials]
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
        "message": "" if case.outcome == "pass" else _message(case),
        "failed_checks": [check.name for check in case.checks if check.outcome == "fail"],
        "fingerprint": " ".join(run.versions[case.id]).strip() if trials else "",
        "input_fingerprint": _input_of(case, trials[0]) if trials else "",
        "evidence": _digest(msgspec.json.encode(times if any(map(any, times)) else run.result.started_at)),
    }


def _message(case: CaseResult) -> str:
    """Each check gets its share of the room, so that a long cause does not push out a later one."""
    room = max(_LONGEST_MESSAGE // max(len(case.unmet), 1) - 2, 60)
    causes = (shorten(f"{check.name}: {check.observed or check.cause}", room) for check in case.unmet)
    return shorten("; ".join(causes), _LONGEST_MESSAGE)


def _input_of(case: CaseResult, trial: TrialResult) -> str:
    """Another model is another question."""
    given = trial.input_fingerprint or trial.fingerprint
    return _digest(f"{given} {case.model}".encode()) if case.model else given


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
