"""The conversation with a running Claude Code: it sends prompts, records messages and answers the CLI's questions."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import NamedTuple

from dryrig.agents.clis.claude.driver.debug_log import parse_time
from dryrig.agents.driver import RunContext
from dryrig.agents.json_lines import JsonLines, Message
from dryrig.core.events import ModelRequest, Prompt
from dryrig.llm.backend import ModelClient
from dryrig.sandbox.process import ChildProcess

# The id of a request for the status and tools of the MCP servers.
SERVERS = "servers"
# How a call ends whose tool the model does not have.
UNAVAILABLE = "target_unavailable"

# How long a subagent's first request waits for the stream to say which agent sent it.
_IDENTIFY_SECONDS = 2.0


class TimedMessage(NamedTuple):
    """A message of Claude Code's stream, with its time in the run."""

    at_ms: float
    message: Message


def servers_in(message: Message) -> list[Message] | None:
    """Return the MCP servers that a message lists, or None if it is not the answer to that request."""
    if message.get("type") != "control_response" or message["response"].get("request_id") != SERVERS:
        return None
    return list((message["response"].get("response") or {}).get("mcpServers", ()))


class ClaudeConversation(ModelClient):
    """Talks to Claude Code over its stream-json protocol, and keeps every message that it sends."""

    def __init__(self, run: RunContext) -> None:
        self.messages: list[TimedMessage] = []
        self.prompts: list[Prompt] = []
        self.answered_prompts = 0
        # The CLI's report of its settings. It is requested first, so that a broken set-up gets no prompt.
        self.settings: Message = {}
        self._run = run
        self._subagent_tasks: list[Message] = []
        self._task_started = threading.Condition()

    @property
    def has_bad_settings(self) -> bool:
        provider = self.settings.get("applied", {}).get("apiProvider", "firstParty")
        return bool(self.settings.get("errors")) or provider != "firstParty"

    def run(self, child: ChildProcess, should_stop: Callable[[], bool]) -> None:
        self._lines = JsonLines(child)
        self._lines.send({"type": "control_request", "request_id": "settings", "request": {"subtype": "get_settings"}})
        while self._lines.wait() and not should_stop() and not self.has_bad_settings:
            for message in self._lines.receive():
                self._handle(message)

    def identify_subagent(self, request: ModelRequest) -> tuple[str, str] | None:
        def find() -> tuple[str, str] | None:
            for task in reversed(self._subagent_tasks):
                # A skill that a slash command forked sends no id.
                forked = not request.agent_id and "tool_use_id" not in task and str(task.get("prompt")) in request.text
                if forked or task["task_id"] == request.agent_id:
                    return task["task_id"], task["subagent_type"]
            return None

        with self._task_started:
            return self._task_started.wait_for(find, _IDENTIFY_SECONDS)

    def _handle(self, message: Message) -> None:
        # The CLI's own timestamp is used, since it holds some messages back, such as those of a forked skill.
        timestamp = message.get("timestamp") or message.get("written_at")
        self.messages.append(TimedMessage(self._run.elapsed_ms(parse_time(timestamp) if timestamp else None), message))
        kind = message.get("type")
        if kind == "control_response" and message["response"].get("request_id") == "settings":
            self.settings = message["response"].get("response") or {}
            if not self.has_bad_settings:
                self._send_next_prompt()
        elif kind == "result":
            self.answered_prompts += 1
            self._send_next_prompt()
        elif kind == "control_request":
            self._answer(message["request_id"], message["request"])
        elif any(meta.get("call_ended") == UNAVAILABLE for meta in message.get("tool_result_meta", ())):
            # Only the servers' own lists tell an MCP tool that a rule took away from one that never existed.
            self._ask_about_servers()
        elif message.get("subtype") == "task_started" and "subagent_type" in message:
            with self._task_started:
                self._subagent_tasks.append(message)
                self._task_started.notify_all()

    def _ask_about_servers(self, delay: float = 0.0) -> None:
        request = {"type": "control_request", "request_id": SERVERS, "request": {"subtype": "mcp_status"}}
        self._lines.send(request, delay)

    def _send_next_prompt(self) -> None:
        if len(self.prompts) == len(self._run.spec.prompt):
            self._lines.close_input()
            return
        text = self._run.spec.prompt[len(self.prompts)]
        self.prompts.append(Prompt(at_ms=self._run.elapsed_ms(), text=text))
        self._lines.send({"type": "user", "message": {"role": "user", "content": text}})

    def _answer(self, request_id: str, request: Message) -> None:
        """Answer as the user would. Any other request gets an error, so that the CLI does not wait."""
        delay = 0.0
        answer: Message = {"subtype": "success"}
        if request.get("subtype") == "can_use_tool":
            delay = self._run.spec.permission_delay
            allow = {"behavior": "allow", "updatedInput": request.get("input", {})}
            deny = {"behavior": "deny", "message": "The user declined."}
            answer["response"] = allow if self._run.spec.on_permission == "allow" else deny
        elif request.get("subtype") == "elicitation":
            answer["response"] = {"action": "cancel"}
        else:
            answer = {"subtype": "error", "error": "nobody is here to answer"}
        self._lines.send({"type": "control_response", "response": {**answer, "request_id": request_id}}, delay)
