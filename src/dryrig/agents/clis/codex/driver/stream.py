"""From what Codex reported to tool calls, replies, subagents and skill loads."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from dryrig.agents.clis.codex.driver.channel import Message
from dryrig.agents.clis.codex.driver.dialogue import Dialogue, Heard
from dryrig.agents.clis.codex.driver.names import SHELL, Names, flat
from dryrig.agents.clis.codex.driver.translating import CodexTranslator
from dryrig.agents.clis.codex.hooks.tools import PATCH
from dryrig.core.events import AnyEvent, Guard, Reply, SkillLoad, SubagentStart, ToolCall, ToolStatus
from dryrig.llm.script import Call
from dryrig.llm.wires import responses

_FRAMING = re.compile(r"\A(?:Chunk ID: |Wall time: |Exit code: )(?:.*\n){1,5}?Output:\n?")
_INJECTED_SKILL = re.compile(r"<skill>\n<name>(.+)</name>\n")
_REJECTED = re.compile(r"unsupported|failed to parse|unknown agent_type|apply_patch verification failed|invalid ")
# Codex words its own refusal of a dangerous command as it does that of a rule.
_FORBIDDEN = re.compile(r"` rejected: (?!rm -f style commands|blocked by policy)")
_FAILED = re.compile(r".{0,80}\b(failed|unable|error|cannot|not found|unavailable|limit reached)\b", re.IGNORECASE)


class Stream:
    def __init__(self, dialogue: Dialogue, names: Names, translator: CodexTranslator) -> None:
        self._dialogue, self._names, self._translator = dialogue, names, translator
        self._raw = self.of("rawResponseItem/completed")
        self._items = {one.params["item"]["id"]: one for one in [*self.of("item/started"), *self.of("item/completed")]}
        self._results: dict[str, list[str]] = {}
        for one in self._raw:
            if (item := one.params["item"])["type"] in responses.RESULT_ITEMS and item.get("call_id"):
                owner = translator.finishes.get(item["call_id"], item["call_id"])
                self._results.setdefault(owner, []).append(responses.text_of(item.get("output")))
        self._blocked = {
            call_of(run)
            for run in (one.params["run"] for one in self.of("hook/completed"))
            if run["status"] == "blocked" and run["eventName"] in ("preToolUse", "permissionRequest")
        }
        self.calls = list(self._calls())

    def of(self, method: str) -> list[Heard]:
        return [one for one in self._dialogue.heard if one.method == method]

    def who(self, thread: str | None) -> dict[str, Any]:
        if not thread or thread == self._dialogue.thread:
            return {"agent_id": None, "agent": None}
        started_by = self._dialogue.spawned_by.get(thread, "")
        return {"agent_id": thread, "agent": agent_of(started_by, self._dialogue, self._names, self._translator)}

    @property
    def shell(self) -> str:
        """The shell in which Codex starts hooks. Empty if it did not get as far as saying."""
        return next((found[1] for _, text in self._said() if (found := re.search("<shell>(.*)</shell>", text))), "")

    def last_answer(self) -> str:
        ending = self._dialogue.endings[-1] if self._dialogue.endings else {}
        if ending.get("error") and ending["id"] not in self._dialogue.capped:
            return f"API Error: {ending['error'].get('message')}"
        own = (one.params for one in self.of("item/completed") if one.params.get("turnId") == ending.get("id"))
        return next(reversed([one["item"]["text"] for one in own if one["item"]["type"] == "agentMessage"]), "")

    def events(self) -> Iterator[AnyEvent]:
        """All but hook firings and tool calls, which bear on each other."""
        for at_ms, _, params in self.of("item/completed"):
            if params["item"]["type"] == "agentMessage":
                yield Reply(at_ms=at_ms, text=params["item"]["text"], **self.who(params["threadId"]))
        by_id = {call.id: call for call in self.calls}
        for thread, call_id in self._dialogue.spawned_by.items():
            call = by_id.get(call_id) or ToolCall(id=call_id, name="Agent", input={}, status="ok")
            prompt = str(call.input.get("prompt", ""))
            yield SubagentStart(at_ms=call.at_ms, prompt=prompt, parent_id=call.agent_id, **self.who(thread))
        for one, text in self._said():
            if (injected := _INJECTED_SKILL.match(text)) and injected[1] in self._names.skills:
                yield SkillLoad(at_ms=one.at_ms, name=injected[1], via="slash", **self.who(one.params["threadId"]))

    def skills_read(self, calls: list[ToolCall]) -> Iterator[SkillLoad]:
        """A read counts if the model got the file's front matter, which every skill has."""
        for call in calls:
            if call.name == "Bash" and call.ran and re.search(r"\bdescription:", call.result):
                # Not from its input: a recorded script still names the skills as they were then.
                item = self._items[call.id].params["item"] if call.id in self._items else {}
                for name in self._names.skills_read(str(call.final_input.get("command", "")), item.get("cwd") or ""):
                    yield SkillLoad(at_ms=call.at_ms, name=name, via="read", **self.who(call.agent_id))

    def _said(self) -> Iterator[tuple[Heard, str]]:
        for one in self._raw:
            if one.params["item"].get("role") == "user":
                yield from ((one, piece.get("text", "")) for piece in one.params["item"]["content"])

    def _calls(self) -> Iterator[ToolCall]:
        for at_ms, _, params in self._raw:
            call_id = params["item"].get("call_id", "")
            if params["item"]["type"] in responses.CALL_ITEMS and call_id and call_id not in self._translator.finishes:
                native = self._dialogue.calls[call_id]
                scripted = self._translator.scripted.get(call_id)
                calls = [scripted] if scripted else self._names.portable(native)
                yield from self._events(call_id, calls, native, at_ms, params["threadId"])
        # The calls that a model made from JavaScript show only as items.
        for call_id, (at_ms, _, params) in self._items.items():
            if call_id not in self._dialogue.calls:
                yield from self._events(call_id, self._names.of_item(params["item"]), None, at_ms, params["threadId"])

    def _events(
        self, call_id: str, calls: list[Call], native: Call | None, at_ms: float, thread: str
    ) -> Iterator[ToolCall]:
        item = self._items[call_id].params["item"] if call_id in self._items else {}
        results = self._results.get(call_id, [] if native else [item.get("aggregatedOutput") or ""])
        result = "".join(_FRAMING.sub("", text) for text in results)
        if item.get("tool") == "spawnAgent" or item.get("type") == "subAgentActivity":
            result = self._answer_of(call_id) or result
        status = self._status(call_id, item, results, native)
        for number, call in enumerate(calls):
            is_own = native is None or (call.tool, call.input) == (flat(native.tool), native.input)
            yield ToolCall(
                at_ms=at_ms,
                id=f"{call_id}/{number}" if number else call_id,
                name=call.tool,
                input=call.input,
                status=status,
                stopped_by=self._guard(call_id, status, result),
                result=result,
                rewrites=self._rewrites(call, item),
                native_name="" if is_own or not native else flat(native.tool),
                native_input=None if is_own or not native else native.input,
                **self.who(thread),
            )

    def _rewrites(self, call: Call, item: Message) -> tuple[dict[str, Any], ...]:
        """What ran in place of a command or an MCP call. A patch's item is too unlike the patch to tell."""
        if item.get("type") not in ("commandExecution", "mcpToolCall"):
            return ()
        ran = self._names.of_item(item)[0].input
        is_same = ran["command"] == call.input.get("command") if call.tool == "Bash" else ran == call.input
        return () if is_same else (ran,)

    def _answer_of(self, call_id: str) -> str:
        """What the subagent last said, if the script waited for it."""
        spawned_by = self._dialogue.spawned_by
        own = (one.params["item"] for one in self._items.values() if spawned_by.get(one.params["threadId"]) == call_id)
        said = [item["text"] for item in own if item["type"] == "agentMessage"]
        return said[-1] if said and call_id in self._translator.finishes.values() else ""

    def _guard(self, call_id: str, status: ToolStatus, result: str) -> Guard:
        if status == "blocked":
            return "hook"
        return "rule" if status == "denied" and _FORBIDDEN.search(result) else ""

    def _status(self, call_id: str, item: Message, results: list[str], native: Call | None) -> ToolStatus:
        state = item.get("status")
        if call_id in self._blocked and state != "completed":
            return "blocked"
        if state == "declined" or (call_id in self._dialogue.declined and state == "failed"):
            return "denied"
        if not results:
            # In doubt the call ran, so that no check takes it for stopped.
            return "failed" if state in ("completed", "failed") else "unfinished"
        if item.get("type") in ("commandExecution", "fileChange", "mcpToolCall"):
            return "failed" if state == "failed" or item.get("exitCode") else "ok"
        if _REJECTED.match(results[0]):
            return "rejected"
        if native and native.tool == SHELL and 'message: "Rejected(' in results[0]:
            return "denied"
        # Codex makes an item of every such call that it starts.
        if native and (native.tool in (SHELL, PATCH) or native.tool.startswith("mcp__")):
            return "rejected"
        return "failed" if state == "failed" or (not item and _FAILED.match(results[0])) else "ok"


def call_of(run: Mapping[str, Any]) -> str:
    """The id of the call that a hook's run is about, or nothing."""
    return str(run["id"]).partition(f"{run['sourcePath']}:")[2]


def agent_of(call_id: str, dialogue: Dialogue, names: Names, translator: CodexTranslator) -> str:
    """The name of the subagent that a call started: as the script wrote it, or else in the trace's terms."""
    call = translator.scripted.get(call_id)
    if not (call and call.input.get("subagent_type")) and call_id in dialogue.calls:
        call = names.portable(dialogue.calls[call_id])[0]
    return str((call and call.input.get("subagent_type")) or "general-purpose")
