"""`SessionScript`: the prompts and the model's turns that replay a session."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from dryrig.agents.recorded_session import Exchange, RecordedCall, RecordedReply
from dryrig.agents.trace_to_script import turn_of
from dryrig.core.secrets.scanner import MIN_MASK_LENGTH
from dryrig.llm.script import script_name

# For a command that did not end by itself in the session, such as a server.
_SHORT_TIMEOUT_MS = 5000
_NO_ANSWER = "(The session has no answer here.)"


class SessionScript:
    """The script for a session. Each prompt's turns end with a text, so that none goes to the next prompt.

    Args:
        exchanges: The session.
        has_hooks: Whether the case runs the session's hooks. Without them, no prompt or stop is blocked.
    """

    def __init__(self, exchanges: Sequence[Exchange], *, has_hooks: bool) -> None:
        self.prompts = [exchange.prompt for exchange in exchanges]
        self.turns: list[Any] = []
        self.subagents: dict[str, list[Any]] = {}
        self._has_hooks = has_hooks
        self._starts: Counter[str] = Counter()
        for exchange in exchanges:
            is_blocked = exchange.blocked is not None and has_hooks and not is_masked(exchange.prompt)
            if not exchange.is_local and not is_blocked:
                self.turns += self._turns(exchange.replies, is_halted=exchange.is_halted and has_hooks)

    def _turns(self, replies: Sequence[RecordedReply], *, is_halted: bool = False) -> list[Any]:
        turns: list[Any] = []
        texts: list[str] = []
        for reply in replies:
            is_last = reply is replies[-1]
            goes_on = bool(reply.calls) or (reply.stop_blocked is not None and self._has_hooks)
            texts += filter(None, [reply.text])
            if reply.error and is_last:
                return [*turns, {"error": reply.error}]
            # Anything else that made the agent go on, such as a background task's end, does not happen in a replay.
            if goes_on or (is_last and texts):
                turns.append(turn_of("\n\n".join(texts), [self._call(call) for call in reply.calls]))
                texts = []
                if is_last and (is_halted or not goes_on):
                    return turns
        return [*turns, turn_of("\n\n".join(texts) or _NO_ANSWER, [])]

    def _call(self, call: RecordedCall) -> dict[str, Any]:
        # A task in the background would race the script.
        tool_input = {key: value for key, value in call.input.items() if key != "run_in_background"}
        if call.name == "Bash" and (call.input.get("run_in_background") or call.status == "unfinished"):
            tool_input["timeout"] = _SHORT_TIMEOUT_MS
        if call.subagent:
            name = str(call.input["subagent_type"])
            self._starts[name] += 1
            key = script_name(name, self._starts[name])
            self.subagents[key] = self._turns(call.subagent)
        return {"tool": call.name, "input": tool_input}


def is_masked(value: Any) -> bool:
    """Return whether a secret seems to have been masked in a value."""
    return "*" * MIN_MASK_LENGTH in json.dumps(value)
