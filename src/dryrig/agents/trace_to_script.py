"""Converting a run with a real model to a script that replays it."""

from __future__ import annotations

import json
import re
from typing import Any

from dryrig.core.errors import InvalidInput
from dryrig.core.events import ModelReply
from dryrig.core.placeholders import escape_placeholder
from dryrig.core.trace import Trace


def script_of(trace: Trace) -> dict[str, Any]:
    """Return the `script`, `subagents` and `verdict` arguments of run_agent, with the workspace written as `{cwd}`."""
    replies = trace.of_type(ModelReply)
    if not replies:
        raise InvalidInput("this trace holds no answer of a real model, so there is nothing to record")
    arguments: dict[str, Any] = {"script": [_turn(reply, trace.cwd) for reply in replies if reply.kind == "main"]}
    starts: dict[tuple[str, str | None], list[dict[str, Any]]] = {}
    for reply in replies:
        if reply.kind == "subagent":
            starts.setdefault((reply.agent or "", reply.agent_id), []).append(_turn(reply, trace.cwd))
    for (name, _), turns in starts.items():
        if arguments.setdefault("subagents", {}).setdefault(name, turns) != turns:
            raise InvalidInput(f"the subagent {name} ran twice with different turns, and a script has one list for it")
    verdicts = {firing.blocked for firing in trace.hooks if firing.kind in ("prompt", "agent")}
    if len(verdicts) > 1:
        raise InvalidInput("the model both passed and blocked prompt hooks, and a script has one verdict for them all")
    if True in verdicts:
        arguments["verdict"] = False
    return arguments


def with_placeholder(encoded: str, folder: str, name: str) -> str:
    """Return JSON text with `name` in place of `folder` at the start of each path.

    `/project` is not replaced in `docs/project` or in `/projects`.
    """
    if not folder.strip("/"):
        return encoded
    # A path may follow an escaped line break, and the sandbox shows a plugin's own path below /plugins.
    start = r"(?:(?<![\w.-])|(?<=\\[nrt])|(?<=/plugins))"
    return re.sub(start + re.escape(json.dumps(folder, ensure_ascii=False)[1:-1]) + r"(?![\w-]|\.\w)", name, encoded)


def turn_of(text: str, calls: list[dict[str, Any]]) -> dict[str, Any]:
    """Return a turn as a script writes it. Each call has `tool` and `input`."""
    if not calls:
        return {"text": text or "(no text)"}
    return ({"text": text} if text else {}) | (calls[0] if len(calls) == 1 else {"tools": calls})


def _turn(reply: ModelReply, cwd: str) -> dict[str, Any]:
    calls = json.dumps(reply.calls, ensure_ascii=False)
    return turn_of(reply.text, json.loads(with_placeholder(escape_placeholder(calls, "cwd"), cwd, "{cwd}")))
