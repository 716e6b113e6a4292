"""Holding what the hook rules say of a firing against what the run shows."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from dryrig.agents.clis.claude.driver.stream import Stream, tool_name
from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.core.escapes import is_missing_from
from dryrig.core.events import HookEffect, HookFiring, ModelRequest, ToolCall

_GUARDS = ("PreToolUse", "PermissionRequest")
_AROUND_SUBAGENTS = ("SubagentStart", "SubagentStop", "PostToolBatch")
_MAIN_AGENT_ONLY = ("Setup", "SessionStart", "SessionEnd", "UserPromptSubmit", "UserPromptExpansion", "Stop")


def calls_in_flight(firing: HookFiring, stream: Stream) -> list[ToolCall]:
    """The calls that a tool event's firing can belong to. The stream does not say which."""
    if firing.event not in EVENTS or not EVENTS[firing.event].about_tool:
        return []
    unanswered = (float("inf"),)
    return [
        call
        for call in stream.calls
        if call.name == tool_name(firing.subject) and stream.results.get(call.id, unanswered)[0] >= firing.at_ms
        # A request is timed on another thread than the stream, so it may seem to come before its call.
        if call.at_ms <= firing.at_ms or firing.kind in ("prompt", "agent")
    ]


def with_rewrites(stream: Stream, firings: Sequence[HookFiring]) -> list[ToolCall]:
    """The stream shows the input that the model gave, and not what a hook made of it."""
    calls = {call.id: call for call in stream.calls}
    for firing in firings:
        if firing.event in _GUARDS and firing.effect.updated_input is not None:
            candidates = calls_in_flight(firing, stream)
            for call in (calls[candidate.id] for candidate in candidates):
                rewrites = (*call.rewrites, firing.effect.updated_input)
                calls[call.id] = replace(call, rewrites=rewrites, certain=len(candidates) == len(rewrites) == 1)
    return list(calls.values())


def held_to_account(firing: HookFiring, stream: Stream, requests: Sequence[ModelRequest]) -> HookFiring:
    effect, calls = firing.effect, calls_in_flight(firing, stream)
    if firing.event in _GUARDS and calls:
        stopped_by = ("blocked", "unfinished", *(("rejected", "denied", "failed") if effect.crash else ()))
        if effect.blocked and not any(call.status in stopped_by for call in calls):
            effect = effect.losing("overruled", "the hook's answer did not stop the call", blocked=False)
        if effect.asked:
            effect = _as_answered(effect, calls, stream)
        if effect.approved and not any(call.ran for call in calls):
            why = "the hook approved the call, but a permission rule or another hook stopped it"
            effect = effect.losing("overruled", why, approved=False)
    if is_missing_from((request for request in requests if request.kind not in ("hook", "side")), effect.model_text):
        effect = effect.losing("not-carried", "no request carried the hook's text", model_text="")
    owners = [] if firing.kind in ("prompt", "agent") else _possible_owners(firing, calls, stream)
    if len(owners) == 1:
        firing = replace(firing, agent_id=owners[0], agent=stream.agent_names.get(owners[0]))
    elif owners:
        firing = replace(firing, maybe_inside=tuple(sorted(filter(None, owners))))
    return replace(firing, effect=effect)


def _as_answered(effect: HookEffect, calls: list[ToolCall], stream: Stream) -> HookEffect:
    """A hook's question is put only if nothing refuses the call, and its reason is not sent on once it is answered."""
    answered = {
        message["request"].get("tool_use_id")
        for _, message in stream.heard
        if message.get("type") == "control_request" and message["request"].get("subtype") == "can_use_tool"
    }
    unanswered = {denial.get("tool_use_id") for _, denial in stream.system("permission_denied")}
    if all(call.id in answered for call in calls):
        reason = effect.user_text.splitlines()
        context = [line for line in effect.model_text.splitlines() if line not in reason]
        return replace(effect, model_text="\n".join(context))
    if any(call.id in answered | unanswered or call.status == "unfinished" for call in calls):
        return effect
    why = "a permission rule or another hook decided the call, so nobody is asked"
    return effect.losing("overruled", why, asked=False, halted=False)


def _possible_owners(firing: HookFiring, calls: list[ToolCall], stream: Stream) -> list[str | None]:
    """The subagents in which a hook can have fired. None stands for the main agent."""
    if calls or firing.event in _MAIN_AGENT_ONLY:
        return list({call.agent_id for call in calls})
    ended = {message["task_id"]: at_ms for at_ms, message in stream.system("task_notification")}
    running = [
        task
        for at_ms, task in stream.starts
        if at_ms <= firing.at_ms <= ended.get(task["task_id"], float("inf"))
        if not firing.event.startswith("Subagent") or firing.subject in ("", task["subagent_type"])
    ]
    main_is_busy = not firing.event.startswith("Subagent") and any(task.get("is_backgrounded") for task in running)
    could_be_main = firing.event not in _AROUND_SUBAGENTS or main_is_busy
    return [*(task["task_id"] for task in running), *([None] if could_be_main else [])]
