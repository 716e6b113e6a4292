"""`ClaudePermissions`: whether each call was allowed, asked about or denied, and what decided that."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec.structs import replace

from dryrig.agents.clis.claude.driver.conversation import UNAVAILABLE, servers_in
from dryrig.agents.clis.claude.driver.evidence import RunEvidence
from dryrig.agents.clis.claude.driver.rules import SETTINGS_FILES, ActiveRules
from dryrig.agents.clis.claude.driver.transcript import ClaudeTranscript
from dryrig.agents.hooks.deciders import decided_by_hooks, guards_a_call, with_crash
from dryrig.agents.json_lines import Message
from dryrig.core.events import Decision, HookFiring, Permission, ToolCall

# How a call ends that needed an answer, from a person or from auto mode's classifier, when there was nobody to give it.
_UNANSWERED = ("user-rejected", "automode-unavailable")
# The CLI gives these reasons both when a rule decided and when none did.
_MAYBE_A_RULE = ("subcommandResults", None)
_PLAIN_MODES = ("default", "manual")
_NO_SANDBOX = re.compile(r"Sandbox disabled: ([^·\n]*)")


def sandbox_gap(settings: Message, stderr: str) -> str:
    """Return why commands were asked about that the CLI would allow inside its own sandbox, or ""."""
    would_allow = settings.get("effective", {}).get("sandbox", {}).get("autoAllowBashIfSandboxed")
    if would_allow and (failure := _NO_SANDBOX.search(stderr)):
        return f"autoAllowBashIfSandboxed is set, but Claude Code's own sandbox is off: {failure[1].strip()}"
    return ""


class ClaudePermissions:
    """Reads each decision from the stream. That gives the kind of reason but no rule's text, which is inferred."""

    def __init__(self, transcript: ClaudeTranscript, evidence: RunEvidence, rules: ActiveRules) -> None:
        self._transcript, self._evidence, self._rules = transcript, evidence, rules
        reports = [*transcript.system("init"), *transcript.system("status")]
        self._modes = sorted((at_ms, new["permissionMode"]) for at_ms, new in reports if new.get("permissionMode"))
        self._mcp_tools = {
            re.sub(r"[^\w-]", "_", f"mcp__{server['name']}__{tool['name']}", flags=re.ASCII)
            for _, message in transcript.messages
            for server in servers_in(message) or ()
            for tool in server.get("tools", ())
        }

    def attach(self, calls: Sequence[ToolCall], firings: Sequence[HookFiring]) -> list[ToolCall]:
        """Return the calls, each with its permission."""
        guards: dict[str, list[HookFiring]] = {call.id: [] for call in calls}
        for firing in firings:
            for call_id in self._calls_behind(firing) if guards_a_call(firing) else ():
                guards.setdefault(call_id, []).append(firing)
        return [
            replace(call, permission=with_crash(self._permission(call, guards[call.id]), guards[call.id]))
            for call in calls
        ]

    def _calls_behind(self, firing: HookFiring) -> list[str]:
        """Return the id of the call that a hook fired for. If that is not known, a crash counts against each one."""
        if firing.call_id:
            return [firing.call_id]
        candidates = self._evidence.calls_in_flight(firing)
        if len(candidates) > 1 and firing.blocked and (reason := firing.effect.model_text):
            return [call.id for call in candidates if reason in call.result]
        return [call.id for call in candidates] if len(candidates) == 1 or firing.effect.crash else []

    def _permission(self, call: ToolCall, firings: list[HookFiring]) -> Permission:
        meta = self._transcript.result_details(call.id)
        verdict = meta.get("permission_decision", {})
        question = self._transcript.questions.get(call.id, {})
        was_asked = call.id in self._transcript.answered_ids or meta.get("non_execution_kind") in _UNANSWERED
        decision: Decision
        mods = [firing for firing in firings if firing.kind == "mod"]
        # A mod may still refuse a call that the CLI has allowed.
        if verdict.get("decision") == "accept" and call.blocked and (refusal := decided_by_hooks("deny", mods)):
            return refusal
        if call.stopped_by == "rule" and not was_asked:
            return self._by_rule(call, "deny") or Permission("deny", "rule", reason=call.result)
        if call.stopped_by == "tool-list":
            # The CLI also withholds the tools that need a person. Only a subagent has a list of its own.
            withheld = Permission("deny" if call.agent_id else "unknown", reason=call.result)
            return self._by_rule(call, "deny") or withheld
        if meta.get("call_ended") == UNAVAILABLE:
            return (call.name in self._mcp_tools and self._by_rule(call, "deny")) or Permission()
        if was_asked and verdict.get("source") != "hook":
            decision, cause = "ask", question.get("decision_reason_type")
        elif verdict:
            decision, cause = "allow" if verdict["decision"] == "accept" else "deny", verdict.get("reason_type")
        elif call.blocked or meta.get("non_execution_kind") == "permission-rule":
            return decided_by_hooks("deny", firings) or Permission("deny", reason=call.result)
        else:
            # A hook that defers a call ends the turn with no result for it.
            return (call.status == "unfinished" and decided_by_hooks("ask", firings)) or Permission()

        reason = question.get("decision_reason") or (call.result if decision == "deny" else "")
        if cause == "hook" or verdict.get("source") == "hook":
            found = decided_by_hooks(decision, firings)
            if not found and decision == "deny":
                # With nobody to ask, the stream reports a mod's question as a denial.
                found = decided_by_hooks("ask", mods)
            return found or Permission(decision, "hook", reason=reason)
        mode = self._mode_at(call)
        if cause in ("mode", "classifier") and mode not in _PLAIN_MODES:
            return Permission(decision, "mode", mode, reason=reason)
        file = SETTINGS_FILES.get(question.get("decision_reason_rule_source", ""), "")
        if cause == "rule":
            return self._by_rule(call, decision, file) or Permission(decision, "rule", file=file, reason=reason)
        if cause not in _MAYBE_A_RULE:
            return Permission(decision, "default", reason=reason)
        if matched := self._by_rule(call, decision, file):
            return matched
        # Another mode allows some commands too, and the CLI does not tell those from the ones that only read.
        if decision == "deny" or (decision == "allow" and mode not in (*_PLAIN_MODES, "dontAsk")):
            return Permission(decision, reason=reason)
        return Permission(decision, "default", reason=reason, inferred=cause is not None)

    def _by_rule(self, call: ToolCall, decision: Decision, file: str = "") -> Permission | None:
        rule = self._rules.find(call, decision, file)
        return Permission(decision, "rule", rule.text, rule.file, inferred=True) if rule else None

    def _mode_at(self, call: ToolCall) -> str:
        return next((mode for at_ms, mode in reversed(self._modes) if at_ms <= call.at_ms), "default")
