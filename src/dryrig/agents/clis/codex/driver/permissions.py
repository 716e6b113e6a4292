"""When Codex asks before it runs a call, and what it is answered."""

from __future__ import annotations

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Sequence

from dryrig.agents.clis.codex.limits import STORED_LIMITS as LIMITS
from dryrig.agents.spec import AgentSpec
from dryrig.core.errors import InvalidInput
from dryrig.llm.script import Call, Turn

_MODES = ("default", "acceptEdits", "dontAsk", "bypassPermissions")
_RULE = re.compile(r"([^()]+)(?:\((.*)\))?", re.DOTALL)
_SEPARATOR = re.compile(r"&&|\|\||[;|&\n]")

_READERS = ("cat", "head", "tail", "nl", "wc", "ls", "pwd", "grep", "rg")
_LINES = re.compile(r"\d+(,(\d+|\$))?p")


class Permissions:
    """Left alone, Codex asks only about a command that it takes for dangerous, and runs the rest.

    It is left alone only if `allowed_tools` covers all that it will be asked to do.
    """

    def __init__(self, spec: AgentSpec, rules: Sequence[str], cwd: str) -> None:
        if spec.permission_mode not in _MODES:
            cause = (
                f"permission_mode {spec.permission_mode!r} cannot be used: {LIMITS['feature:other-permission-modes']}"
            )
            raise InvalidInput(cause, path=("permission_mode",))
        self._spec, self._cwd = spec, cwd
        # One item may hold several rules, as on a command line.
        self._rules = [one for item in rules for one in re.findall(r"[^\s,(]+(?:\(.*?\)(?=[\s,]|$))?", item)]
        self._rules += ["Write", "Edit"] * (spec.permission_mode == "acceptEdits")
        if spec.permission_mode == "bypassPermissions":
            self.policy = "never"
        elif spec.on_permission or spec.live or spec.permission_mode == "dontAsk" or not self._allows_whole_script():
            self.policy = "untrusted"
        else:
            self.policy = "on-request"

    def _allows_whole_script(self) -> bool:
        """Whether every call is known beforehand, and allowed whatever a hook makes of its input."""
        steps = self._spec.steps
        turns = [step for step in steps if isinstance(step, Turn)]
        tools = {call.tool for turn in turns for call in turn.calls} - {"Agent", "Task"}
        wholly = [rule[1] for rule in map(_RULE.fullmatch, self._rules) if rule and rule[2] in (None, "*")]
        # These are played as shell commands, which a hook could rewrite.
        needed = {"Bash" if tool in ("Read", "Skill") else tool for tool in tools}
        return len(turns) == len(steps) and all(any(_names_tool(rule, tool) for rule in wholly) for tool in needed)

    def allows(self, call: Call, aliases: Sequence[str] = ()) -> bool:
        """Whether `allowed_tools` covers the call, so that nobody is asked."""
        patterns = []
        for rule in filter(None, map(_RULE.fullmatch, self._rules)):
            if any(_names_tool(rule[1], name) for name in (call.tool, *aliases)):
                if rule[2] in (None, "*"):
                    return True
                patterns.append(rule[2])
        if call.tool == "Bash":
            command = str(call.input.get("command", ""))
            parts = [] if re.search(r"[`<>]|\$\(", command) else [one.strip() for one in _SEPARATOR.split(command)]
            each_fits = bool(parts) and all(any(_fits(part, one) for one in patterns) for part in parts)
            return each_fits or command in patterns
        paths = [posixpath.normpath(posixpath.join(self._cwd, str(call.input[key]))) for key in _paths(call)]
        wanted = [posixpath.normpath(posixpath.join(self._cwd, re.sub("^/", "", one))) for one in patterns]
        return bool(paths) and all(any(fnmatch.fnmatchcase(path, one) for one in wanted) for path in paths)

    @property
    def person_allows(self) -> bool:
        return self._spec.on_permission == "allow" and self._spec.permission_mode != "dontAsk"


def only_reads(command: str, folder: str, readable: Sequence[str]) -> bool:
    """Whether a command does no more than a Read or Skill call would, for which nobody is asked."""
    if re.search(r"[`<>(){}~\\]|\$(?!p')|\.[*?\[]", command):
        return False
    for part in _SEPARATOR.split(command):
        try:
            program, *words = shlex.split(part)
        except ValueError:
            return False
        if program == "sed" and len(words) > 2 and words[0] == "-n" and _LINES.fullmatch(words[1]):
            words = words[2:]
            if any(word.startswith("-") for word in words):
                return False
        elif program not in _READERS or any(re.match(r"-.*[/=]|--(pre|hostname)", word) for word in words):
            return False
        paths = (posixpath.normpath(posixpath.join(folder, word)) for word in (".", *words))
        if not all(any(f"{path}/".startswith(f"{root}/") for root in readable) for path in paths):
            return False
    return True


def _paths(call: Call) -> list[str]:
    return [key for key in ("file_path", "move_to") if key in call.input]


def _names_tool(written: str, tool: str) -> bool:
    is_server = written.startswith("mcp__") and tool.startswith(f"{written}__")
    return is_server or fnmatch.fnmatchcase(tool, written) or (written, tool) == ("Edit", "Write")


def _fits(command: str, pattern: str) -> bool:
    pattern = re.sub(r":\*$", " *", pattern)
    whole = ".*".join(map(re.escape, pattern.split("*")))
    return command == pattern.removesuffix(" *") or bool(re.fullmatch(whole, command, re.DOTALL))
