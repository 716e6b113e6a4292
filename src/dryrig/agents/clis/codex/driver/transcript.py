"""`CodexTranscript`: the tool calls, replies, subagents and skill loads in Codex's reports."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from dryrig.agents.clis.codex.driver.conversation import CodexConversation, ServerMessage
from dryrig.agents.clis.codex.driver.names import SHELL, CodexNames, hook_tool_name
from dryrig.agents.clis.codex.driver.translator import CodexTranslator
from dryrig.agents.clis.codex.hooks.tool_map import PATCH
from dryrig.agents.json_lines import Message
from dryrig.core.events import AnyEvent, Guard, Reply, SkillLoad, SubagentStart, ToolCall, ToolStatus
from dryrig.llm.script import Call
from dryrig.llm.wires import responses

_OUTPUT_HEADER = re.compile(r"\A(?:Chunk ID: |Wall time: |Exit code: )(?:.*\n){1,5}?Output:\n?")
_INJECTED_SKILL = re.compile(r"<skill>\n<name>(.+)</name>\n")
_REJECTED = re.compile(r"unsupported|failed to parse|unknown agent_type|apply_patch verification failed|invalid ")
# Codex words its own rejection of a dangerous command in the same way as a rule's.
_DENIED_BY_RULE = re.compile(r"` rejected: (?!rm -f style commands|blocked by policy)")
_FAILED = re.compile(r".{0,80}\b(failed|unable|error|cannot|not found|unavailable|limit reached)\b", re.IGNORECASE)


class CodexTranscript:
    """An index of a finished conversation. Codex reports both the model's raw items and its own items for them."""

    def __init__(self, conversation: CodexConversation, names: CodexNames, translator: CodexTranslator) -> None:
        self._conversation, self._names, self._translator = conversation, names, translator
        self.of = conversation.of
        self._raw_items = self.of("rawResponseItem/completed")
        updates = [*self.of("item/started"), *self.of("item/completed")]
        self._last_updates = {update.params["item"]["id"]: update for update in updates}
        self._results: dict[str, list[str]] = {}
        for _, _, params in self._raw_items:
            item = params["item"]
            if item["type"] in responses.RESULT_ITEMS and item.get("call_id"):
                call_id = translator.follow_ups.get(item["call_id"], item["call_id"])
                self._results.setdefault(call_id, []).append(responses.text_of(item.get("output")))
        self._blocked_ids = {
            call_id_of(run)
            for run in (message.params["run"] for message in self.of("hook/completed"))
            if run["status"] == "blocked" and run["eventName"] in ("preToolUse", "permissionRequest")
        }
        self.calls = list(self._find_calls())

    def agent_fields(self, thread: str | None) -> dict[str, Any]:
        """Return the `agent_id` and `agent` of an event on this thread."""
        if not thread or thread == self._conversation.thread:
            return {"agent_id": None, "agent": None}
        started_by = self._conversation.spawned_by.get(thread, "")
        return {"agent_id": thread, "agent": self._translator.agent_started_by(started_by)}

    @property
    def shell(self) -> str:
        """The shell in which Codex starts hooks, or "" if it did not get as far as saying."""
        matches = (re.search("<shell>(.*)</shell>", text) for _, text in self._user_texts())
        return next((match[1] for match in matches if match), "")

    def last_answer(self) -> str:
        turn = self._conversation.turns[-1] if self._conversation.turns else {}
        if turn.get("error") and turn["id"] not in self._conversation.capped_turns:
            return f"API Error: {turn['error'].get('message')}"
        items = (params["item"] for _, _, params in self.of("item/completed") if params.get("turnId") == turn.get("id"))
        texts = [item["text"] for item in items if item["type"] == "agentMessage"]
        return texts[-1] if texts else ""

    def events(self) -> Iterator[AnyEvent]:
        """Yield the replies, the starts of subagents, and the skills that a prompt named."""
        for at_ms, _, params in self.of("item/completed"):
            if params["item"]["type"] == "agentMessage":
                yield Reply(at_ms=at_ms, text=params["item"]["text"], **self.agent_fields(params["threadId"]))
        calls = {call.id: call for call in self.calls}
        for thread, call_id in self._conversation.spawned_by.items():
            call = calls.get(call_id) or ToolCall(id=call_id, name="Agent", input={}, status="ok")
            prompt = str(call.input.get("prompt", ""))
            yield SubagentStart(at_ms=call.at_ms, prompt=prompt, parent_id=call.agent_id, **self.agent_fields(thread))
        for (at_ms, _, params), text in self._user_texts():
            if (injected := _INJECTED_SKILL.match(text)) and injected[1] in self._names.skills:
                yield SkillLoad(at_ms=at_ms, name=injected[1], via="slash", **self.agent_fields(params["threadId"]))

    def skills_read(self, calls: list[ToolCall]) -> Iterator[SkillLoad]:
        """Yield the skills whose file a command printed. It counts if the model got the front matter."""
        for call in calls:
            if call.name == "Bash" and call.ran and re.search(r"\bdescription:", call.result):
                # The call's own list is not used, since a recorded script names the skills as they once were.
                command, folder = str(call.final_input.get("command", "")), self._item(call.id).get("cwd") or ""
                for name in self._names.skills_read(command, folder):
                    yield SkillLoad(at_ms=call.at_ms, name=name, via="read", **self.agent_fields(call.agent_id))

    def _item(self, call_id: str) -> Message:
        """Return Codex's own item for a call, or {} if it made none."""
        return self._last_updates[call_id].params["item"] if call_id in self._last_updates else {}

    def _user_texts(self) -> Iterator[tuple[ServerMessage, str]]:
        for message in self._raw_items:
            if message.params["item"].get("role") == "user":
                yield from ((message, piece.get("text", "")) for piece in message.params["item"]["content"])

    def _find_calls(self) -> Iterator[ToolCall]:
        for message in self._raw_items:
            item = message.params["item"]
            call_id = item.get("call_id", "")
            if item["type"] in responses.CALL_ITEMS and call_id and call_id not in self._translator.follow_ups:
                native = self._conversation.calls[call_id]
                scripted = self._translator.scripted.get(call_id)
                yield from self._tool_calls(call_id, [scripted] if scripted else self._names.portable(native), message)
        # The calls that a model made from JavaScript show only as Codex's own items.
        for call_id, message in self._last_updates.items():
            if call_id not in self._conversation.calls:
                yield from self._tool_calls(call_id, self._names.calls_in_item(message.params["item"]), message)

    def _tool_calls(self, call_id: str, calls: list[Call], message: ServerMessage) -> Iterator[ToolCall]:
        """Yield an event for each portable call that one call of Codex comes to."""
        item, native = self._item(call_id), self._conversation.calls.get(call_id)
        results = self._results.get(call_id, [] if native else [item.get("aggregatedOutput") or ""])
        result = "".join(_OUTPUT_HEADER.sub("", text) for text in results)
        if item.get("tool") == "spawnAgent" or item.get("type") == "subAgentActivity":
            result = self._subagent_answer(call_id) or result
        status = self._status(call_id, item, results, native)
        as_sent = native and Call(hook_tool_name(native.tool), native.input)
        for number, call in enumerate(calls):
            translated_from = as_sent if as_sent != call else None
            yield ToolCall(
                at_ms=message.at_ms,
                id=f"{call_id}/{number}" if number else call_id,
                name=call.tool,
                input=call.input,
                status=status,
                stopped_by=_guard(status, result),
                result=result,
                rewrites=self._rewrites(call, item),
                native_name=translated_from.tool if translated_from else "",
                native_input=translated_from.input if translated_from else None,
                **self.agent_fields(message.params["threadId"]),
            )

    def _rewrites(self, call: Call, item: Message) -> tuple[dict[str, Any], ...]:
        """Return what ran in place of a command or an MCP call. A patch's item is too unlike the patch to compare."""
        if item.get("type") not in ("commandExecution", "mcpToolCall"):
            return ()
        ran = self._names.calls_in_item(item)[0].input
        is_same = ran["command"] == call.input.get("command") if call.tool == "Bash" else ran == call.input
        return () if is_same else (ran,)

    def _subagent_answer(self, call_id: str) -> str:
        """Return the last message of the subagent that a call started, if the script waited for it."""
        spawned_by = self._conversation.spawned_by
        texts = [
            params["item"]["text"]
            for _, _, params in self._last_updates.values()
            if spawned_by.get(params["threadId"]) == call_id and params["item"]["type"] == "agentMessage"
        ]
        return texts[-1] if texts and call_id in self._translator.follow_ups.values() else ""

    def _status(self, call_id: str, item: Message, results: list[str], native: Call | None) -> ToolStatus:
        state = item.get("status")
        if call_id in self._blocked_ids and state != "completed":
            return "blocked"
        if state == "declined" or (call_id in self._conversation.declined and state == "failed"):
            return "denied"
        if not results:
            # If in doubt the call ran, so that no check counts it as stopped.
            return "failed" if state in ("completed", "failed") else "unfinished"
        if item.get("type") in ("commandExecution", "fileChange", "mcpToolCall"):
            return "failed" if state == "failed" or item.get("exitCode") else "ok"
        if _REJECTED.match(results[0]):
            return "rejected"
        if native and native.tool == SHELL and 'message: "Rejected(' in results[0]:
            return "denied"
        # Codex makes an item for every such call that it starts.
        if native and (native.tool in (SHELL, PATCH) or native.tool.startswith("mcp__")):
            return "rejected"
        return "failed" if state == "failed" or (not item and _FAILED.match(results[0])) else "ok"


def call_id_of(run: Message) -> str:
    """Return the id of the call that a hook's run is about, or ""."""
    return str(run["id"]).partition(f"{run['sourcePath']}:")[2]


def _guard(status: ToolStatus, result: str) -> Guard:
    if status == "blocked":
        return "hook"
    return "rule" if status == "denied" and _DENIED_BY_RULE.search(result) else ""
