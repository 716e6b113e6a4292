"""What a run's calls and model requests show of its hooks: which effects happened, and where a command is quoted."""

from __future__ import annotations

import functools
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from dryrig.agents.clis.claude.driver.transcript import ClaudeTranscript, tool_name
from dryrig.agents.hooks.deciders import GUARD_EVENTS
from dryrig.agents.hooks.events import EventSpec
from dryrig.agents.json_lines import Message
from dryrig.core.escapes import is_missing_from, pattern_with_entities
from dryrig.core.events import HookEffect, HookFiring, ModelRequest, Part, ToolCall
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.rules.hook_output import NOT_CARRIED, OVERRULED

_AROUND_SUBAGENTS = ("SubagentStart", "SubagentStop", "PostToolBatch")
_MAIN_AGENT_ONLY = ("Setup", "SessionStart", "SessionEnd", "UserPromptSubmit", "UserPromptExpansion", "Stop")
_MODEL_HOOKS = ("prompt", "agent")
# The debug log hides what looks like a secret, and shortens a long command.
_OMISSION = re.compile(r"(?:\[REDACTED\]?)+|…")
# Every message that quotes a command has one of these words.
_HOOK_WORDS = ("hook", "Hook", "Compact")


class RunEvidence:
    """The calls, permission requests and model requests of a run, against which hook firings are checked."""

    def __init__(
        self, transcript: ClaudeTranscript, requests: Sequence[ModelRequest], events: Mapping[str, EventSpec]
    ) -> None:
        self._transcript = transcript
        self._requests = [request for request in requests if request.kind not in ("hook", "side")]
        self._events = events

    def calls_in_flight(self, firing: HookFiring) -> list[ToolCall]:
        """Return the calls that a tool event's firing can belong to. Only its stdin can say which it is."""
        if firing.event not in self._events or not self._events[firing.event].about_tool:
            return []
        call_id = firing.call_id or _payload_of(firing).get("tool_use_id")
        if named := [call for call in self._transcript.calls if call.id == call_id]:
            return named
        results = self._transcript.tool_results
        return [
            call
            for call in self._transcript.calls
            if call.name == tool_name(firing.subject)
            if call.id not in results or results[call.id].at_ms >= firing.at_ms
            # A request is timed on another thread than the stream, so it may seem to come before its call.
            if call.at_ms <= firing.at_ms or firing.kind in _MODEL_HOOKS
        ]

    def calls_with_rewrites(self, firings: Sequence[HookFiring]) -> list[ToolCall]:
        """Return every call with the inputs that hooks gave it. The stream shows only the model's input."""
        calls = {call.id: call for call in self._transcript.calls}
        for firing in firings:
            if firing.event in GUARD_EVENTS and firing.effect.updated_input is not None:
                candidates = self.calls_in_flight(firing)
                for candidate in candidates:
                    rewrites = (*calls[candidate.id].rewrites, firing.effect.updated_input)
                    certain = len(candidates) == len(rewrites) == 1
                    calls[candidate.id] = replace(candidate, rewrites=rewrites, certain=certain)
        return list(calls.values())

    def correct(self, firing: HookFiring) -> HookFiring:
        """Return the firing without the effects that did not happen, and with the subagent in which it fired."""
        effect = firing.effect
        calls = self.calls_in_flight(firing)
        if firing.event in GUARD_EVENTS and calls:
            effect = self._correct_decision(effect, calls)
        if is_missing_from(self._requests, effect.model_text):
            effect = effect.with_diagnostics(NOT_CARRIED.report("no request carried the hook's text"), model_text="")
        agents = [] if firing.kind in _MODEL_HOOKS else self._possible_agents(firing, calls)
        if len(agents) == 1:
            firing = replace(firing, agent_id=agents[0], agent=self._transcript.agent_names.get(agents[0]))
        elif agents:
            firing = replace(firing, maybe_inside=tuple(sorted(filter(None, agents))))
        return replace(firing, effect=effect)

    def _correct_decision(self, effect: HookEffect, calls: list[ToolCall]) -> HookEffect:
        stopped = ["blocked", "unfinished"]
        if effect.crash:
            stopped += ["rejected", "denied", "failed"]
        if effect.blocked and not any(call.status in stopped for call in calls):
            effect = effect.with_diagnostics(OVERRULED.report("the hook's answer did not stop the call"), blocked=False)
        # The user is asked only if nothing blocks the call. After an answer, the model does not get the reason.
        answered, unanswered = self._transcript.answered_ids, self._transcript.unanswered_ids
        if effect.asked and all(call.id in answered for call in calls):
            context = [line for line in effect.model_text.splitlines() if line not in effect.user_text.splitlines()]
            effect = replace(effect, model_text="\n".join(context))
        elif effect.asked and not any(
            call.id in answered | unanswered or call.status == "unfinished" for call in calls
        ):
            reason = "a permission rule or another hook decided the call, so nobody is asked"
            effect = effect.with_diagnostics(OVERRULED.report(reason), asked=False, halted=False)
        if effect.approved and not any(call.ran for call in calls):
            reason = "the hook approved the call, but a permission rule or another hook stopped it"
            effect = effect.with_diagnostics(OVERRULED.report(reason), approved=False)
        return effect

    def _possible_agents(self, firing: HookFiring, calls: list[ToolCall]) -> list[str | None]:
        """Return the ids of the agents in which the hook can have fired. None stands for the main agent."""
        if calls or firing.event in _MAIN_AGENT_ONLY:
            return list({call.agent_id for call in calls})
        if payload := _payload_of(firing):
            # A compaction runs as a subagent of which the stream says nothing.
            return [payload["agent_id"]] if payload.get("agent_id") in self._transcript.agent_names else []
        is_subagent_event = firing.event.startswith("Subagent")
        ended_at = {message["task_id"]: at_ms for at_ms, message in self._transcript.system("task_notification")}
        running = [
            task
            for at_ms, task in self._transcript.subagent_starts
            if at_ms <= firing.at_ms <= ended_at.get(task["task_id"], math.inf)
            if not is_subagent_event or firing.subject in ("", task["subagent_type"])
        ]
        agents = [task["task_id"] for task in running]
        main_is_busy = not is_subagent_event and any(task.get("is_backgrounded") for task in running)
        if firing.event not in _AROUND_SUBAGENTS or main_is_busy:
            agents.append(None)
        return agents


def _payload_of(firing: HookFiring) -> Message:
    """Return what a hook read, or nothing if that is unknown or was too long to keep whole."""
    try:
        return dict(json.loads(firing.stdin or ""))
    except (ValueError, RecursionError):
        return {}


def mark_quotes(requests: Sequence[ModelRequest], commands: Iterable[str]) -> list[ModelRequest]:
    """Return the requests with the position of each quoted command, so that no check takes it for a hook's output."""
    forms = set()
    for command in filter(None, commands):
        forms |= {command, json.dumps(command, ensure_ascii=False)[1:-1]}
    if not forms:
        return list(requests)
    # The longest comes first, or a command that starts with another would be marked only in part.
    longest_first = sorted(forms, key=len, reverse=True)
    alternatives = "|".join("[^\n]*?".join(map(pattern_with_entities, _OMISSION.split(form))) for form in longest_first)
    quoted = lazy_pattern(rf'[\["`](?:{alternatives})[\]"`]')

    # Each request repeats the parts of the one before.
    @functools.cache
    def mark(part: Part) -> Part:
        if part.role == "tool_definition" or not any(word in part.text for word in _HOOK_WORDS):
            return part
        return replace(part, quoted=tuple(match.span() for match in quoted.finditer(part.text)))

    return [replace(request, parts=tuple(map(mark, request.parts))) for request in requests]
