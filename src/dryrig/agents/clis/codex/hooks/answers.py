"""The JSON answers that Codex reads from hooks. One unknown or unsupported key makes it discard the whole answer."""

from __future__ import annotations

import json
from collections.abc import Mapping

from dryrig.agents.clis.codex.hooks.event_specs import SPECIFIC
from dryrig.agents.hooks.answers import (
    AnswerFormat,
    AnswerKind,
    Decision,
    DecisionKey,
    HookAnswer,
    malformed_answer,
    validate_answer,
)
from dryrig.agents.hooks.events import EventSpec, Halt, Schema
from dryrig.agents.hooks.interpretation import Interpretation
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.text import quote
from dryrig.core.typos import nearest
from dryrig.rules import hook_output as rules

# What Rust's trim() removes. Python's strip() also removes \x1c to \x1f.
_WHITESPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_TYPO_SIMILARITY = 0.8


def _validate(format: AnswerFormat, events: Mapping[str, EventSpec], event: str, answer: HookAnswer) -> HookAnswer:
    if answer.text.startswith("["):
        error = rules.INVALID_OUTPUT.report(
            "it starts with [, so Codex reads it as broken JSON", fix="start with a word"
        )
        return HookAnswer(AnswerKind.MALFORMED, answer.text, error=error, rejected_part="stdout")
    try:
        # Rust's strings cannot hold a lone surrogate.
        json.dumps(answer.data, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as cause:
        return malformed_answer(answer.text, cause)
    return validate_answer(format, events, event, answer)


def _reject_key(spec: EventSpec, event: str, path: tuple[str, ...], schema: Schema) -> Diagnostic:
    *parents, key = path
    top_level = spec.answer or {}
    if key == SPECIFIC and "decision" in top_level:
        fix = 'answer with {"decision": "block", "reason": "..."} or with nothing'
    elif meant := nearest(key, schema, cutoff=_TYPO_SIMILARITY):
        fix = f'write "{meant}"'
    elif not parents and (meant := nearest(key, top_level.get(SPECIFIC, ()), cutoff=_TYPO_SIMILARITY)):
        fix = f'write "{meant}" inside {SPECIFIC}, beside "hookEventName": "{event}"'
    else:
        fix = "move it to the top level" if key in top_level else "remove it"
    where = f"in {'.'.join(parents)}" if parents else f"on {event}"
    return rules.INVALID_OUTPUT.report(f"Codex allows no key {quote(key, 60)} {where}", fix=fix, key=key)


def find_unsupported(result: Interpretation) -> Diagnostic | None:
    """Return why Codex counts an answer that fits the schema as a failure of the hook, or None."""
    spec, top_level = result.spec, result.fields
    specific = top_level.get(SPECIFIC, {})
    if spec.on_halt is Halt.INVALID and result.wants_halt:
        message = f'Codex does not support "continue": false on {result.event}'
        return rules.HALT_VOIDS.report(message, fix=f"remove it; {spec.how_to_block}", key="continue")
    permission = specific.get("decision", {})
    is_present = {
        "stopReason": spec.on_halt is Halt.INVALID and "stopReason" in top_level,
        "suppressOutput": spec.about_tool and top_level.get("suppressOutput"),
        "updatedMCPToolOutput": "updatedMCPToolOutput" in specific,
        "updatedInput": "updatedInput" in permission,
        "updatedPermissions": "updatedPermissions" in permission,
        "interrupt": permission.get("interrupt"),
    }
    if key := next(filter(is_present.get, is_present), None):
        message = f'Codex does not support the key "{key}" on {result.event}'
        return rules.INVALID_OUTPUT.report(message, fix="remove it", key=key)
    if specific.keys() & {"permissionDecision", "permissionDecisionReason", "updatedInput"}:
        return _find_unsupported_permission_decision(result)
    decision = top_level.get("decision")
    if decision == "approve":
        message = 'Codex does not support "decision": "approve"'
        return rules.APPROVAL_IGNORED.report(message, fix="leave it out to let the call proceed", key="decision")
    if decision == "block" and not result.reason:
        fix = 'add a "reason" that is not empty'
        return rules.BLOCK_WITHOUT_REASON.report("Codex ignores a block without a reason", fix=fix)
    if spec.about_tool and "reason" in top_level and decision is None and not result.wants_halt:
        message = 'Codex accepts the key "reason" only beside "decision": "block"'
        return rules.INVALID_OUTPUT.report(message, fix="add that, or remove it", key="reason")
    return None


def _find_unsupported_permission_decision(result: Interpretation) -> Diagnostic | None:
    specific = result.fields[SPECIFIC]
    decision = specific.get("permissionDecision")
    if decision == "ask":
        message = 'Codex does not support "ask", and runs the call without asking'
        return rules.ASK_IGNORED.report(message, fix='use "deny" with a reason')
    if decision == "deny" and not result.reason:
        fix = 'add a "permissionDecisionReason"'
        return rules.BLOCK_WITHOUT_REASON.report('Codex ignores a "deny" without a reason', fix=fix)
    if "updatedInput" in specific and decision != "allow":
        message = 'Codex accepts the key "updatedInput" only beside "permissionDecision": "allow"'
        return rules.INVALID_OUTPUT.report(message, fix="remove it" if decision else "add that", key="updatedInput")
    if decision == "allow" and "updatedInput" not in specific:
        message = 'Codex accepts "allow" only beside "updatedInput"'
        return rules.APPROVAL_IGNORED.report(message, fix="leave it out to let the call proceed")
    if decision is None:
        message = 'Codex accepts the key "permissionDecisionReason" only beside a decision'
        return rules.INVALID_OUTPUT.report(message, fix="add one", key="permissionDecisionReason")
    return None


FORMAT = AnswerFormat(
    whitespace=_WHITESPACE,
    json_pattern=r"[\[{].*",
    decisions=(
        DecisionKey(f"{SPECIFIC}.decision.behavior", "allow", Decision.APPROVE),
        DecisionKey(f"{SPECIFIC}.decision.behavior", "deny", Decision.BLOCK, (f"{SPECIFIC}.decision.message",)),
        DecisionKey(
            f"{SPECIFIC}.permissionDecision", "deny", Decision.BLOCK, (f"{SPECIFIC}.permissionDecisionReason",)
        ),
        DecisionKey("decision", "block", Decision.BLOCK, ("reason",)),
    ),
    context=(f"{SPECIFIC}.additionalContext",),
    new_input=(f"{SPECIFIC}.updatedInput",),
    user_message="systemMessage",
    halt="continue",
    halt_reason="stopReason",
    marker_keys=(SPECIFIC, "decision", "continue", "systemMessage", "additionalContext"),
    required_keys=("hookEventName", "behavior"),
    synonyms={"deny": "block", "block": "deny", "defer": "deny"},
    null_is_missing=True,
    reject_key=_reject_key,
    validate=_validate,
)
