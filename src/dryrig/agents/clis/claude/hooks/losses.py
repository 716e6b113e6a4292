"""Words for what a hook said in vain: each sentence gives the reason and the fix, and has a stable code."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dryrig.agents.clis.claude.hooks.events import EVENTS, PERMISSION_ANSWERS, TOP_LEVEL
from dryrig.agents.clis.claude.hooks.reply import Reply, json_object, trim
from dryrig.core.errors import nearest
from dryrig.core.text import quote

_MAX_KEYS = 12
_MAX_STARTS = 50
_NESTED = {key for rules in EVENTS.values() for key in rules.fields or ()} - TOP_LEVEL.keys()
_SOUNDS_LIKE_VERDICT = re.compile(
    r"(?i)block(ed)?|den(y|ied)|allow(ed)?|approved?|ok|permission|action|behaviou?r|verdict"
)
_SOUNDS_LIKE_TEXT = re.compile(r"(?i)message|context|text|output|content|prompt|feedback")
_MISPLACED = {
    "additionalContext": "ignored-context",
    **dict.fromkeys(("decision", "permissionDecision", "continue"), "ignored-verdict"),
    **dict.fromkeys(("reason", "permissionDecisionReason"), "ignored-reason"),
    **dict.fromkeys(("updatedInput", "updatedToolOutput", "hookSpecificOutput"), "ignored-answer"),
}


def how_to_add_context(event: str) -> str:
    if EVENTS[event].context_lands:
        return f'print {{"hookSpecificOutput": {{"hookEventName": "{event}", "additionalContext": "..."}}}}'
    if event == "PreCompact":
        return "print plain text to add it to the summary's instructions"
    return f"{event} cannot add context, so use an event that can, such as SessionStart or UserPromptSubmit"


def how_to_block(event: str) -> str:
    if event == "PermissionRequest":
        return 'to refuse, put "decision": {"behavior": "deny", "message": "..."} in hookSpecificOutput'
    if event == "PreToolUse":
        return 'to block, exit with status 2 or put "permissionDecision": "deny" in hookSpecificOutput'
    if EVENTS[event].refuses:
        return 'to block, exit with status 2 or print {"decision": "block", "reason": "..."}'
    if EVENTS[event].reason_lands:
        return "to tell the model, exit with status 2; to stop a call, use PreToolUse"
    return f"{event} cannot block, so use an event that can, such as PreToolUse or UserPromptSubmit"


def about_form(event: str, reply: Reply, stderr: str, exit_code: int | None) -> Iterator[tuple[str, str]]:
    """Output that the CLI does not take as the hook meant it, as codes and sentences."""
    if reply.kind == "empty" and not stderr:
        return
    if reply.kind == "malformed":
        yield "invalid-output", f"stdout is discarded because it is not valid JSON: {reply.fault}"
    elif reply.kind in ("misfit", "misnamed"):
        part = "hookSpecificOutput" if reply.fields else "the whole output"
        yield "invalid-output", f"{part} is discarded because {reply.fault}"
    elif reply.kind == "json":
        yield from _about_keys(event, reply.data)
    elif holds_answer(reply.text):
        yield (
            "text-around-json",
            (
                "the JSON is read as plain text, so none of its keys apply, because stdout has other text around it; "
                "print only the JSON and send logs to stderr"
            ),
        )
    elif re.match(r'\{\s*"', reply.text) and not reply.text.endswith("}"):
        yield (
            "unfinished-json",
            "stdout starts like JSON but does not end with }, so it is read as plain text; print one whole object",
        )
    if reply.kind != "json" and holds_answer(stderr):
        shown = "passed on as text" if exit_code == 2 else "ignored"
        yield (
            "json-on-stderr",
            f"the JSON on stderr is {shown}, because only stdout is read as JSON; print it on stdout",
        )


def holds_answer(text: str) -> bool:
    """Whether a JSON object meant for the CLI stands somewhere in `text`."""
    starts = re.finditer(r'\{\s*"', text)
    for _, start in zip(range(_MAX_STARTS), starts, strict=False):
        try:
            value, _end = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        if value.keys() & {"hookSpecificOutput", "decision", "continue", "systemMessage", "additionalContext"}:
            return True
    return False


def background_answer(stdout: str) -> Mapping[str, Any]:
    """A background hook is read loosely: the whole output or, failing that, its first line of JSON."""
    for candidate in (stdout, *stdout.split("\n")):
        if (found := json_object(candidate)) is not None and "async" not in found:
            return found
    return {}


def _about_keys(event: str, data: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    nested = EVENTS[event].fields or {}
    for key in [key for key in data if key not in TOP_LEVEL and key != "async"][:_MAX_KEYS]:
        yield (
            _code_for_key(key),
            f"the top-level key {quote(key, 60)} is ignored; {_fix_for_key(event, key, at_top=True)}",
        )
    specific = data.get("hookSpecificOutput", {})
    for key in [key for key in specific if key not in nested and key != "hookEventName"][:_MAX_KEYS]:
        fix = _fix_for_key(event, key, at_top=False)
        yield _code_for_key(key), f"the key {quote(key, 60)} in hookSpecificOutput is ignored; {fix}"
    if event == "PermissionRequest" and specific:
        answer = specific["decision"]
        valid = PERMISSION_ANSWERS[answer["behavior"]]
        for key in [key for key in answer if key not in valid and key != "behavior"][:_MAX_KEYS]:
            takes = " and ".join(valid)
            yield "ignored-key", f"the key {quote(key, 60)} is ignored with {answer['behavior']}; that takes {takes}"
    if trim(data.get("reason", "")) and "decision" not in data and specific.get("permissionDecision") != "deny":
        yield "lone-reason", f'"reason" is read only beside a decision; {how_to_block(event)}'
    if trim(specific.get("permissionDecisionReason", "") if "permissionDecision" in nested else ""):  # noqa: SIM102
        if "permissionDecision" not in specific:
            yield "lone-reason", '"permissionDecisionReason" is read only beside "permissionDecision"; add that'
    if trim(data.get("stopReason", "")) and data.get("continue") is not False:
        yield "lone-reason", '"stopReason" is read only beside "continue": false; add that, or remove it'


def _code_for_key(key: str) -> str:
    if _SOUNDS_LIKE_VERDICT.fullmatch(key):
        return "ignored-verdict"
    if _SOUNDS_LIKE_TEXT.fullmatch(key):
        return "ignored-text"
    return _MISPLACED.get(nearest(key, [*TOP_LEVEL, *_NESTED]) or "", "ignored-key")


def _fix_for_key(event: str, key: str, *, at_top: bool) -> str:
    nested = EVENTS[event].fields or {}
    if _SOUNDS_LIKE_VERDICT.fullmatch(key):
        return how_to_block(event)
    if _SOUNDS_LIKE_TEXT.fullmatch(key):
        return f"for the model to see it: {how_to_add_context(event)}"
    if key == "hookEventName" and EVENTS[event].fields is not None:
        return "it belongs inside hookSpecificOutput"
    meant = nearest(key, [*TOP_LEVEL, *_NESTED])
    if meant == "additionalContext":
        return how_to_add_context(event)
    if meant in TOP_LEVEL and meant not in nested:
        return f'write "{meant}" at the top level' if at_top or meant != key else "move it to the top level"
    if meant in nested:
        return f'write "{meant}" inside hookSpecificOutput' + f', beside "hookEventName": "{event}"' * at_top
    if meant and meant.startswith("permissionDecision"):
        return how_to_block(event)
    return f"{event} has no such key, so remove it"
