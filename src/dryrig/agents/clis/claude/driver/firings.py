"""Every hook that fired in a run, pieced together from the stream, the debug log and the model's requests.

A firing's effect comes from the hook rules, and is then held against what the run shows.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from dryrig.agents.clis.claude.driver.corroboration import calls_in_flight, held_to_account
from dryrig.agents.clis.claude.driver.debug_log import DebugLog, Logged
from dryrig.agents.clis.claude.driver.pairing import pair
from dryrig.agents.clis.claude.driver.stream import Stream
from dryrig.agents.clis.claude.hooks.combining import combine
from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.clis.claude.hooks.failures import timeout_effect
from dryrig.agents.clis.claude.hooks.matching import subject_of
from dryrig.agents.clis.claude.hooks.output import interpret
from dryrig.agents.clis.claude.hooks.reply import REJECTION_REPORTS
from dryrig.agents.plugin import Hook
from dryrig.core.events import HookEffect, HookFiring, ModelRequest
from dryrig.core.text import shorten
from dryrig.llm.script import Verdict

_PAYLOAD_START = '{"session_id"'
_FAILED_CLOSED = 'blocking because onFailure is "block"'


def firings(
    stream: Stream,
    log: DebugLog,
    requests: Sequence[ModelRequest],
    verdicts: Sequence[tuple[ModelRequest, Verdict]],
    started_at: float,
) -> list[HookFiring]:
    """`started_at` is the wall-clock time of the run's start, which places the log's lines."""
    unclaimed = list(log.hooks)
    found = list(_streamed(stream, unclaimed))
    found += [_logged_only(entry, log, started_at) for entry in unclaimed]
    found += filter(None, (_judged(request, verdict, log) for request, verdict in verdicts))
    return [held_to_account(firing, stream, requests) for firing in found]


def _streamed(stream: Stream, unclaimed: list[Logged]) -> Iterator[HookFiring]:
    responses = stream.system("hook_response")
    entries = pair(stream, unclaimed)
    batch_of, batch, starting = {}, 0, False
    for _, message in stream.heard:
        is_start = message.get("subtype") == "hook_started"
        batch, starting = batch + (is_start and not starting), is_start
        if is_start:
            batch_of[message["hook_id"]] = batch
    batches: dict[object, list[HookFiring]] = {}
    for index, (at_ms, response) in enumerate(responses):
        firing = _from_response(at_ms, response, entries.get(response["hook_id"]), stream)
        # Calls made side by side interleave their hooks, so those of tool events are not weighed together.
        together = firing.event in EVENTS and not EVENTS[firing.event].about_tool
        key = (batch_of.get(response["hook_id"]), firing.event) if together else index
        batches.setdefault(key, []).append(firing)
    for members in batches.values():
        yield from combine(members) if members[0].event in EVENTS else members


def _from_response(at_ms: float, response: dict[str, Any], entry: Logged | None, stream: Stream) -> HookFiring:
    firing = HookFiring(
        at_ms=at_ms,
        event=response["hook_event"],
        subject=response["hook_name"].partition(":")[2] or (entry.subject if entry else ""),
        kind=entry.kind if entry else "command",
        command=entry.command if entry else "",
        exit_code=entry.exit_code if entry and entry.exit_code is not None else response.get("exit_code"),
        stdout=response.get("stdout", ""),
        stderr=response.get("stderr", ""),
        timed_out=response.get("outcome") == "cancelled",
        duration_ms=entry.duration_ms if entry else None,
    )
    status = firing.exit_code
    if firing.kind == "http":
        status = 0 if status and 200 <= status < 300 else 1
    calls = calls_in_flight(firing, stream)
    tool_input = calls[0].input if len(calls) == 1 else None
    effect = _effect(firing, status, entry, tool_input=tool_input)
    if firing.timed_out and entry and entry.in_background:
        return _unanswered(firing)
    # These kinds have no exit status of their own to choose: a failure is always the hook's being broken.
    if response.get("outcome") == "error" and (firing.kind != "command" or not entry) and status and not effect.crash:
        said = shorten(firing.stderr or firing.stdout or "") or f"status {firing.exit_code}"
        effect = replace(effect, crash=f"it failed: {said}", lost=(), lost_codes=())
    return replace(firing, effect=effect)


def _unanswered(firing: HookFiring) -> HookFiring:
    effect = HookEffect().losing("async-unfinished", "the hook is async, and the run ended before it did")
    return replace(firing, exit_code=None, timed_out=False, effect=effect, certain=False)


def _logged_only(entry: Logged, log: DebugLog, started_at: float) -> HookFiring:
    firing = HookFiring(
        at_ms=(entry.at - started_at) * 1000,
        event=entry.event,
        subject=entry.subject,
        kind=entry.kind,
        command=entry.command,
        exit_code=entry.exit_code,
        stdout=entry.reply if entry.answered_in_json else None,
        timed_out=entry.timed_out,
    )
    if entry.in_background:
        return _unanswered(firing)
    reply_is_hidden = entry.answered_in_json and entry.reply is None and bool(EVENTS[entry.event].refuses)
    if entry.event == "PreCompact":
        # The refusal names each hook that took part in it, with that hook's reason.
        later = [other.at for other in log.hooks if other.event == entry.event and other.command == entry.command]
        until = min((at for at in later if at > entry.at), default=float("inf"))
        refusal = next((text for at, text in log.compaction_refusals if entry.at <= at <= until), "")
        _, named, reason = refusal.partition(f"[{entry.command}]")
        reply_is_hidden = reply_is_hidden and bool(refusal) and not named
        _, failed_closed, said = reason.partition(_FAILED_CLOSED)
        if failed_closed:
            entry.failed_closed = True
            firing = replace(firing, stderr=said.strip())
            reply_is_hidden = said.strip().startswith(REJECTION_REPORTS)
        elif named and entry.exit_code == 2:
            firing = replace(firing, stderr=reason.removeprefix(": "))
        elif named:
            firing = replace(firing, stdout=json.dumps({"decision": "block", "reason": reason.removeprefix(": ")}))
    status = 0 if entry.kind != "command" else entry.exit_code
    if entry.event == "WorktreeCreate" and status == 0:
        # All depends on the path that it printed, which the log leaves out.
        return replace(firing, certain=False)
    effect = _effect(firing, status, entry)
    # With no stderr to read, a failing status may be a decision or a crash.
    ending_is_hidden = entry.kind != "command" or (status != 0 and firing.stderr is None and not effect.crash)
    return replace(firing, effect=effect, certain=not reply_is_hidden and not ending_is_hidden)


def _judged(request: ModelRequest, verdict: Verdict, log: DebugLog) -> HookFiring | None:
    """A prompt or agent hook shows only as a request, which holds its prompt with the event filled in."""
    for text in (part.text for part in reversed(request.parts) if part.role == "user" and _PAYLOAD_START in part.text):
        start = text.index(_PAYLOAD_START)
        try:
            payload, end = json.JSONDecoder().raw_decode(text, start)
        except ValueError:
            continue
        if payload.get("hook_event_name") not in EVENTS:
            continue
        prompt = text.replace(text[start:end], "$ARGUMENTS").removesuffix("\n\nARGUMENTS: $ARGUMENTS")
        firing = HookFiring(
            at_ms=request.at_ms,
            agent_id=payload.get("agent_id"),
            agent=payload.get("agent_type") if payload.get("agent_id") else None,
            event=payload["hook_event_name"],
            subject=subject_of(payload) or "",
            kind="agent" if request.tools else "prompt",
            command=prompt.partition("\n\nCondition: ")[2] or prompt,
        )
        can_halt = firing.kind == "prompt" and EVENTS[firing.event].on_halt == "ends_turn"
        refusal: dict[str, Any] = {"decision": "block", "reason": verdict.reason}
        if can_halt and firing.event in log.halted_on:
            refusal |= {"continue": False, "stopReason": verdict.reason}
        answer = "" if verdict.ok else json.dumps(refusal)
        return replace(firing, effect=_effect(replace(firing, stdout=answer), 0))
    return None


def _effect(
    firing: HookFiring, status: int | None, logged: Logged | None = None, *, tool_input: Any = None
) -> HookEffect:
    if firing.event not in EVENTS:
        return HookEffect()
    payload: dict[str, Any] = {"hook_event_name": firing.event}
    if (field := EVENTS[firing.event].subject) and firing.subject:
        payload[field] = firing.subject
    if tool_input is not None:
        payload["tool_input"] = tool_input
    hook = Hook(
        event=firing.event,
        command=firing.command,
        kind=firing.kind,
        is_async=bool(logged and logged.in_background),
        entry={"onFailure": "block"} if logged and logged.failed_closed else {},
    )
    if firing.timed_out:
        lost = "the CLI gave up on the hook and discarded its output; make it faster or raise its timeout"
        return timeout_effect(hook, "it timed out, or the run ended before it did").losing("timeout", lost)
    return interpret(hook, payload, exit_code=status, stdout=firing.stdout or "", stderr=firing.stderr or "")
