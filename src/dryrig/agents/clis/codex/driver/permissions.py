"""When Codex asks for permission to run a call, and which calls are approved without the user."""

from __future__ import annotations

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Sequence
from typing import Any

from dryrig.agents.arguments import rules_in
from dryrig.agents.profile import Limits
from dryrig.agents.spec import AgentSpec
from dryrig.core.errors import InvalidInput
from dryrig.llm.script import Call, ModelTurn, Step

_MODES = ("default", "acceptEdits", "dontAsk", "bypassPermissions")
_RULE = re.compile(r"([^()]+)(?:\((.*)\))?", re.DOTALL)
_SEPARATOR = re.compile(r"&&|\|\||[;|&\n]")

_READERS = ("cat", "head", "tail", "nl", "wc", "ls", "pwd", "grep", "rg")
_SED_LINE_RANGE = re.compile(r"\d+(,(\d+|\$))?p")


class Permissions:
    """Chooses Codex's `approvalPolicy`, and applies `allowed_tools` to what Codex asks about.

    Under `on-request`, Codex asks only about a command that it considers dangerous, and runs the rest. That policy is
    chosen only if `allowed_tools` covers everything in the script.
    """

    def __init__(self, spec: AgentSpec, rules: Sequence[str], cwd: str, limits: Limits) -> None:
        mode = spec.permission_mode
        if mode not in _MODES:
            reason = limits.features["other-permission-modes"]
            raise InvalidInput(f"permission_mode {mode!r} cannot be used: {reason}", path=("permission_mode",))
        self._cwd = cwd
        # Codex's own sandbox cannot be nested in dryrig's.
        self.sandbox = "danger-full-access"
        texts = rules_in(rules)
        if mode == "acceptEdits":
            texts += ["Write", "Edit"]
        # Each rule's tool, with its pattern or None.
        self._rules = [(match[1], match[2]) for match in map(_RULE.fullmatch, texts) if match]
        # Whether the simulated user approves a call that no rule covers.
        self.user_allows = spec.on_permission == "allow" and mode != "dontAsk"
        if mode == "bypassPermissions":
            self.policy = "never"
        elif spec.on_permission or spec.live or mode == "dontAsk" or not self._allows_every_step(spec.steps):
            self.policy = "untrusted"
        else:
            self.policy = "on-request"

    def _allows_every_step(self, steps: Sequence[Step]) -> bool:
        """Return whether every call is known beforehand, and is allowed however a hook rewrites its input."""
        turns = [step for step in steps if isinstance(step, ModelTurn)]
        tools = {call.tool for turn in turns for call in turn.calls} - {"Agent", "Task"}
        unrestricted = [name for name, pattern in self._rules if pattern in (None, "*")]
        # These run as shell commands, which a hook could rewrite.
        needed = {"Bash" if tool in ("Read", "Skill") else tool for tool in tools}
        is_allowed = all(any(_names_tool(name, tool) for name in unrestricted) for tool in needed)
        return is_allowed and len(turns) == len(steps)

    def allows(self, call: Call, aliases: Sequence[str] = ()) -> bool:
        """Return whether `allowed_tools` covers the call, so that the user is not asked."""
        tools = (call.tool, *aliases)
        patterns = [pattern for name, pattern in self._rules if any(_names_tool(name, tool) for tool in tools)]
        return self._patterns_cover(patterns, call)

    def _patterns_cover(self, patterns: list[Any], call: Call) -> bool:
        if None in patterns or "*" in patterns:
            return True
        if call.tool == "Bash":
            command = str(call.input.get("command", ""))
            if command in patterns:
                return True
            if re.search(r"[`<>]|\$\(", command):
                return False
            parts = [part.strip() for part in _SEPARATOR.split(command)]
            return all(any(_matches_command(part, pattern) for pattern in patterns) for part in parts)
        paths = [self._absolute(str(call.input[key])) for key in ("file_path", "move_to") if key in call.input]
        globs = [self._absolute(pattern.removeprefix("/")) for pattern in patterns]
        return bool(paths) and all(any(fnmatch.fnmatchcase(path, glob) for glob in globs) for path in paths)

    def rule_for(self, call: Call) -> str:
        """Return the text of a rule that covers the call by itself, or "" if none does."""
        for name, pattern in self._rules:
            if _names_tool(name, call.tool) and self._patterns_cover([pattern], call):
                return name if pattern is None else f"{name}({pattern})"
        return ""

    def _absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._cwd, path))


def only_reads(command: str, folder: str, readable: Sequence[str]) -> bool:
    """Return whether a command does no more than a Read or Skill call would, for which nobody is asked."""
    if re.search(r"[`<>(){}~\\]|\$(?!p')|\.[*?\[]", command):
        return False
    for part in _SEPARATOR.split(command):
        try:
            program, *words = shlex.split(part)
        except ValueError:
            return False
        if program == "sed" and len(words) > 2 and words[0] == "-n" and _SED_LINE_RANGE.fullmatch(words[1]):
            words = words[2:]
            if any(word.startswith("-") for word in words):
                return False
        elif program not in _READERS or any(re.match(r"-.*[/=]|--(pre|hostname)", word) for word in words):
            return False
        paths = (posixpath.normpath(posixpath.join(folder, word)) for word in (".", *words))
        if not all(any(f"{path}/".startswith(f"{root}/") for root in readable) for path in paths):
            return False
    return True


def _names_tool(rule_name: str, tool: str) -> bool:
    is_server = rule_name.startswith("mcp__") and tool.startswith(f"{rule_name}__")
    return is_server or fnmatch.fnmatchcase(tool, rule_name) or (rule_name, tool) == ("Edit", "Write")


def _matches_command(command: str, pattern: str) -> bool:
    pattern = re.sub(r":\*$", " *", pattern)
    regex = ".*".join(map(re.escape, pattern.split("*")))
    return command == pattern.removesuffix(" *") or bool(re.fullmatch(regex, command, re.DOTALL))
