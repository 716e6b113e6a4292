"""The result as one JSON document. Its keys are a public contract: more may be added, none renamed."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import msgspec

from dryrig.core.outcomes import CheckResult
from dryrig.runs.results import RESULT_FORMAT, CaseResult, RunResult


def json_chunks(run: RunResult) -> Iterator[bytes]:
    """Case by case, so that a large run's document is never in memory at once."""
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
        "eval_cases": list(map(_case, run.eval_cases)),
        "summary": summary,
    }
    yield msgspec.json.encode(head)[:-1] + b',"cases":['
    for index, case in enumerate(run.cases):
        yield b","[index == 0 :] + msgspec.json.encode(_case(case))
    yield b"]}"


def _case(case: CaseResult) -> dict[str, Any]:
    row = msgspec.structs.asdict(case)
    del row["rerun_arguments"]
    if case.command == "run":
        for name in ("model", "rates", "matrix", "arms", "comparisons", "command"):
            if name == "command" or not row[name]:
                del row[name]
    row["checks"] = list(map(_check, case.checks))
    if case.outcome != "pass":
        row["rerun"] = case.rerun
    return row


@functools.lru_cache(maxsize=1024)
def _check(check: CheckResult) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(dict(msgspec.structs.asdict(check), message=check.message)))
