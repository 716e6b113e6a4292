"""Talking to a running Claude Code over its stream: prompts in, messages out, and answers to what it asks."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from dryrig.agents.clis.claude.driver.debug_log import parse_time
from dryrig.agents.spec import AgentSpec
from dryrig.core.events import ModelRequest, Prompt
from dryrig.sandbox.process import Child

# How long a subagent's first request waits for the stream to say which agent it is.
_IDENTIFY_SECONDS = 2.0


class Heard(NamedTuple):
    at_ms: float
    message: dict[str, Any]


class Dialogue:
    def __init__(self, spec: AgentSpec) -> None:
        self.heard: list[Heard] = []
        self.prompts: list[Prompt] = []
        self.results = 0
        # What the CLI says of the settings in force. It is asked first, so that a broken set-up gets no prompt.
        self.settings: dict[str, Any] = {}
        self.started_at = time.time()
        self._spec = spec
        self._tasks: list[dict[str, Any]] = []
        self._task_started = threading.Condition()
        self._delayed: list[tuple[float, dict[str, Any]]] = []

    @property
    def settings_problems(self) -> bool:
        provider = self.settings.get("applied", {}).get("apiProvider", "firstParty")
        return bool(self.settings.get("errors")) or provider != "firstParty"

    def hold(self, child: Child, should_stop: Callable[[], bool]) -> None:
        """Run the whole conversation, until the CLI ends or passes a limit, or `should_stop` says so."""
        self._child = child
        self._send({"type": "control_request", "request_id": "settings", "request": {"subtype": "get_settings"}})
        read = 0
        while child.wait() and not should_stop() and not self.settings_problems:
            if (end := child.stdout.rfind(b"\n", read)) >= 0:
                lines, read = child.stdout[read:end].split(b"\n"), end + 1
                for line in lines:
                    self._hear(line)
            while self._delayed and self._delayed[0][0] <= time.monotonic():
                self._send(self._delayed.pop(0)[1])

    def identify(self, agent_id: str | None, request: ModelRequest) -> tuple[str, str] | None:
        """The id and name of the subagent that sent `request`. A skill forked by a slash command sends no id."""

        def find() -> tuple[str, str] | None:
            for task in reversed(self._tasks):
                forked = not agent_id and "tool_use_id" not in task and str(task.get("prompt")) in request.text
                if forked or task["task_id"] == agent_id:
                    return task["task_id"], task["subagent_type"]
            return None

        with self._task_started:
            return self._task_started.wait_for(find, _IDENTIFY_SECONDS)

    def _hear(self, line: bytearray) -> None:
        try:
            message = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            return
        if not isinstance(message, dict):
            return
        # By the CLI's clock, since it holds some messages back, such as those of a skill forked by a slash command.
        stamp = message.get("timestamp") or message.get("written_at")
        self.heard.append(Heard((parse_time(stamp) - self.started_at) * 1000 if stamp else self._now_ms(), message))
        kind = message.get("type")
        if kind == "control_response" and message["response"].get("request_id") == "settings":
            self.settings = message["response"].get("response") or {}
            if not self.settings_problems:
                self._next_prompt()
        elif kind == "result":
            self.results += 1
            self._next_prompt()
        elif kind == "control_request":
            self._answer(message["request_id"], message["request"])
        elif message.get("subtype") == "task_started" and "subagent_type" in message:
            with self._task_started:
                self._tasks.append(message)
                self._task_started.notify_all()

    def _next_prompt(self) -> None:
        if len(self.prompts) == len(self._spec.prompt):
            self._child.write(b"", last=True)
            return
        text = self._spec.prompt[len(self.prompts)]
        self.prompts.append(Prompt(at_ms=self._now_ms(), text=text))
        self._send({"type": "user", "message": {"role": "user", "content": text}})

    def _answer(self, request_id: str, request: dict[str, Any]) -> None:
        """Play the person at the keyboard. Whatever we cannot answer is refused, so that the CLI does not wait."""
        delay = 0.0
        answer: dict[str, Any] = {"subtype": "success"}
        if request.get("subtype") == "can_use_tool":
            delay = self._spec.permission_delay
            allow = {"behavior": "allow", "updatedInput": request.get("input", {})}
            deny = {"behavior": "deny", "message": "The user declined."}
            answer["response"] = allow if self._spec.on_permission == "allow" else deny
        elif request.get("subtype") == "elicitation":
            answer["response"] = {"action": "cancel"}
        else:
            answer = {"subtype": "error", "error": "nobody is here to answer"}
        reply = {"type": "control_response", "response": {**answer, "request_id": request_id}}
        self._delayed.append((time.monotonic() + delay, reply))
        self._delayed.sort(key=lambda pending: pending[0])

    def _send(self, message: dict[str, Any]) -> None:
        self._child.write(json.dumps(message).encode() + b"\n")

    def _now_ms(self) -> float:
        return (time.time() - self.started_at) * 1000
