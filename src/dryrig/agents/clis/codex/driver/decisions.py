"""`CodexDecisions`: whether each call was allowed, asked about or denied, and what decided that."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from dryrig.agents.clis.codex.driver.conversation import CodexConversation
from dryrig.agents.clis.codex.driver.exec_policy import PrefixRule, read_rules
from dryrig.agents.clis.codex.driver.permissions import Permissions, only_reads
from dryrig.agents.clis.codex.driver.transcript import call_id_of
from dryrig.agents.driver import RunContext
from dryrig.agents.hooks.deciders import GUARD_EVENTS, decided_by_hooks, with_crash
from dryrig.core.events import Decision, HookFiring, Permission, ToolCall
from dryrig.llm.script import Call

_ASKED_BY_RULE = re.compile(r"` requires approval( by policy$|: )")
# What Codex says when a rule would ask, and its approval policy is `never`.
_NOBODY_TO_ASK = "AskForApproval"


class CodexDecisions:
    """Reads each decision from Codex's approval requests and refusals, and from how dryrig answered them."""

    def __init__(self, run: RunContext, conversation: CodexConversation, permissions: Permissions) -> None:
        self._run, self._conversation, self._permissions = run, conversation, permissions
        # The reason that Codex gave for each question, by the id of the call.
        self._questions: dict[str, str] = {}
        mcp_calls = {}
        for _, method, params in conversation.messages:
            item, meta = params.get("item") or {}, params.get("_meta") or {}
            if method == "item/started" and item.get("type") == "mcpToolCall":
                mcp_calls[item["server"], item["tool"]] = item["id"]
            elif method.endswith("/requestApproval"):
                self._questions[params.get("itemId", "")] = params.get("reason") or ""
            elif meta.get("codex_approval_kind") == "mcp_tool_call":
                self._questions[mcp_calls.get((params["serverName"], meta.get("tool_name")), "")] = ""

    def attach(self, calls: Sequence[ToolCall], firings: Sequence[HookFiring]) -> list[ToolCall]:
        """Return the calls, each with its permission."""
        ids_at = defaultdict(set)
        for at_ms, _, params in self._conversation.of("hook/completed"):
            ids_at[at_ms].add(call_id_of(params["run"]))
        guards = defaultdict(list)
        for firing in firings:
            # If it is not known which call a hook fired for, only a crash counts, and against each one.
            ids = ids_at[firing.at_ms] - {""}
            if firing.event in GUARD_EVENTS and (len(ids) == 1 or firing.effect.crash):
                for call_id in ids:
                    guards[call_id].append(firing)
        attached = []
        for call in calls:
            # The files of one patch are several calls in the trace.
            native_id = call.id.partition("/")[0]
            permission = self._permission(call, native_id, guards[native_id])
            attached.append(replace(call, permission=with_crash(permission, guards[native_id])))
        return attached

    def _permission(self, call: ToolCall, native_id: str, firings: list[HookFiring]) -> Permission:
        mode = self._run.spec.permission_mode
        if call.blocked:
            return decided_by_hooks("deny", firings) or Permission("deny", "hook", reason=call.result)
        if native_id in self._questions:
            return self._after_question(call, self._questions[native_id])
        if call.status == "denied" and _NOBODY_TO_ASK in call.result:
            return Permission("deny", "mode", mode, reason=call.result)
        if call.status == "denied" and call.stopped_by == "rule":
            return self._by_rule(call, "deny") or Permission("deny", "rule", reason=call.result)
        if call.status == "denied" and self._permissions.policy == "never":
            # Under any other policy Codex asks about a command that it considers dangerous.
            return Permission("deny", "mode", mode, reason=call.result)
        if call.status == "denied":
            return Permission("deny", "default", reason=call.result)
        if not call.ran:
            return Permission()
        if found := decided_by_hooks("allow", [firing for firing in firings if firing.event == "PermissionRequest"]):
            return found
        if mode == "bypassPermissions":
            return Permission("allow", "mode", mode)
        found = self._by_rule(call, "allow") or self._by_allowed_tools(call)
        return found or Permission("allow", "unknown" if call.name == "Bash" else "default")

    def _after_question(self, call: ToolCall, reason: str) -> Permission:
        """Return the permission of a call that Codex asked about. dryrig answers some questions in the user's place."""
        if _ASKED_BY_RULE.search(reason):
            return self._by_rule(call, "ask") or Permission("ask", "rule", reason=reason)
        if call.ran and (found := self._by_allowed_tools(call)):
            return found
        cwd = self._run.workspace.inner_project
        is_read = call.name in ("Read", "Skill") or only_reads(str(call.final_input.get("command", "")), cwd, [cwd])
        if call.ran and (is_read or not self._permissions.user_allows):
            return Permission("allow", "default")
        if self._run.spec.permission_mode == "dontAsk":
            return Permission("deny", "mode", "dontAsk", reason=reason)
        return Permission("ask", "default", reason=reason)

    def _by_allowed_tools(self, call: ToolCall) -> Permission | None:
        final = Call(call.name, call.final_input)
        if not self._permissions.allows(final):
            return None
        if self._run.spec.permission_mode == "acceptEdits" and call.name in ("Write", "Edit"):
            return Permission("allow", "mode", "acceptEdits")
        return Permission("allow", "rule", self._permissions.rule_for(final), "allowed_tools")

    def _by_rule(self, call: ToolCall, decision: Decision) -> Permission | None:
        command = str(call.final_input.get("command", "")) if call.name == "Bash" else ""
        rule = next((rule for rule in self._rules if rule.decision == decision and rule.covers(command)), None)
        return Permission(decision, "rule", rule.text, rule.file, inferred=True) if rule else None

    @functools.cached_property
    def _rules(self) -> list[PrefixRule]:
        return read_rules(self._run)
