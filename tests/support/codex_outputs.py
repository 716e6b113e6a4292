"""Seeded hook outputs, right and wrong, and a scenario for each event in which the real Codex fires it."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass, field

from support import bash, start_agent
from support.hook_outputs import Evidence, Output, did_not_run

MARKERS = ("ZQcontext", "ZQreason", "ZQverdict", "ZQhalt", "ZQsystem", "ZQplain", "ZQstderr", "ZQstray", "ZQmiddle")
TOUCH = bash("touch ran")


@dataclass
class Scenario:
    blocked: Callable[[Evidence], bool] = lambda _: False
    arguments: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)


def no_request(seen):
    return not seen.requests


# The long result of the first call passes the limit, so Codex compacts before its second request.
_COMPACTS = {"script": [bash("seq 20000")], "allowed_tools": ["Bash"]}, {"model_auto_compact_token_limit": 9000}
SCENARIOS = {
    "PreToolUse": Scenario(did_not_run, {"script": [TOUCH], "allowed_tools": ["Bash"]}),
    "PostToolUse": Scenario(did_not_run, {"script": [TOUCH], "allowed_tools": ["Bash"]}),
    "PermissionRequest": Scenario(did_not_run, {"script": [TOUCH], "on_permission": "allow"}),
    "SessionStart": Scenario(no_request),
    "UserPromptSubmit": Scenario(no_request),
    "Stop": Scenario(lambda seen: seen.count("main") > 1),
    "SubagentStart": Scenario(lambda seen: not seen.count("subagent"), {"script": [start_agent("general-purpose")]}),
    "SubagentStop": Scenario(lambda seen: seen.count("subagent") > 1, {"script": [start_agent("general-purpose")]}),
    "PreCompact": Scenario(lambda seen: not seen.count("compaction"), *_COMPACTS),
    "PostCompact": Scenario(lambda seen: not seen.count("compaction"), *_COMPACTS),
    "PreModelRequest": Scenario(no_request),
}
_EVENTS = [
    *SCENARIOS,
    *["PreToolUse"] * 4,
    "PostToolUse",
    "UserPromptSubmit",
    "Stop",
    "SessionStart",
    "PermissionRequest",
]


def generate(seed):
    rng = random.Random(seed)
    event = _EVENTS[seed % len(_EVENTS)]
    stderr = rng.choice(["", "", " \n", "ZQstderr\n", "ZQstderr\n"])
    return Output(event, _stdout(rng, event), stderr, rng.choice([0, 0, 0, 0, 0, 0, 0, 1, 2, 2]))


def _stdout(rng, event):
    if rng.random() < 0.15:
        return rng.choice(["", " \n", "ZQplain\n", "ZQplain\n", "[log] ZQplain", '"ZQplain"', "{ZQplain}"])
    text = json.dumps(_answer(rng, event), indent=rng.choice([None, None, 2]))
    if rng.random() < 0.88:
        return rng.choice(["", "", "", "\n", "\xa0"]) + text + rng.choice(["", "\n", "\r\n"])
    return rng.choice([f"ZQplain\n{text}", f"{text}\nZQplain", f"{text}\n{text}", text[:-1], f"\ufeff{text}"])


def _answer(rng, event):
    def some(chance, *options):
        return rng.choice(options) if rng.random() < chance else {}

    blocks = 0.5 if event.endswith(("Stop", "Submit", "PostToolUse")) else 0.25 if event == "PreToolUse" else 0.05
    refusals = [*[{"decision": "block", "reason": "ZQreason"}] * 5, {"decision": "block", "reason": " "}]
    answer = {
        **some(blocks, *refusals, {"decision": "block"}, {"decision": "approve"}, {"reason": "ZQreason"}),
        **some(0.25, {"continue": False, "stopReason": "ZQhalt"}, {"continue": False}, {"continue": True}),
        **some(0.25, {"systemMessage": "ZQsystem"}, {"suppressOutput": True}, {"suppressOutput": False}),
        **some(0.06, {"additionalContext": "ZQstray"}, {"stopReason": "ZQhalt"}, {"stray": None}),
        **some(0.08, {"decision": "deny"}, {"continue": None}, {"reason": None}, {"hookSpecificOutput": None}),
    }
    if rng.random() < (0.05 if event.endswith(("Stop", "Compact")) else 0.75):
        denial = {"permissionDecision": "deny", "permissionDecisionReason": "ZQverdict"}
        verdicts = [denial, denial, denial, {"permissionDecision": "deny"}, {"permissionDecisionReason": "ZQverdict"}]
        verdicts += [{**denial, "permissionDecision": word} for word in ("allow", "allow", "ask", "defer")]
        refusal = {"behavior": "deny", "message": "ZQverdict"}
        behaviors = [{"behavior": "allow"}, {"behavior": "deny"}, refusal, refusal, {**refusal, "interrupt": True}]
        long = {"additionalContext": "ZQcontext" + "é" * 2600 + "ZQmiddle" + "x" * 5200}
        rewrites = [{"updatedInput": {"command": "touch ran again"}}, {"updatedInput": {"description": "d"}}]
        answer["hookSpecificOutput"] = {
            **some(0.95, *[{"hookEventName": event}] * 9, {"hookEventName": "Stop"}, {"hookEventName": "Setup"}),
            **some(0.1 if event == "PermissionRequest" else 0.7, *[{"additionalContext": "ZQcontext"}] * 6, long),
            **some(0.7 if event == "PreToolUse" else 0.03, *verdicts),
            **some(0.9 if event == "PermissionRequest" else 0.02, *({"decision": option} for option in behaviors)),
            **some(0.25 if event == "PreToolUse" else 0.02, *rewrites),
            **some(0.06, {"additionalContext": 1}, {"updatedMCPToolOutput": "ZQstray"}, {"context": "ZQstray"}),
        }
    return answer
