"""Every hook that fired in a run, from Codex's report of each run and our own record of its streams.

The hook rules explain a firing. Whether it blocked is Codex's word.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from dryrig.agents.clis.codex.driver.channel import Message
from dryrig.agents.clis.codex.driver.dialogue import Heard
from dryrig.agents.clis.codex.driver.inventory import Inventory, event_name
from dryrig.agents.clis.codex.driver.names import SHELL, Names
from dryrig.agents.clis.codex.driver.stream import Stream, call_of
from dryrig.agents.clis.codex.driver.tap import Record
from dryrig.agents.clis.codex.hooks.combining import combine
from dryrig.agents.clis.codex.hooks.events import EVENTS
from dryrig.agents.clis.codex.hooks.output import interpret
from dryrig.agents.clis.codex.hooks.tools import PATCH
from dryrig.agents.plugin import Hook
from dryrig.core.escapes import is_missing_from
from dryrig.core.events import HookEffect, HookFiring, ModelRequest, ToolCall
from dryrig.llm.script import Call

_SUBJECT_FIELDS = ("tool_name", "source", "trigger", "reason")
_EXIT_CODE = re.compile(r"exited with code (\d+)")


class Firings:
    def __init__(
        self, stream: Stream, inventory: Inventory, names: Names, records: Sequence[Record], started_at: float
    ) -> None:
        self._stream, self._inventory, self._names = stream, inventory, names
        self._unclaimed, self._started_at = list(records), started_at
        # The stream's calls, with what hooks made of them, and with those that only a hook saw.
        self.calls = {call.id: call for call in stream.calls}
        # Whether a hook that left no record fired for a subject that only its payload names.
        self.lacks_subjects = False
        self._found = [firing for batch in _batches(stream) for firing in self._together(batch)]
        self._found += self._unfinished()
        self._found += self._unreported()

    def held_against(self, requests: Sequence[ModelRequest]) -> Iterator[HookFiring]:
        for firing in self._found:
            effect = firing.effect
            if is_missing_from(requests, effect.model_text):
                lost = "no request carried the hook's text"
                effect = effect.losing(
                    "not-carried", lost, model_text="", user_text=effect.user_text or effect.model_text
                )
            yield replace(firing, effect=effect)

    def _together(self, batch: list[Heard]) -> Iterator[HookFiring]:
        alone, records = zip(*map(self._reported, batch), strict=True)
        for firing, record, heard in zip(combine(alone), records, batch, strict=True):
            self._apply(call_of(heard.params["run"]), firing, record)
            yield firing

    def _reported(self, heard: Heard) -> tuple[HookFiring, Record | None]:
        run, thread = heard.params["run"], heard.params["threadId"]
        hook = self._listed(run)
        record = self._claim(hook, call_of(run), thread)
        errors = "; ".join(entry["text"] for entry in run["entries"] if entry["kind"] == "error")
        firing = replace(
            self._firing(hook, record, call_of(run), thread, heard.at_ms),
            exit_code=_exit_code(run, errors, record),
            timed_out="timed out" in errors,
            duration_ms=run.get("durationMs"),
        )
        effect = _as_reported(run, errors)
        if record and (explained := self._interpreted(firing, hook, record)):
            is_unexplained = run["status"] == "failed" and not (explained.crash or explained.lost)
            # Codex says "completed" of a rewrite that it then cannot apply, and refuses the call.
            is_refusal = effect.halted or "bad-rewrite" in explained.lost_codes
            blocked = effect.blocked or (explained.blocked and is_refusal)
            effect = effect if is_unexplained else replace(explained, blocked=blocked)
        return replace(firing, effect=effect), record

    def _unfinished(self) -> Iterator[HookFiring]:
        """Runs that were going on when the turn was cut."""
        ended = [(one.params["threadId"], one.params["run"]["id"]) for one in self._stream.of("hook/completed")]
        for at_ms, _, params in self._stream.of("hook/started"):
            run, thread = params["run"], params["threadId"]
            if (thread, run["id"]) in ended:
                ended.remove((thread, run["id"]))
                continue
            hook = self._listed(run)
            firing = self._firing(hook, self._claim(hook, call_of(run), thread), call_of(run), thread, at_ms)
            yield replace(firing, certain=False)

    def _unreported(self) -> Iterator[HookFiring]:
        """Codex says nothing of async hooks, or of those that run as it shuts down."""
        for record in self._unclaimed:
            payload = record.payload
            wanted = (record.command, payload.get("hook_event_name"))
            listed = (
                one for one in self._inventory.hooks if (one.get("command"), event_name(one["eventName"])) == wanted
            )
            if hook := next(listed, None):
                at_ms = (record.at - self._started_at) * 1000
                firing = self._firing(hook, record, str(payload.get("tool_use_id", "")), payload.get("agent_id"), at_ms)
                firing = replace(firing, exit_code=record.exit_code)
                effect = None if record.exit_code is None else self._interpreted(firing, hook, record)
                unseen = HookEffect().losing("async-unfinished", "the hook was not seen to end before the run did")
                yield replace(firing, effect=replace(effect or unseen, blocked=False), certain=effect is not None)

    def _listed(self, run: Message) -> Message:
        keys = ("displayOrder", "eventName", "sourcePath")
        return next((hook for hook in self._inventory.hooks if all(hook[key] == run[key] for key in keys)), run)

    def _claim(self, hook: Message, call_id: str, thread: str) -> Record | None:
        agent_id = self._stream.who(thread)["agent_id"]
        for record in self._unclaimed:
            payload = record.payload
            if (
                (record.command, payload.get("hook_event_name")) == (hook.get("command"), event_name(hook["eventName"]))
                and payload.get("tool_use_id", call_id) == call_id
                and payload.get("agent_id") == agent_id
                and (hook["source"] != "plugin" or hook["sourcePath"].startswith(f"{record.plugin_root}/"))
            ):
                self._unclaimed.remove(record)
                return record
        return None

    def _firing(self, hook: Message, record: Record | None, call_id: str, thread: Any, at_ms: float) -> HookFiring:
        event, who = event_name(hook["eventName"]), self._stream.who(thread)
        payload = record.payload if record else {}
        subject = told = next((str(payload[field]) for field in _SUBJECT_FIELDS if field in payload), "")
        if event.startswith("Subagent"):
            subject, told = who["agent"] or "", str(payload.get("agent_type", ""))
        elif call := self.calls.get(call_id):
            subject = call.name
        elif not record and EVENTS[event].subjects:
            self.lacks_subjects = True
        is_command = hook["handlerType"] == "command"
        command = hook.get("command", "") if is_command else f"{hook.get('server')}/{hook.get('tool')}"
        return HookFiring(
            at_ms=at_ms,
            event=event,
            subject=subject,
            native_subject=told if told != subject else "",
            kind="command" if is_command else "mcp_tool",
            command=self._inventory.as_declared(command),
            stdout=record.stdout if record else None,
            stderr=record.stderr if record else None,
            **who,
        )

    def _interpreted(self, firing: HookFiring, listed: Message, record: Record) -> HookEffect | None:
        if record.stdout is None or record.stderr is None or (firing.exit_code is None and not firing.timed_out):
            return None
        is_async, limit = bool(listed.get("async")), listed.get("timeoutSec")
        hook = Hook(event=firing.event, command=firing.command, is_async=is_async, timeout=limit)
        return interpret(
            hook,
            record.payload,
            exit_code=firing.exit_code,
            stdout=record.stdout,
            stderr=record.stderr,
            timed_out=firing.timed_out,
        )

    def _apply(self, call_id: str, firing: HookFiring, record: Record | None) -> None:
        if firing.event != "PreToolUse" or not record:
            return
        tool, given = str(record.payload.get("tool_name")), record.payload.get("tool_input")
        if firing.blocked and call_id not in self.calls:
            # A call made from JavaScript that a hook stopped shows nowhere else.
            who = self._stream.who(firing.agent_id)
            for call in self._portable(tool, given)[:1]:
                self.calls[call_id] = ToolCall(
                    at_ms=firing.at_ms, id=call_id, name=call.tool, input=call.input, status="blocked", **who
                )
        elif firing.effect.updated_input is not None and (asked := self.calls.get(call_id)):
            rewrites = asked.rewrites or (self._portable(tool, firing.effect.updated_input)[0].input,)
            self.calls[call_id] = replace(asked, rewrites=rewrites)

    def _portable(self, tool: str, given: Any) -> list[Call]:
        """A call as a hook sees it, in the trace's terms."""
        given = given if isinstance(given, dict) else {}
        as_sent = {
            "Bash": Call(SHELL, {"cmd": given.get("command")}),
            PATCH: Call(PATCH, {"input": given.get("command")}),
        }
        return self._names.portable(as_sent.get(tool) or Call(self._names.mcp_native.get(tool, tool), given))


def _batches(stream: Stream) -> list[list[Heard]]:
    """The runs of the hooks that answered one and the same event."""
    batches: list[list[Heard]] = []
    latest: dict[object, list[Heard]] = {}
    for heard in stream.of("hook/completed"):
        run = heard.params["run"]
        key = (heard.params["threadId"], heard.params.get("turnId"), run["eventName"], call_of(run))
        if key not in latest or any(other.params["run"]["id"] == run["id"] for other in latest[key]):
            latest[key] = []
            batches.append(latest[key])
        latest[key].append(heard)
    return batches


def _exit_code(run: Message, errors: str, record: Record | None) -> int | None:
    """Codex names any status but 0, and but the 2 with which a hook blocks."""
    if run["handlerType"] != "command":
        return None
    if named := _EXIT_CODE.search(errors):
        return int(named[1])
    if run["status"] == "blocked":
        if not record or record.stdout is None or record.stderr is None:
            return None
        reasons = [entry["text"].strip() for entry in run["entries"] if entry["kind"] == "feedback"]
        return 2 if record.stderr.strip() in reasons or not record.stdout.strip() else 0
    return 0 if run["status"] != "failed" or " returned " in errors or " requested " in errors else None


def _as_reported(run: Message, errors: str) -> HookEffect:
    def said(*kinds: str) -> str:
        return "\n".join(entry["text"] for entry in run["entries"] if entry["kind"] in kinds)

    on_prompt = run["eventName"] == "userPromptSubmit"
    return HookEffect(
        blocked=run["status"] == "blocked" and run["eventName"] != "postToolUse",
        halted=run["status"] == "stopped",
        model_text=said("context", *([] if on_prompt else ["feedback"])),
        user_text=said("warning", "stop", *(["feedback"] if on_prompt else [])),
        crash=f"Codex reports: {errors}" if run["status"] == "failed" else "",
    )
