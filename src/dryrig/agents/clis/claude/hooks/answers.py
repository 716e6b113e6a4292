"""The JSON answers that Claude Code reads from hooks. It ignores unknown keys, which are often misplaced ones."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from dryrig.agents.clis.claude.hooks.event_specs import SPECIFIC, Trait
from dryrig.agents.hooks.answers import AnswerKind, AnswerParser, Decision, DecisionKey, HookAnswer, describe_value
from dryrig.agents.hooks.events import EventKind, EventSpec, Schema
from dryrig.agents.hooks.interpretation import LIKE_DECISION, MAX_KEYS_REPORTED, Interpretation
from dryrig.core.diagnostics import Diagnostic, Rule
from dryrig.core.text import quote
from dryrig.core.typos import nearest
from dryrig.rules import hook_output as rules
from dryrig.rules.layout import IGNORED_KEY

# How the CLI starts its report of JSON that it rejects.
REJECTION_REPORTS = ("Hook JSON output validation failed", "Hook output looks like a JSON object")

_DECISION, _REASON = f"{SPECIFIC}.permissionDecision", f"{SPECIFIC}.permissionDecisionReason"
# The further keys of a PermissionRequest's `decision`, by its `behavior`.
_BEHAVIORS: Mapping[str, Schema] = {
    "allow": {"updatedInput": dict, "updatedPermissions": object},
    "deny": {"message": str, "interrupt": bool},
}
_LIKE_TEXT = r"(?i)message|context|text|output|content|prompt|feedback"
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


class ClaudeAnswerParser(AnswerParser):
    """Checks an answer against the event that it names, and only then against the event that fired."""

    # What JavaScript's trim() removes. Python's strip() differs: it keeps a BOM, and removes \x1c to \x1f and \x85.
    whitespace = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))
    decisions = (
        DecisionKey(_DECISION, "deny", Decision.BLOCK, (_REASON, "reason")),
        DecisionKey(_DECISION, "defer", Decision.BLOCK, (_REASON, "reason"), only_on=("PreSkillShellCommand",)),
        DecisionKey("decision", "block", Decision.BLOCK, ("reason",)),
        DecisionKey(_DECISION, "defer", Decision.DEFER),
        DecisionKey(_DECISION, "ask", Decision.ASK, (_REASON,)),
        DecisionKey(_DECISION, "allow", Decision.APPROVE),
        DecisionKey(
            "decision", "approve", Decision.APPROVE, only_on=("PreToolUse", "PreSkillShellCommand", "PreModelSwitch")
        ),
        DecisionKey(f"{SPECIFIC}.action", "accept", Decision.APPROVE),
        DecisionKey(f"{SPECIFIC}.action", "decline", Decision.BLOCK),
        DecisionKey(f"{SPECIFIC}.action", "cancel", Decision.BLOCK),
    )
    context_paths = (f"{SPECIFIC}.additionalContext",)
    new_input_paths = (f"{SPECIFIC}.updatedInput", f"{SPECIFIC}.decision.updatedInput")
    marker_keys = (SPECIFIC, "decision", "continue", "systemMessage", "additionalContext")
    synonyms: ClassVar = {"deny": "block", "block": "deny", "allow": "approve", "approve": "allow"}

    def parse(self, output: str) -> HookAnswer:
        answer = super().parse(output)
        is_log = answer.kind is AnswerKind.MALFORMED and self._is_json_log(answer.text)
        return HookAnswer(AnswerKind.TEXT, answer.text) if is_log else answer

    def validate(self, text: str, data: Mapping[str, Any]) -> HookAnswer:
        if data.get("async") is True:
            error = _error('"async": true makes the CLI skip every other key', "remove it", key="async")
            return HookAnswer(AnswerKind.INVALID, text, data, error=error)
        if first_error := next(self._errors(data), None):
            return HookAnswer(AnswerKind.INVALID, text, data, error=first_error)
        named = data.get(SPECIFIC, {}).get("hookEventName", self.event)
        if named == self.event:
            return HookAnswer(AnswerKind.JSON, text, data, self.known_fields(data, self.schema))
        top_level = {key: value for key, value in data.items() if key != SPECIFIC and key in self.schema}
        if Trait.ASIDE in self.spec.traits:
            return HookAnswer(AnswerKind.JSON, text, data, top_level)
        error = _error(f'hookEventName is "{named}"', f'on this event it must be "{self.event}"')
        if data.get("decision") == "block":
            return HookAnswer(AnswerKind.WRONG_EVENT, text, data, top_level, error, rejected_part=SPECIFIC)
        return HookAnswer(AnswerKind.WRONG_EVENT, text, data, error=error)

    def _is_json_log(self, text: str) -> bool:
        """Return whether `text` is lines of JSON of which none is a valid answer. The CLI reads those as plain text."""
        try:
            values = [self.decode(line) for line in set(text.split("\n")) if self.trim(line)]
        except ValueError:
            return False
        answer_keys = top_level_schema(self.spec).keys()
        return not any(
            value.get("async") is True or (value.keys() & answer_keys and not any(self._errors(value)))
            for value in values
            if isinstance(value, dict)
        )

    def _errors(self, data: Mapping[str, Any]) -> Iterator[Diagnostic]:
        yield from self.schema_errors(data, top_level_schema(self.spec))
        event, specific = self.event, data.get(SPECIFIC)
        if not isinstance(specific, dict):
            return
        named = specific.get("hookEventName")
        if isinstance(named, str) and named in self.events and (schema := specific_schema(self.events[named])):
            yield from self.schema_errors(specific, schema, f"{SPECIFIC}.")
        elif not specific_schema(self.spec):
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
                yield from self.schema_errors(decision, _BEHAVIORS[decision["behavior"]], f"{SPECIFIC}.decision.")
            else:
                fix = 'it must be {"behavior": "allow"} or {"behavior": "deny", "message": "..."}'
                yield _error(f"{SPECIFIC}.decision has no valid behavior", fix, key="behavior")


def _error(message: str, fix: str, **data: str) -> Diagnostic:
    return rules.INVALID_OUTPUT.report(message, fix=fix).replace(data=data)


def report_ignored_keys(result: Interpretation) -> None:
    """Report the keys of a valid answer that the CLI does not read."""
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
            result.report(IGNORED_KEY, f"the key {quote(key, 60)} is ignored with {behavior}", fix, key=key)

    trim, decision = result.parser.trim, specific.get("permissionDecision")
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
    return [key for key in data if key not in known][:MAX_KEYS_REPORTED]


def _explain_key(result: Interpretation, key: str, *, at_top: bool) -> tuple[Rule, str]:
    """Return the rule and the fix for an ignored key, from what it was probably meant to be."""
    spec = result.spec
    if re.fullmatch(LIKE_DECISION, key):
        return rules.IGNORED_VERDICT, spec.how_to_block
    if re.fullmatch(_LIKE_TEXT, key):
        return rules.IGNORED_TEXT, f"for the model to see it: {spec.how_to_add_context}"
    top_level, nested = top_level_schema(spec), specific_schema(spec)
    all_nested = {name for other in result.parser.events.values() for name in specific_schema(other)} - {
        "hookEventName"
    }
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
    return _RULE_FOR_MISPLACED.get(meant, IGNORED_KEY), fix
