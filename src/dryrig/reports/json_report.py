"""The JSON report of a run. Its keys are a public contract: they may be added to, but never renamed."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from dryrig.core.outcomes import CheckResult
from dryrig.runs.results import RESULT_FORMAT, CaseResult, RunResult


def json_chunks(run: RunResult, extra: Mapping[str, object] = {}) -> Iterator[bytes]:
    """Yield the document one case at a time, so that it is never all in memory. `extra` adds top-level keys."""
    summary: dict[Any, Any] = {
        **run.counts,
        "latency_ms": run.latency_ms,
        "first_content_ms": run.first_content_ms,
        "latency_histogram": run.latency_histogram,
        "cost_usd": run.cost_usd,
        "known_cost_usd": run.known_cost_usd,
        "cost_sources": run.cost_sources,
        "dimensions": run.dimensions,
        "confusion": run.confusion,
    }
    head = {
        "format": RESULT_FORMAT,
        "run_dir": run.run_dir.encode(errors="replace").decode(),
        "started_at": run.started_at,
        "duration_ms": run.duration_ms,
        "interrupted": run.interrupted,
        "notes": run.notes,
        "command": run.command,
        "left_out": run.left_out,
        "eval_cases": list(map(_case_json, run.eval_cases)),
        "summary": summary,
        **({"coverage": run.coverage} if run.coverage else {}),
        **extra,
    }
    yield msgspec.json.encode(head)[:-1] + b',"cases":['
    for index, case in enumerate(run.cases):
        yield (b"," if index else b"") + msgspec.json.encode(_case_json(case))
    yield b"]}"


def _case_json(case: CaseResult) -> dict[str, Any]:
    row = msgspec.structs.asdict(case)
    del row["rerun_arguments"]
    if case.command == "run":
        del row["command"]
        for name in ("model", "rates", "matrix", "arms", "comparisons"):
            if not row[name]:
                del row[name]
    row["checks"] = list(map(_encode_check, case.checks))
    if case.outcome != "pass":
        row["rerun"] = case.rerun
    return row


# Most cases of a large run have identical passing checks.
@functools.lru_cache(maxsize=1024)
def _encode_check(check: CheckResult) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(check_json(check)))


def check_json(check: CheckResult) -> dict[str, Any]:
    """Return a check's result as JSON data, with its message."""
    return dict(msgspec.structs.asdict(check), message=check.message)
