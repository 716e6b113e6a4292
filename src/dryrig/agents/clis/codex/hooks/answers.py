"""The JSON answers that Codex reads from hooks. One unknown or unsupported key makes it discard the whole answer."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from dryrig.agents.clis.codex.hooks.event_specs import SPECIFIC
from dryrig.agents.hooks.answers import AnswerParser, Decision, DecisionKey, HookAnswer, malformed
from dryrig.agents.hooks.events import Halt, Schema
from dryrig.agents.hooks.interpretation import Interpretation
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.text import quote
from dryrig.core.typos import nearest
from dryrig.rules import hook_output as rules

_TYPO_SIMILARITY = 0.8
_DECISION, _REASON = f"{SPECIFIC}.permissionDecision", f"{SPECIFIC}.permissionDecisionReason"


class CodexAnswerParser(AnswerParser):
    """Rejects unknown keys, and takes a null as a key that is left out, unless the key takes true or false."""

    # What Rust's trim() removes. Python's strip() also removes \x1c to \x1f.
    whitespace = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
    json_pattern = r"\{.*"
    decisions = (
        DecisionKey(f"{SPECIFIC}.decision.behavior", "allow", Decision.APPROVE),
        DecisionKey(f"{SPECIFIC}.decision.behavior", "deny", Decision.BLOCK, (f"{SPECIFIC}.decision.message",)),
        DecisionKey(_DECISION, "deny", Decision.BLOCK, (_REASON,)),
        DecisionKey("decision", "block", Decision.BLOCK, ("reason",)),
    )
    context_paths = (f"{SPECIFIC}.additionalContext",)
    new_input_paths = (f"{SPECIFIC}.updatedInput",)
    marker_keys = (SPECIFIC, "decision", "continue", "systemMessage", "additionalContext")
    synonyms: ClassVar = {"deny": "block", "block": "deny", "defer": "deny"}

    def parse(self, output: str) -> HookAnswer:
        if (text := self.trim(output)).startswith("["):
            return malformed(text, "it starts with [, so Codex reads it as broken JSON", "start with a word")
        return super().parse(text)

    def decode(self, text: str) -> Any:
        data = super().decode(text)
        try:
            json.dumps(data, ensure_ascii=False).encode()  # Rust's strings cannot hold a lone surrogate.
        except RecursionError as error:
            raise ValueError(error) from None
        return data

    def known_fields(self, data: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
        return super().known_fields({key: value for key, value in data.items() if value is not None}, schema)

    def schema_errors(self, data: Mapping[str, Any], schema: Schema, prefix: str = "") -> Iterator[Diagnostic]:
        yield from super().schema_errors(data, schema, prefix)
        for key in ("hookEventName", "behavior"):
            if key in schema and data.get(key) is None:
                example = self.event if self.event in schema[key] else schema[key][-1]
                yield rules.INVALID_OUTPUT.report(f"{prefix[:-1]} has no {key}", fix=f'add "{key}": "{example}"')

    def key_errors(self, key: str, value: Any, schema: Schema, prefix: str) -> Iterator[Diagnostic]:
        if key in schema:
            if value is not None or schema[key] is bool:
                yield from super().key_errors(key, value, schema, prefix)
            return
        if key == SPECIFIC and "decision" in self.schema:
            fix = 'answer with {"decision": "block", "reason": "..."} or with nothing'
        elif meant := nearest(key, schema, cutoff=_TYPO_SIMILARITY):
            fix = f'write "{meant}"'
        elif not prefix and (meant := nearest(key, self.schema.get(SPECIFIC, ()), cutoff=_TYPO_SIMILARITY)):
            fix = f'write "{meant}" inside {SPECIFIC}, beside "hookEventName": "{self.event}"'
        else:
            fix = "move it to the top level" if key in self.schema else "remove it"
        where = f"in {prefix[:-1]}" if prefix else f"on {self.event}"
        yield rules.INVALID_OUTPUT.report(f"Codex allows no key {quote(key, 60)} {where}", fix=fix, key=key)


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
