"""The reduced form in which the lock keeps a trial, and the scoring of that form by the current checks.

Each kind of evidence is kept whole or marked as missing, so that no check passes on a part of it. If the reduced trace
gives a check another outcome than the full trace did, the original outcome is kept too, under a hash of the check.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from dryrig.agents.trace_to_script import with_placeholder
from dryrig.cases.case import Case, ExperimentCase
from dryrig.checks.framework.base import FUNCTION_ARGUMENTS, Check, with_nested
from dryrig.core import events
from dryrig.core.errors import RunError
from dryrig.core.judge_access import without_judges
from dryrig.core.outcomes import CheckResult
from dryrig.core.secrets.redactor import MIN_CREDENTIAL_LENGTH
from dryrig.core.trace import Trace
from dryrig.evals.scoring import score_eval_trial, skills_offered, with_cell
from dryrig.runner.trial import error_trial, with_rows
from dryrig.runs.hashes import digest
from dryrig.runs.results import TrialResult

NOT_KEPT = "the lock does not keep that much; run `dryrig eval --update`"

# The size limit of each kind of evidence in one trial. A case with no checks seldom gains any, and gets less.
_MAX_BYTES = 32_768
_MAX_BYTES_WITHOUT_CHECKS = 2048
_MAX_RESULT_LENGTH = 400
_MAX_UNCHANGED_FILES = 200
MASK = b"*" * MIN_CREDENTIAL_LENGTH
_EVENTS_BY_KIND: dict[str, tuple[type[events.Event], ...]] = {
    "tools": (events.ToolCall, events.SubagentStart),
    "hooks": (events.HookFiring, events.HookSkip),
    "files": (events.FileState,),
    "egress": (events.Egress,),
    "programs": (events.ProgramCall,),
    "response": (events.Exchange, events.StreamEvent, events.Card),
    "output": (events.Reply,),
}
# Checks on files and hooks also read the tool calls, so those kinds must be dropped with them.
_DEPENDENT_KINDS = {"tools": ("files", "hooks", "programs"), "response": ("output",)}
# The other fields of a trace are much the same in every trial of an arm, and are kept once, as its context.
_PER_TRIAL_FIELDS = (
    "events",
    "final_text",
    "usage",
    "duration_ms",
    "home_written",
    "script_faults",
    "unanswered_calls",
)


class LockedTrial(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One trial in the lock. `context` is the index of the part of its trace that it shares with other trials."""

    prompt: str = ""
    arm: str = ""
    cell: str = ""
    model: str = ""
    error: str | None = None
    context: int = 0
    trace: dict[str, Any] = {}
    results_cut: bool = False
    verdicts: dict[str, CheckResult] = {}


def cell_key(case: Case, number: int) -> str:
    """Return the hash of a trial's prompt and arm, by which the lock files it."""
    cell = case.experiment.cell(number) if isinstance(case, ExperimentCase) else None
    return digest([cell.prompt, cell.arm])[:12] if cell and cell.prompt else ""


def lock_trial(case: Case, result: TrialResult, trace: Trace | None, contexts: list[dict[str, Any]]) -> LockedTrial:
    """Return the reduced form of a trial. Its context is appended to `contexts`, unless it is already there."""
    kept = LockedTrial(prompt=result.prompt, arm=result.arm, cell=cell_key(case, result.trial), model=result.model)
    if trace is None or result.latency_ms is None:
        return replace(kept, error=result.checks[0].cause)
    skills = case.experiment.skills if isinstance(case, ExperimentCase) else ()
    reduced, results_cut = _reduce(trace, _MAX_BYTES if case.every_check else _MAX_BYTES_WITHOUT_CHECKS, skills)
    text = msgspec.json.encode(reduced).decode()
    # The lock is committed, so it names no folder of this machine. A sandboxed workspace has one path everywhere.
    if not trace.confined:
        text = with_placeholder(with_placeholder(text, trace.cwd, "{cwd}"), trace.home_folder, "{home}")
    whole = json.loads(with_placeholder(text, str(case.folder), "{here}"))
    for event in whole["events"]:
        if not event.get("at_ms"):
            event.pop("at_ms", None)
    context = {name: whole.pop(name) for name in list(whole) if name not in _PER_TRIAL_FIELDS}
    context["events"] = [event for event in whole["events"] if _is_shared(event)]
    whole["events"] = [event for event in whole["events"] if not _is_shared(event)]
    if context not in contexts:
        contexts.append(context)
    own = {name: value for name, value in whole.items() if value}
    kept = replace(kept, context=contexts.index(context), trace=own, results_cut=results_cut)
    rescored = score_evidence(case, result.trial, kept, contexts).checks
    rows = zip(hashed_rows(case, result.trial), result.checks, rescored, strict=False)
    return replace(kept, verdicts={key: old for (key, _), old, new in rows if key and old.outcome != new.outcome})


def score_evidence(case: Case, number: int, kept: LockedTrial, contexts: list[dict[str, Any]]) -> TrialResult:
    """Score a locked trial with the case's current checks."""
    if kept.error is not None:
        result, _ = error_trial(case, number, RunError(kept.error), default_cost=0.0)
        return with_cell(case, replace(result, model=kept.model))
    with without_judges():
        result = score_eval_trial(case, number, restore_trace(kept, contexts))
    rows = list(result.checks)
    for position, (key, checks) in enumerate(hashed_rows(case, number)):
        if key in kept.verdicts:
            rows[position] = kept.verdicts[key]
        elif kept.results_cut and _has_argument(checks, ("result", *FUNCTION_ARGUMENTS)):
            rows[position] = replace(rows[position], outcome="inconclusive", observed=f"tool results: {NOT_KEPT}")
    return replace(with_rows(result, rows), model=kept.model, cost_usd=0.0, cost_source="")


def restore_trace(kept: LockedTrial, contexts: list[dict[str, Any]]) -> Trace:
    context = contexts[kept.context]
    whole = {**context, **kept.trace, "events": [*kept.trace.get("events", ()), *context["events"]]}
    return msgspec.convert(whole, Trace)


def hashed_rows(case: Case, number: int) -> Iterator[tuple[str, list[Check]]]:
    """Yield the hash and the checks behind each row of a trial. Checks with a Python function have no hash."""
    rows: list[tuple[Any, list[Check]]] = [("", [named.check]) for named in case.trace_checks]
    if isinstance(case, ExperimentCase) and case.kind in ("trigger", "selection"):
        rows.insert(0, ([case.experiment.cell(number), case.experiment.skills], list(case.experiment.fired)))
    for subject, checks in rows:
        yield "" if _has_argument(checks, FUNCTION_ARGUMENTS) else digest([subject, checks]), checks


def _has_argument(checks: list[Check], names: Collection[str]) -> bool:
    return any(name in names for check in with_nested(checks) for name in check.arguments)


def _is_shared(event: dict[str, Any]) -> bool:
    return event["type"] in ("session", "model_request") or event.get("change") == "unchanged"


def _reduce(trace: Trace, max_bytes: int, skills: Collection[str]) -> tuple[Trace, bool]:
    """Return the trace without its large or unrepeatable parts, and whether any tool's result was dropped."""
    kept: list[events.AnyEvent] = []
    results_cut = False
    for event in trace.events:
        if isinstance(event, events.ToolCall):
            is_long = len(event.result) > _MAX_RESULT_LENGTH
            results_cut |= is_long
            event = replace(event, id="", result="" if is_long else event.result)
        elif isinstance(event, events.HookFiring):
            # No check reads a hook's stdin, which is long and differs in every trial.
            event = replace(event, duration_ms=event.duration_ms and round(event.duration_ms), stdin=None)
        elif isinstance(event, events.FileState) and len(event.text or "") > max_bytes // 2:
            event = replace(event, text=None)
        is_model_traffic = isinstance(event, events.ModelRequest | events.ModelReply | events.Prompt)
        if not is_model_traffic and not (isinstance(event, events.Reply) and event.agent_id is None):
            kept.append(event if "response" in trace.observed else replace(event, at_ms=0.0))
    if any(request.kind == "main" for request in trace.of_type(events.ModelRequest)):
        offered = {name: text[:200] if name in skills else "" for name, text in skills_offered(trace).items()}
        kept.append(events.ModelRequest(skills=offered))
    missing = {"requests"}
    for kind, types in _EVENTS_BY_KIND.items():
        own = [event for event in kept if isinstance(event, types)]
        changed = [event for event in own if getattr(event, "change", "") != "unchanged"]
        encoded = msgspec.json.encode([changed, trace.final_text if kind == "output" else ""])
        if len(encoded) > max_bytes or MASK in encoded or len(own) - len(changed) > _MAX_UNCHANGED_FILES:
            missing |= {kind, *_DEPENDENT_KINDS.get(kind, ())}
    dropped = tuple(event_type for kind in missing for event_type in _EVENTS_BY_KIND.get(kind, ()))
    reduced = replace(
        trace,
        events=tuple(event for event in kept if not isinstance(event, dropped)),
        observed=tuple(kind for kind in trace.observed if kind not in missing),
        unobserved=trace.unobserved | {kind: NOT_KEPT for kind in trace.observed if kind in missing},
        final_text="" if "output" in missing else trace.final_text,
        duration_ms=round(trace.duration_ms, 1),
        workspace=None,
        # Its paths hold the session's id. A check on the home keeps its verdict instead.
        home=None,
        earlier=(),
    )
    return reduced, results_cut
