"""The check on a call's permission."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY
from typing import Any

from msgspec.structs import replace

from dryrig.checks.agents.tools import (
    calls_named,
    folders_of,
    input_matches,
    name_pattern,
    require_server,
    validate_input,
)
from dryrig.checks.evidence.causes import listed
from dryrig.checks.framework.base import Assessment, Check, Name, Regex, Text
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import Decider, Decision, Event, Permission, ToolCall
from dryrig.core.outcomes import CheckResult
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.files.validation import inside

# The arguments that name what is to decide.
DECIDERS: tuple[Decider, ...] = ("rule", "hook", "mod", "mode")


class HasPermission(Check, key="permission"):
    """Passes when every such call was allowed, asked about or denied, as `decision` says.

    Only a rule, a hook or a mod denies. A call that the mode or the CLI itself refuses is `ask`, unless `mode` or `by`
    names that. A hook that denies by crashing fails the check. It is inconclusive if there was no such call, if the CLI
    does not say, or if a hook that might have denied the call crashed or did not load.

    Args:
        decision: `allow`, `ask` or `deny`.
        command: Only this shell command counts, or those that match a pattern.
        tool: Only calls of this tool count: a name, or a regular expression for the whole name.
        input: Only calls with these arguments count, each equal or matching a pattern, as the model wrote them.
        by: What must decide: a `rule`, `hook`, `mod` or `mode`, or the CLI's `default`.
        rule: The rule that must decide, as it is written.
        hook: Text in the command of the hook that must decide.
        mod: Text in the name of the mod that must decide.
        mode: The permission mode that must decide.
        file: The end of the path of the settings file that must hold the rule.
    """

    decision: Decision
    _: KW_ONLY
    command: Text | None = None
    tool: Text | None = None
    input: dict[str, Any] | None = None
    by: Decider | None = None
    rule: Name | None = None
    hook: Name | None = None
    mod: Name | None = None
    mode: Name | None = None
    file: Name | None = None

    def validate(self) -> None:
        if self.command is not None and (self.tool, self.input) != (None, None):
            raise InvalidInput("give either `command`, or `tool` and `input`", path=("command",))
        if len(self._deciders) > 1:
            raise InvalidInput(f"only one thing decides a call, so name one of: {', '.join(sorted(self._deciders))}")
        with inside("tool"):
            name_pattern(self.tool or ".*")
        with inside("input"):
            validate_input(self.input)

    @property
    def _deciders(self) -> set[str]:
        named = {kind for kind in DECIDERS if getattr(self, kind)}
        return {*named, *filter(None, [self.by, self.file and "rule"])}

    @property
    def _name(self) -> str:
        return self.rule or self.hook or self.mod or self.mode or ""

    def describe_call(self) -> str:
        if self.command is not None:
            return shorten(str(self.command), 200)
        arguments = shorten(json.dumps(self.input, default=str, ensure_ascii=False), 200) if self.input else ""
        return f"{self.tool or 'any call'} {arguments}".strip()

    def expectation(self) -> str:
        decider = [word for kind in self._deciders for word in ("by", kind)]
        words = [self.decision, *decider, self._name, self.file and f"in {self.file}"]
        return f"{' '.join(filter(None, words))}, for {self.describe_call()}"

    def select(self, trace: Trace) -> list[ToolCall]:
        trace.require("tools")
        tool, wanted = self.tool or ".*", self.input or {}
        if self.command is not None:
            pattern = {"regex": self.command.regex} if isinstance(self.command, Regex) else self.command
            tool, wanted = "Bash", {"command": pattern}
        return [call for call in calls_named(tool, trace) if input_matches(wanted, call.input, folders_of(trace))]

    def examine(self, trace: Trace) -> Assessment:
        calls = self.select(trace)
        if not calls:
            raise MissingEvidence("there was no such call, so nothing was decided")
        decided = [call.permission for call in calls if call.permission.decision != "unknown"]
        for permission in decided:
            if cause := self._mismatch(permission):
                return Assessment(False, str(permission), cause)
        for call in calls:
            self._require_evidence(call, trace)
        return Assessment(True, listed(dict.fromkeys(map(str, decided))))

    def asserted(self, trace: Trace) -> Iterable[Event]:
        # The decision explains why a call was held back, but not why one that got through then failed.
        held_back = (call for call in self.select(trace) if not call.ran and self.decision != "allow")
        return [call for call in held_back if call.permission.decision == self.decision]

    def _mismatch(self, found: Permission) -> str:
        """Return why a known permission is not the expected one, or "" if nothing that is known of it differs."""
        is_expected = self.decision == "deny" and found.by in self._deciders
        is_unapproved = found.decision == "deny" and found.by in ("mode", "default") and not is_expected
        if found.crash and found.decision == "deny":
            return f"a hook crashed, which is not a deliberate denial: {found.crash}"
        if ("ask" if is_unapproved else found.decision) != self.decision:
            if found.crash:
                return f"a hook crashed: {found.crash}"
            if self.decision == "deny":
                advice = f"; to expect the CLI's own refusal, add `by: {found.by}`" if is_unapproved else ""
                return f"no rule or hook denies it{advice}"
            return shorten(found.reason, 300) or f"no rule or hook gives it `{self.decision}`"
        if found.by != "unknown" and self._deciders - {found.by}:
            return "something else decided"
        is_same = self._name in found.name if self.hook or self.mod else self._name in ("", found.name)
        if found.name and not is_same:
            return f"another {found.by} decided"
        if found.file and self.file and not any(file.endswith(self.file) for file in found.file.split(" and ")):
            return "the rule is in another file"
        return ""

    def _require_evidence(self, call: ToolCall, trace: Trace) -> None:
        """Raise unless all that the check expects of the call is known."""
        found = call.permission
        if found.decision == "unknown":
            if call.status == "rejected" and not found.reason:
                require_server(call.name, trace)
                raise InvalidInput(f"the CLI rejected the call before it decided on it: {shorten(call.result, 400)}")
            raise MissingEvidence(f"the call was not decided: {found.reason or 'the CLI reported no decision on it'}")
        if found.crash:
            raise MissingEvidence(f"{found}, but a hook that might have decided otherwise crashed: {found.crash}")
        if trace.not_loaded and self.decision != "deny":
            raise MissingEvidence(f"{found}, but the set-up is not as written: {listed(trace.not_loaded)}")
        if call.name == "Bash" and found.decision != "allow" and found.by in ("mode", "default"):
            trace.require_ability("feature:shell-sandbox")
        needs_decider = self._deciders or found.decision == "deny"
        if (needs_decider and found.by == "unknown") or (self._name and not found.name):
            raise MissingEvidence(f"{found}, but the CLI does not say what decided that")
        if self.file and not found.file:
            raise MissingEvidence(f"{found}, but the CLI does not say which file holds the rule")


class PermissionRow(HasPermission):
    """One row of a `permissions` case. It is about the call with the id `call_id`, and is written at `place`."""

    _: KW_ONLY
    call_id: str = ""
    place: str = ""

    def select(self, trace: Trace) -> list[ToolCall]:
        return [call for call in trace.tool_calls if call.id == self.call_id]

    def evaluate(self, trace: Trace, beside: Sequence[Check] = ()) -> CheckResult:
        return replace(super().evaluate(trace, beside), where=self.place)

    def __repr__(self) -> str:
        # A run's hashes include this text, and a row that only moved is the same check.
        return Check.__repr__(replace(self, place=""))
