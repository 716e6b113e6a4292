"""The JSON answers that Claude Code reads from hooks. It ignores unknown keys, which are often misplaced ones."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from dryrig.agents.clis.claude.hooks.event_specs import SPECIFIC, Trait
from dryrig.agents.hooks.answers import (
    AnswerFormat,
    AnswerKind,
    Decision,
    DecisionKey,
    HookAnswer,
    describe_value,
    parse_json,
)
from dryrig.agents.hooks.events import EventKind, EventSpec, Schema
from dryrig.agents.hooks.interpretation import Interpretation
from dryrig.core.diagnostics import Diagnostic, Rule
from dryrig.core.text import quote
from dryrig.core.typos import nearest
from dryrig.rules import hook_output as rules

# How the CLI starts its report of JSON that it rejects.
REJECTION_REPORTS = ("Hook JSON output validation failed", "Hook output looks like a JSON object")

# What JavaScript's trim() removes. Python's strip() differs: it keeps a BOM, and removes \x1c to \x1f and \x85.
_WHITESPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))
# The further keys of a PermissionRequest's `decision`, by its `behavior`.
_BEHAVIORS: Mapping[str, Schema] = {
    "allow": {"updatedInput": dict, "updatedPermissions": object},
    "deny": {"message": str, "interrupt": bool},
}
_MAX_KEYS_REPORTED = 12
_LIKE_DECISION = re.compile(r"(?i)block(ed)?|den(y|ied)|allow(ed)?|approved?|ok|permission|action|behaviou?r|verdict")
_LIKE_TEXT = re.compile(r"(?i)message|context|text|output|content|prompt|feedback")
_RULE_FOR_MISPLACED = {
    "additionalContext": rules.IGNORED_CONTEXT,
    **dict.fromkeys(("decision", "permissionDecision", "continue"), rules.IGNORED_VERDICT),
    **dict.fromkeys(("reason", "permissionDecisionReason"), rules.IGNORED_REASON),
    **dict.fromkeys(("updatedInput", "updatedToolOutput", SPECIFIC), rules.IGNORED_ANSWER),
}


def top_level_schema(spec: EventSpec) -> Schema:
    """Return the top-level keys of an answer, with any object allowed as `hookSpecificOutput`."""
    return {**(spec.answer or {}), SPECIFIC: dict}


def specific_schema(spec: EventSpec) -> Schema:
    """Return the keys of `hookSpecificOutput`. It is empty if the event takes no such object."""
    return dict((spec.answer or {}).get(SPECIFIC, {}))


def _validate(format: AnswerFormat, events: Mapping[str, EventSpec], event: str, answer: HookAnswer) -> HookAnswer:
    """Check an answer against the event that it names, and only then against the event that fired."""
    if answer.kind is AnswerKind.MALFORMED:
        return HookAnswer(AnswerKind.TEXT, answer.text) if _is_json_log(format, events, event, answer.text) else answer
    spec, data = events[event], answer.data
    if data.get("async") is True:
        error = _error('"async": true makes the CLI skip every other key', "remove it", key="async")
        return replace(answer, kind=AnswerKind.INVALID, error=error)
    if first_error := next(_schema_errors(format, events, event, data), None):
        return replace(answer, kind=AnswerKind.INVALID, error=first_error)
    named = data.get(SPECIFIC, {}).get("hookEventName", event)
    if named == event:
        return replace(answer, fields=format.known_fields(data, spec.answer or {}))
    top_level = {key: value for key, value in data.items() if key != SPECIFIC and key in top_level_schema(spec)}
    if Trait.ASIDE in spec.traits:
        return replace(answer, fields=top_level)
    error = _error(f'hookEventName is "{named}"', f'on this event it must be "{event}"')
    answer = replace(answer, kind=AnswerKind.WRONG_EVENT, error=error)
    return replace(answer, fields=top_level, rejected_part=SPECIFIC) if data.get("decision") == "block" else answer


def _error(message: str, fix: str, **data: str) -> Diagnostic:
    return rules.INVALID_OUTPUT.report(message, fix=fix).replace(data=data)


def _is_json_log(format: AnswerFormat, events: Mapping[str, EventSpec], event: str, text: str) -> bool:
    """Return whether `text` is lines of JSON of which none is a valid answer. The CLI reads those as plain text."""
    try:
        values = [parse_json(line) for line in set(text.split("\n")) if format.trim(line)]
    except ValueError:
        return False
    answer_keys = top_level_schema(events[event]).keys()
    for value in values:
        if not isinstance(value, dict):
            continue
        is_answer = value.keys() & answer_keys and not any(_schema_errors(format, events, event, value))
        if is_answer or value.get("async") is True:
            return False
    return True


def _schema_errors(
    format: AnswerFormat, events: Mapping[str, EventSpec], event: str, data: Mapping[str, Any]
) -> Iterator[Diagnostic]:
    spec = events[event]
    yield from format.schema_errors(spec, event, data, top_level_schema(spec))
    specific = data.get(SPECIFIC)
    if not isinstance(specific, dict):
        return
    named = specific.get("hookEventName")
    if isinstance(named, str) and named in events and (schema := specific_schema(events[named])):
        yield from format.schema_errors(spec, event, specific, schema, (SPECIFIC,))
    elif not specific_schema(spec):
        yield _error(f"{event} takes no {SPECIFIC}", "remove it")
    elif "hookEventName" in specific:
        yield _error(f"hookEventName is {describe_value(named)}", f'on this event it must be "{event}"')
    else:
        yield _error(f"{SPECIFIC} has no hookEventName", f'add "hookEventName": "{event}"')
    if named == "WorktreeCreate" and "worktreePath" not in specific:
        yield _error(f"{SPECIFIC}.worktreePath is missing", "add it")
    elif named == "PermissionRequest":
        decision = specific.get("decision")
        if isinstance(decision, dict) and decision.get("behavior") in tuple(_BEHAVIORS):
            schema = _BEHAVIORS[decision["behavior"]]
            yield from format.schema_errors(spec, event, decision, schema, (SPECIFIC, "decision"))
        else:
            fix = 'it must be {"behavior": "allow"} or {"behavior": "deny", "message": "..."}'
            yield _error(f"{SPECIFIC}.decision has no valid behavior", fix, key="behavior")


def report_ignored_keys(result: Interpretation) -> None:
    """Report the keys of a valid answer that the CLI does not read."""
    if result.answer.kind is not AnswerKind.JSON:
        return
    data, nested = result.answer.data, specific_schema(result.spec)
    specific = data.get(SPECIFIC, {})
    for key in _unknown_keys(data, {*top_level_schema(result.spec), "async"}):
        rule, fix = _explain_key(result, key, at_top=True)
        result.report(rule, f"the top-level key {quote(key, 60)} is ignored", fix, key=key)
    for key in _unknown_keys(specific, {*nested, "hookEventName"}):
        rule, fix = _explain_key(result, key, at_top=False)
        result.report(rule, f"the key {quote(key, 60)} in {SPECIFIC} is ignored", fix, key=key)
    if result.spec.kind is EventKind.PERMISSION and specific:
        behavior = specific["decision"]["behavior"]
        for key in _unknown_keys(specific["decision"], {*_BEHAVIORS[behavior], "behavior"}):
            fix = f"that accepts only {' and '.join(_BEHAVIORS[behavior])}"
            result.report(rules.IGNORED_KEY, f"the key {quote(key, 60)} is ignored with {behavior}", fix, key=key)

    trim, decision = result.format.trim, specific.get("permissionDecision")
    if trim(data.get("reason")) and "decision" not in data and decision != "deny":
        message = '"reason" is read only beside a decision'
        result.report(rules.LONE_REASON, message, result.spec.how_to_block, key="reason")
    if "permissionDecision" in nested and trim(specific.get("permissionDecisionReason")) and decision is None:
        message = '"permissionDecisionReason" is read only beside "permissionDecision"'
        result.report(rules.LONE_REASON, message, "add that", key="permissionDecisionReason")
    if trim(data.get("stopReason")) and data.get("continue") is not False:
        message = '"stopReason" is read only beside "continue": false'
        result.report(rules.LONE_REASON, message, "add that, or remove it", key="stopReason")


def _unknown_keys(data: Mapping[str, Any], known: set[str]) -> list[str]:
    return [key for key in data if key not in known][:_MAX_KEYS_REPORTED]


def _explain_key(result: Interpretation, key: str, *, at_top: bool) -> tuple[Rule, str]:
    """Return the rule and the fix for an ignored key, from what it was probably meant to be."""
    spec = result.spec
    if _LIKE_DECISION.fullmatch(key):
        return rules.IGNORED_VERDICT, spec.how_to_block
    if _LIKE_TEXT.fullmatch(key):
        return rules.IGNORED_TEXT, f"for the model to see it: {spec.how_to_add_context}"
    top_level, nested = top_level_schema(spec), specific_schema(spec)
    all_nested = {name for other in result.events.values() for name in specific_schema(other)} - {"hookEventName"}
    meant = nearest(key, [*top_level, *all_nested]) or ""
    if key == "hookEventName" and nested:
        fix = f"it belongs inside {SPECIFIC}"
    elif meant == "additionalContext":
        fix = spec.how_to_add_context
    elif meant in nested:
        beside = f', beside "hookEventName": "{result.event}"' if at_top else ""
        fix = f'write "{meant}" inside {SPECIFIC}{beside}'
    elif meant in top_level:
        fix = f'write "{meant}" at the top level' if at_top or meant != key else "move it to the top level"
    elif meant.startswith("permissionDecision"):
        fix = spec.how_to_block
    else:
        fix = f"{result.event} has no such key, so remove it"
    return _RULE_FOR_MISPLACED.get(meant, rules.IGNORED_KEY), fix


_DECISION, _REASON = f"{SPECIFIC}.permissionDecision", f"{SPECIFIC}.permissionDecisionReason"
_ACTION = f"{SPECIFIC}.action"

FORMAT = AnswerFormat(
    whitespace=_WHITESPACE,
    decisions=(
        DecisionKey(_DECISION, "deny", Decision.BLOCK, (_REASON, "reason")),
        DecisionKey(_DECISION, "defer", Decision.BLOCK, (_REASON, "reason"), events=("PreSkillShellCommand",)),
        DecisionKey("decision", "block", Decision.BLOCK, ("reason",)),
        DecisionKey(_DECISION, "defer", Decision.DEFER),
        DecisionKey(_DECISION, "ask", Decision.ASK, (_REASON,)),
        DecisionKey(_DECISION, "allow", Decision.APPROVE),
        DecisionKey(
            "decision", "approve", Decision.APPROVE, events=("PreToolUse", "PreSkillShellCommand", "PreModelSwitch")
        ),
        DecisionKey(_ACTION, "accept", Decision.APPROVE),
        DecisionKey(_ACTION, "decline", Decision.BLOCK),
        DecisionKey(_ACTION, "cancel", Decision.BLOCK),
    ),
    context=(f"{SPECIFIC}.additionalContext",),
    new_input=(f"{SPECIFIC}.updatedInput", f"{SPECIFIC}.decision.updatedInput"),
    user_message="systemMessage",
    halt="continue",
    halt_reason="stopReason",
    marker_keys=(SPECIFIC, "decision", "continue", "systemMessage", "additionalContext"),
    synonyms={"deny": "block", "block": "deny", "allow": "approve", "approve": "allow"},
    validate=_validate,
)
