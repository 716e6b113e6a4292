"""`SessionChecks`: checks that the replay of a session does what the session did."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from dryrig.agents.hooks.tools import is_mcp
from dryrig.agents.plugin import Plugin
from dryrig.agents.recorded_session import RecordedCall, RecordedSession, calls_in, replies_in
from dryrig.cases.importer.session_files import SessionFiles
from dryrig.cases.importer.session_script import is_masked

# Every refusal gets a check, but only so many ordinary calls, to keep the case readable.
_MAX_ORDINARY_CALLS = 12
_MAX_COMMAND_CHARACTERS = 200
_MAX_QUOTED_CHARACTERS = 80
_CONTEXT_EVENTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse")
# A path, a number, a mask or the user's name would be different in a replay.
_UNSTABLE = re.compile(r"\S*(?:[/\\~*{}\d]|\buser\b|(?<!\S)\.)\S*|[^\S ]|[\x00-\x1f\x7f-\x9f]")


class SessionChecks:
    """The checks for a session.

    Attributes:
        active: Those that hold in a replay.
        suggested: Those that need a hook or a rule that the case lacks, or a secret that is masked.
    """

    def __init__(self, session: RecordedSession, files: SessionFiles, subjects: Sequence[Plugin]) -> None:
        self.active: list[Any] = []
        self.suggested: list[Any] = []
        self._files, self._subjects = files, subjects
        self._ordinary_calls = 0
        commands = {hook.command for subject in subjects for hook in subject.hooks}
        for exchange in session.exchanges:
            for hook in exchange.hooks:
                if hook.event in _CONTEXT_EVENTS and (words := _stable_words(hook.context)):
                    self._add({"request_contains": words}, holds=hook.command in commands and bool(exchange.replies))
            if exchange.blocked is not None:
                self._add_block("UserPromptSubmit", exchange.blocked, holds=not is_masked(exchange.prompt))
            if exchange.command and is_provided(exchange.command, subjects):
                self._add({"skill_resolved": exchange.command})
            for reply in replies_in(exchange.replies):
                if reply.stop_blocked is not None:
                    is_main = any(reply is own for own in exchange.replies)
                    self._add_block("Stop" if is_main else "SubagentStop", reply.stop_blocked)
            for call in calls_in(exchange.replies):
                self._add_call(call)

    def _add(self, check: Any, *, holds: bool = True) -> None:
        if check not in self.active and check not in self.suggested:
            (self.active if holds else self.suggested).append(check)

    def _add_block(self, event: str, reason: str, *, holds: bool = True) -> None:
        words = _stable_words(reason)
        check = {"blocked": {"event": event, "reason": words} if words else event}
        self._add(check, holds=holds and bool(self._subjects))

    def _add_call(self, call: RecordedCall) -> None:
        if call.status == "blocked":
            # A hook that looks for secrets does not recognise a mask.
            holds = bool(self._subjects) and not is_masked(call.input)
            self._add(_tool_used(call, "blocked"), holds=holds)
            self._add_block("PreToolUse", call.result, holds=holds)
        elif call.by_rule:
            self._add(_tool_used(call, "denied"), holds=has_rules(self._subjects))
        elif call.subagent:
            self._add({"subagent": str(call.input["subagent_type"])})
        elif call.name == "Skill" and call.status == "ok":
            if is_provided(name := str(call.input.get("skill")).lstrip("/"), self._subjects):
                self._add({"skill_resolved": name})
        elif (check := self._ordinary_check(call)) and self._ordinary_calls < _MAX_ORDINARY_CALLS:
            self._ordinary_calls += check not in self.active
            self._add(check)

    def _ordinary_check(self, call: RecordedCall) -> Any:
        if self._files.repeats(call) or (is_mcp(call.name) and call.status == "ok"):
            return _tool_used(call, "ok")
        if call.name == "Bash" and call.status in ("ok", "failed"):
            # It may end otherwise without the session's programs and network, so it only has to run.
            return _tool_used(call, "ran") if len(str(call.input.get("command"))) <= _MAX_COMMAND_CHARACTERS else None
        return None


def is_provided(name: str, subjects: Sequence[Plugin]) -> bool:
    """Return whether a skill, command or agent of this name is, or should be, part of what the case tests."""
    names = (component.name for subject in subjects for _, component in subject.components())
    is_listed = any(listed == name or listed.endswith(f":{name}") for listed in names)
    return is_listed or any(name.startswith(f"{subject.name}:") for subject in subjects)


def has_rules(subjects: Sequence[Plugin]) -> bool:
    """Return whether the case tests a project, which is where permission rules come from."""
    return any(subject.kind == "project" for subject in subjects)


def _tool_used(call: RecordedCall, status: str) -> dict[str, Any]:
    arguments: dict[str, Any] = {"name": call.name if re.fullmatch(r"[\w-]+", call.name) else re.escape(call.name)}
    key = next((key for key in ("command", "file_path", "url") if isinstance(call.input.get(key), str)), None)
    # The CLI expands `~` in a path, and drops a `cd` to the folder that it is in.
    if key and not re.search(r'\{\{cwd|\{here|^"~|^"cd ', json.dumps(call.input[key])):
        arguments["input"] = {key: call.input[key]}
    return {"tool_used": arguments if status == "ok" else arguments | {"status": status}}


def _stable_words(text: str) -> str:
    """Return the longest run of words near the start of a hook's text that a replay would repeat."""
    longest = max((piece.strip() for piece in _UNSTABLE.split(text[:400])), key=len)
    return longest[:_MAX_QUOTED_CHARACTERS].strip() if re.search(r"\w\w", longest) else ""
