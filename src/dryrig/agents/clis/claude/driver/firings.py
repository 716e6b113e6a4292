"""The hooks that fired in a run of Claude Code, pieced together from the stream, the debug log and the requests."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from dryrig.agents.clis.claude.driver.debug_log import RECORDER_PREFIX, DebugLog, LoggedHook, parse_time
from dryrig.agents.clis.claude.driver.evidence import RunEvidence
from dryrig.agents.clis.claude.driver.hook_recorder import HookInput, HookRecorder
from dryrig.agents.clis.claude.driver.transcript import ClaudeTranscript
from dryrig.agents.clis.claude.hooks.answers import REJECTION_REPORTS
from dryrig.agents.clis.claude.hooks.event_specs import Trait
from dryrig.agents.driver import RunContext
from dryrig.agents.hooks.events import Halt
from dryrig.agents.hooks.matching import subject_of
from dryrig.agents.hooks.output import interpret
from dryrig.agents.hooks.precedence import combine
from dryrig.agents.hooks.stdin import kept_stdin
from dryrig.agents.json_lines import Message
from dryrig.agents.plugin import Hook
from dryrig.core.events import HookEffect, HookFiring, ModelRequest
from dryrig.core.text import shorten
from dryrig.llm.script import Verdict
from dryrig.rules.hook_output import ASYNC_UNFINISHED, TIMEOUT

_PAYLOAD_START = '{"session_id"'
_FAILED_CLOSED = 'blocking because onFailure is "block"'


class ClaudeFirings:
    """Finds each firing, takes its effect from the hook dialect, and corrects that by the run's evidence."""

    def __init__(
        self,
        run: RunContext,
        transcript: ClaudeTranscript,
        log: DebugLog,
        evidence: RunEvidence,
        recorder: HookRecorder,
    ) -> None:
        self._run = run
        self._dialect = run.profile.load_hooks()
        self._events = self._dialect.events
        self._transcript = transcript
        self._log = log
        self._evidence = evidence
        self._recorder = recorder

    def find(
        self, verdicts: Sequence[tuple[ModelRequest, Verdict]], declared: list[tuple[str, str]]
    ) -> list[HookFiring]:
        """Return every firing. `verdicts` are the model's answers, and `declared` each hook's event and command."""
        unstreamed = {name for name, event in self._events.items() if Trait.ASIDE in event.traits}
        entries, logged_only = _match_entries(
            self._transcript, _in_declared_order(self._log.hooks, declared), unstreamed
        )
        inputs = self._recorder.streamed_inputs(entries)
        firings = list(self._from_stream(entries, inputs))
        unanswered = {id(entry): hook_id for hook_id, entry in entries.items()}
        for entry in logged_only:
            if id(entry) in unanswered:
                recorded = inputs.get(unanswered[id(entry)])
            else:
                recorded = self._recorder.logged_input(entry, logged_only)
            firings.append(self._from_log(entry, recorded))
        firings += filter(None, (self._from_request(request, verdict) for request, verdict in verdicts))
        return [self._evidence.correct(firing) for firing in firings if not firing.command.startswith(RECORDER_PREFIX)]

    def _from_stream(self, entries: dict[str, LoggedHook], inputs: dict[str, HookInput]) -> Iterator[HookFiring]:
        # Hooks whose starts are next to each other in the stream belong to one batch.
        batch_of: dict[str, int] = {}
        runs = groupby(self._transcript.messages, lambda timed: timed.message.get("subtype") == "hook_started")
        for number, (are_starts, messages) in enumerate(runs):
            if are_starts:
                batch_of |= {message["hook_id"]: number for _, message in messages}
        batches: dict[object, list[HookFiring]] = {}
        for index, (at_ms, response) in enumerate(self._transcript.system("hook_response")):
            hook_id = response["hook_id"]
            firing = self._from_response(at_ms, response, entries.get(hook_id), inputs.get(hook_id))
            # Parallel calls interleave their hooks, so the hooks of a tool event are not combined.
            is_combined = firing.event in self._events and not self._events[firing.event].about_tool
            key = (batch_of.get(hook_id), firing.event) if is_combined else index
            batches.setdefault(key, []).append(firing)
        for batch in batches.values():
            yield from combine(self._dialect, batch) if batch[0].event in self._events else batch

    def _from_response(
        self, at_ms: float, response: Message, entry: LoggedHook | None, recorded: HookInput | None
    ) -> HookFiring:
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
        firing = self._with_input(firing, recorded)
        if firing.timed_out and entry and entry.in_background:
            return _as_unfinished(firing)
        status = firing.exit_code
        if firing.kind == "http":
            status = 0 if status and 200 <= status < 300 else 1
        calls = self._evidence.calls_in_flight(firing)
        effect = self._effect(firing, status, entry, tool_input=calls[0].input if len(calls) == 1 else None)
        # Only a command chooses its exit status. For any other kind, a failure means that the hook is broken.
        is_broken = response.get("outcome") == "error" and (firing.kind != "command" or not entry)
        if is_broken and status and not effect.crash:
            output = shorten(firing.stderr or firing.stdout or "") or f"status {firing.exit_code}"
            effect = replace(effect, crash=f"it failed: {output}", lost=(), lost_codes=(), diagnostics=())
        return replace(firing, effect=effect)

    def _from_log(self, entry: LoggedHook, recorded: HookInput | None) -> HookFiring:
        """Return the firing of a hook that the stream omits. It is uncertain if the log hides what decided it."""
        firing = HookFiring(
            at_ms=self._run.elapsed_ms(entry.at),
            event=entry.event,
            subject=entry.subject,
            kind=entry.kind,
            command=entry.command,
            exit_code=entry.exit_code,
            stdout=entry.answer if entry.answered_in_json else None,
            timed_out=entry.timed_out,
        )
        firing = self._with_input(firing, recorded)
        if entry.in_background:
            return _as_unfinished(firing)
        answer_is_hidden = entry.answered_in_json and entry.answer is None and self._events[entry.event].can_block
        if entry.event == "PreCompact":
            # The message about a blocked compaction names each hook that took part, with that hook's reason.
            block = self._compaction_block(entry)
            _, is_named, reason = block.partition(f"[{entry.command}]")
            answer_is_hidden = answer_is_hidden and bool(block) and not is_named
            _, failed_closed, stderr = reason.partition(_FAILED_CLOSED)
            reason = reason.removeprefix(": ")
            if failed_closed:
                entry.failed_closed = True
                firing = replace(firing, stderr=stderr.strip())
                answer_is_hidden = stderr.strip().startswith(REJECTION_REPORTS)
            elif is_named and entry.exit_code == 2:
                firing = replace(firing, stderr=reason)
            elif is_named:
                firing = replace(firing, stdout=json.dumps({"decision": "block", "reason": reason}))
        status = entry.exit_code if entry.kind == "command" else 0
        if entry.event == "WorktreeCreate" and status == 0:
            # The effect depends on the path that it printed, which the log leaves out.
            return replace(firing, certain=False)
        effect = self._effect(firing, status, entry)
        # With no stderr to read, a failing status may be a decision or a crash.
        ending_is_hidden = entry.kind != "command" or (status != 0 and firing.stderr is None and not effect.crash)
        return replace(firing, effect=effect, certain=not answer_is_hidden and not ending_is_hidden)

    def _with_input(self, firing: HookFiring, recorded: HookInput | None) -> HookFiring:
        """Return the firing with what it read, and with the subject that only this may show."""
        if not recorded:
            return firing
        # An MCP tool gets the arguments that the hook declares, and an HTTP hook gets no line feed.
        text = {"command": recorded.text, "http": recorded.text.removesuffix("\n")}.get(firing.kind)
        subject = firing.subject or subject_of(self._dialect, recorded.payload)
        return replace(firing, subject=subject, stdin=text and kept_stdin(text))

    def _compaction_block(self, entry: LoggedHook) -> str:
        """Return the text of the blocked compaction between this run of a hook and its next, or ""."""
        runs = (other for other in self._log.hooks if (other.event, other.command) == (entry.event, entry.command))
        next_run_at = min((other.at for other in runs if other.at > entry.at), default=math.inf)
        return next((text for at, text in self._log.compaction_blocks if entry.at <= at <= next_run_at), "")

    def _from_request(self, request: ModelRequest, verdict: Verdict) -> HookFiring | None:
        """Return the firing of a prompt or agent hook, which shows only as a request that holds its payload."""
        for part in reversed(request.parts):
            start = part.text.find(_PAYLOAD_START)
            if part.role != "user" or start < 0:
                continue
            try:
                payload, end = json.JSONDecoder().raw_decode(part.text, start)
            except ValueError:
                continue
            if payload.get("hook_event_name") in self._events:
                prompt = part.text.replace(part.text[start:end], "$ARGUMENTS").removesuffix("\n\nARGUMENTS: $ARGUMENTS")
                firing = self._from_verdict(request, verdict, payload, prompt)
                return replace(firing, stdin=kept_stdin(part.text[start:end]))
        return None

    def _from_verdict(self, request: ModelRequest, verdict: Verdict, payload: Message, prompt: str) -> HookFiring:
        firing = HookFiring(
            at_ms=request.at_ms,
            agent_id=payload.get("agent_id"),
            agent=payload.get("agent_type") if payload.get("agent_id") else None,
            event=payload["hook_event_name"],
            subject=subject_of(self._dialect, payload) or "",
            kind="agent" if request.tools else "prompt",
            command=prompt.partition("\n\nCondition: ")[2] or prompt,
        )
        block: dict[str, Any] = {"decision": "block", "reason": verdict.reason}
        can_halt = firing.kind == "prompt" and self._events[firing.event].on_halt is Halt.ENDS_TURN
        if can_halt and firing.event in self._log.halted_on:
            block |= {"continue": False, "stopReason": verdict.reason}
        answer = "" if verdict.ok else json.dumps(block)
        return replace(firing, effect=self._effect(replace(firing, stdout=answer), 0))

    def _effect(
        self, firing: HookFiring, status: int | None, entry: LoggedHook | None = None, *, tool_input: Any = None
    ) -> HookEffect:
        if firing.event not in self._events:
            return HookEffect()
        payload: dict[str, Any] = {"hook_event_name": firing.event}
        if (field := self._events[firing.event].subject) and firing.subject:
            payload[field] = firing.subject
        if tool_input is not None:
            payload["tool_input"] = tool_input
        hook = Hook(
            event=firing.event,
            command=firing.command,
            kind=firing.kind,
            is_async=bool(entry and entry.in_background),
            entry={"onFailure": "block"} if entry and entry.failed_closed else {},
        )
        stdout, stderr = firing.stdout or "", firing.stderr or ""
        if not firing.timed_out:
            return interpret(self._dialect, hook, payload, exit_code=status, stdout=stdout, stderr=stderr)
        # The dialect's own message would name the default timeout, since the log does not show the hook's.
        effect = interpret(self._dialect, hook, payload, exit_code=None, stdout="", stderr="", timed_out=True)
        crash = "it timed out, or the run ended before it did"
        timeout = TIMEOUT.report("the CLI gave up on the hook and discarded its output")
        return HookEffect(blocked=effect.blocked, halted=effect.halted, crash=crash).with_diagnostics(timeout)


def _as_unfinished(firing: HookFiring) -> HookFiring:
    unfinished = ASYNC_UNFINISHED.report("the hook is async, and the run ended before it did")
    effect = HookEffect().with_diagnostics(unfinished)
    return replace(firing, exit_code=None, timed_out=False, effect=effect, certain=False)


def _in_declared_order(entries: list[LoggedHook], declared: list[tuple[str, str]]) -> list[LoggedHook]:
    """Return the entries with each batch of async hooks sorted as in `declared`.

    The stream starts an event's hooks in that order, but they race to the background.
    """
    rank = {hook: position for position, hook in reversed(list(enumerate(declared)))}
    batches: dict[tuple[str, str, int], list[int]] = {}
    for index, entry in enumerate(entries):
        if entry.in_background and (entry.event, entry.command) in rank:
            batches.setdefault((entry.event, entry.subject, entry.batch), []).append(index)
    ordered = list(entries)
    for indexes in batches.values():
        ranked = sorted((entries[index] for index in indexes), key=lambda entry: rank[entry.event, entry.command])
        for index, entry in zip(indexes, ranked, strict=True):
            ordered[index] = entry
    return ordered


def _match_entries(
    transcript: ClaudeTranscript, entries: list[LoggedHook], unstreamed_events: Collection[str]
) -> tuple[dict[str, LoggedHook], list[LoggedHook]]:
    """Return the log entry for each hook id in the stream, and those with no response. The two share no id."""
    responses = {message["hook_id"]: message for _, message in transcript.system("hook_response")}
    starts = {message["hook_id"]: {**message, "written_at": None} for _, message in transcript.system("hook_started")}
    unmatched = list(entries)
    matched: dict[str, LoggedHook] = {}

    def match_all(messages: dict[str, Message], fits: Callable[[LoggedHook, Message], bool]) -> None:
        for hook_id, message in messages.items():
            if hook_id in matched:
                continue
            if entry := _best_entry(message, (entry for entry in unmatched if fits(entry, message))):
                unmatched.remove(entry)
                matched[hook_id] = entry

    def has_ending(entry: LoggedHook) -> bool:
        return not _is_logged_at_start(entry) and entry.event not in unstreamed_events

    # A command's ending is logged just before its response.
    match_all(responses, lambda entry, response: has_ending(entry) and _has_same_ending(entry, response))
    # The stream shows status 1 for a signal, a failed start and an answer for the wrong event.
    match_all(responses, lambda entry, response: has_ending(entry) and response.get("exit_code") in (1, None))
    # The other hooks go by the order in which they started, counting those that never answered.
    match_all(starts | responses, lambda entry, _: _is_logged_at_start(entry))
    return matched, unmatched + [entry for hook_id, entry in matched.items() if hook_id not in responses]


def _best_entry(message: Message, entries: Iterable[LoggedHook]) -> LoggedHook | None:
    written_at = parse_time(message["written_at"]) if message.get("written_at") else math.inf
    subject = message["hook_name"].partition(":")[2]
    is_http = (message.get("exit_code") or 0) >= 200
    worse: dict[tuple[bool, bool], LoggedHook] = {}
    for entry in entries:
        if entry.event == message["hook_event"] and entry.at <= written_at and subject in ("", entry.subject):
            flaws = ((entry.kind == "http") != is_http, entry.in_background)
            # The log and the stream have nearly the same order, so the search mostly ends at once.
            if not any(flaws):
                return entry
            worse.setdefault(flaws, entry)
    return worse[min(worse)] if worse else None


def _is_logged_at_start(entry: LoggedHook) -> bool:
    return entry.kind != "command" or entry.in_background


def _has_same_ending(entry: LoggedHook, response: Message) -> bool:
    if response.get("outcome") == "cancelled":
        return entry.timed_out
    return entry.exit_code is not None and entry.exit_code == response.get("exit_code")
