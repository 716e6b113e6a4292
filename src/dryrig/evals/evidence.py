"""A trial as the lock keeps it, and its score by today's checks.

A kind of evidence is kept whole or marked as missing, so that no check passes on a part of it. Where the rest would
not give a check the outcome that the whole trace gave, that outcome is kept too, under a hash of the check.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from dryrig.agents.trace_to_script import with_placeholder
from dryrig.cases.case import Case
from dryrig.checks.base import CHECKS, FUNCTION, Check, fields_of
from dryrig.core import events
from dryrig.core.errors import RunError
from dryrig.core.judge_access import without_judges
from dryrig.core.outcomes import CheckResult, worst
from dryrig.core.redaction import MIN_CREDENTIAL_LENGTH
from dryrig.core.trace import Trace
from dryrig.evals.choices import skills_offered
from dryrig.evals.digests import digest
from dryrig.runner.trial import errored, folder_of, scored
from dryrig.runs.results import TrialResult

NOT_KEPT = "the lock does not keep that much; run `dryrig eval --update`"

# The bytes of each kind of evidence in one trial. A case with no checks is seldom given some later.
_ROOM, _ROOM_UNCHECKED = 32_768, 2048
_LONGEST_RESULT, _MOST_UNCHANGED = 400, 200
_MASK = b"*" * MIN_CREDENTIAL_LENGTH
_KINDS: dict[str, tuple[type[events.Event], ...]] = {
    "tools": (events.ToolCall, events.SubagentStart),
    "hooks": (events.HookFiring, events.HookSkip),
    "files": (events.FileState,),
    "egress": (events.Egress,),
    "response": (events.Exchange, events.StreamEvent, events.Card),
    "output": (events.Reply,),
}
# Checks on files and hooks also read the calls, without asking whether there is a record of them.
_GO_WITH = {"tools": ("files", "hooks"), "response": ("output",)}
# The rest of a trace is much the same in every trial of a set-up, and is kept once.
_OWN = ("events", "final_text", "usage", "duration_ms", "home_written", "script_faults")


class LockedTrial(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`context` numbers the part of the trace that it shares with others. `prompt` is only for people to read."""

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
    cell = case.experiment.cell(number) if case.experiment else None
    return digest([cell.prompt, cell.arm])[:12] if cell and cell.prompt else ""


def locked(case: Case, result: TrialResult, trace: Trace | None, contexts: list[dict[str, Any]]) -> LockedTrial:
    """Adds to `contexts` what this trial has in common with no earlier one."""
    kept = LockedTrial(prompt=result.prompt, arm=result.arm, cell=cell_key(case, result.trial), model=result.model)
    if trace is None or result.latency_ms is None:
        return replace(kept, error=result.checks[0].cause)
    skills = case.experiment.skills if case.experiment else ()
    slim, results_cut = _slimmed(trace, _ROOM if case.every_check else _ROOM_UNCHECKED, skills)
    text = msgspec.json.encode(slim).decode()
    # The lock is committed, so it names no folder of this machine. A confined workspace has one path everywhere.
    text = text if trace.confined else with_placeholder(text, trace.cwd, "{cwd}")
    whole = json.loads(with_placeholder(text, str(folder_of(case)), "{here}"))
    whole["events"] = [{key: one for key, one in event.items() if key != "at_ms" or one} for event in whole["events"]]
    context = {name: whole.pop(name) for name in list(whole) if name not in _OWN}
    context["events"] = [event for event in whole["events"] if _is_shared(event)]
    whole["events"] = [event for event in whole["events"] if not _is_shared(event)]
    if context not in contexts:
        contexts.append(context)
    own = {name: value for name, value in whole.items() if value}
    kept = replace(kept, context=contexts.index(context), trace=own, results_cut=results_cut)
    again = rescored(case, result.trial, kept, contexts).checks
    rows = zip(_rows(case, result.trial), result.checks, again, strict=False)
    return replace(kept, verdicts={key: was for (key, _), was, now in rows if key and was.outcome != now.outcome})


def rescored(case: Case, number: int, kept: LockedTrial, contexts: list[dict[str, Any]]) -> TrialResult:
    if kept.error is not None:
        return replace(errored(case, number, RunError(kept.error))[0], model=kept.model, cost_usd=0.0)
    with without_judges():
        result = scored(case, number, trace_of(kept, contexts))
    rows = list(result.checks)
    for position, (key, checks) in enumerate(_rows(case, number)):
        if key in kept.verdicts:
            rows[position] = kept.verdicts[key]
        elif kept.results_cut and any(name in ("result", "where", "function") for name in _arguments(checks)):
            rows[position] = replace(rows[position], outcome="inconclusive", observed=f"tool results: {NOT_KEPT}")
    outcome = worst(row.outcome for row in rows)
    return replace(result, checks=tuple(rows), outcome=outcome, model=kept.model, cost_usd=0.0, cost_source="")


def trace_of(kept: LockedTrial, contexts: list[dict[str, Any]]) -> Trace:
    context = contexts[kept.context]
    whole = {**context, **kept.trace, "events": [*kept.trace.get("events", ()), *context["events"]]}
    return msgspec.convert(whole, Trace)


def _rows(case: Case, number: int) -> Iterator[tuple[str, list[Check]]]:
    """For each row of a trial, the checks behind it and their hash. A Python function has none."""
    rows: list[tuple[Any, list[Check]]] = [("", [named.check]) for named in case.trace_checks]
    if case.experiment and case.kind in ("trigger", "selection"):
        rows.insert(0, ([case.experiment.cell(number), case.experiment.skills], list(case.experiment.fired)))
    for about, checks in rows:
        has_function = any(name in ("where", "function") for name in _arguments(checks))
        yield "" if has_function else digest([about, checks]), checks


def _arguments(checks: list[Check]) -> Iterator[str]:
    """The names of the arguments that these checks, and those inside them, were given."""
    for check in checks:
        for name, (field, _) in fields_of(type(check)).items():
            if field.metadata == CHECKS:
                yield from _arguments(list(getattr(check, name)))
            elif getattr(check, name) is not None:
                yield "function" if field.metadata == FUNCTION else name


def _is_shared(event: dict[str, Any]) -> bool:
    return event["type"] in ("session", "model_request") or event.get("change") == "unchanged"


def _slimmed(trace: Trace, room: int, skills: Collection[str]) -> tuple[Trace, bool]:
    """Without requests, clock times or ids, which are large or differ each time."""
    kept: list[events.AnyEvent] = []
    results_cut = False
    for event in trace.events:
        if isinstance(event, events.ToolCall):
            is_long = len(event.result) > _LONGEST_RESULT
            results_cut |= is_long
            event = replace(event, id="", result="" if is_long else event.result)
        elif isinstance(event, events.HookFiring):
            event = replace(event, duration_ms=event.duration_ms and round(event.duration_ms))
        elif isinstance(event, events.FileState) and len(event.text or "") > room // 2:
            event = replace(event, text=None)
        is_wordy = isinstance(event, events.ModelRequest | events.ModelReply | events.Prompt)
        if not is_wordy and not (isinstance(event, events.Reply) and event.agent_id is None):
            kept.append(event if "response" in trace.observed else replace(event, at_ms=0.0))
    if any(request.kind == "main" for request in trace.of_type(events.ModelRequest)):
        offered = {name: told[:200] if name in skills else "" for name, told in skills_offered(trace).items()}
        kept.append(events.ModelRequest(skills=offered))
    missing = {"requests"}
    for kind, types in _KINDS.items():
        own = [event for event in kept if isinstance(event, types)]
        changed = [event for event in own if getattr(event, "change", "") != "unchanged"]
        encoded = msgspec.json.encode([changed, trace.final_text if kind == "output" else ""])
        if len(encoded) > room or _MASK in encoded or len(own) - len(changed) > _MOST_UNCHANGED:
            missing |= {kind, *_GO_WITH.get(kind, ())}
    dropped = tuple(one for kind in missing for one in _KINDS.get(kind, ()))
    slim = replace(
        trace,
        events=tuple(event for event in kept if not isinstance(event, dropped)),
        observed=tuple(kind for kind in trace.observed if kind not in missing),
        unobserved=trace.unobserved | {kind: NOT_KEPT for kind in trace.observed if kind in missing},
        final_text="" if "output" in missing else trace.final_text,
        duration_ms=round(trace.duration_ms, 1),
        workspace=None,
    )
    return slim, results_cut
