"""A hook's `if`: one permission rule, such as `Bash(git push *)` or `Edit(src/**)`, weighed against a tool call."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dryrig.agents.clis.claude.hooks.shell import Command, Opaque, simple_commands
from dryrig.agents.clis.claude.hooks.tools import ALIASES, PATH_KEYS

# Programs that run their arguments as a command.
_WRAPPERS = frozenset(
    {"builtin", "command", "doas", "env", "exec", "nice", "nohup", "setsid", "stdbuf", "sudo", "time", "timeout"}
    | {"watch", "xargs"}
)
_OPTIONS_WITH_VALUE = {"sudo": "ugCDhpUrtT", "doas": "uC", "env": "uC", "timeout": "sk", "xargs": "ILnPdEas"}
_SEARCH_TOOLS = ("Grep", "Glob")


@dataclass(frozen=True)
class Rule:
    """`pattern` is None for a rule that takes every call of its tool."""

    tool: str
    pattern: str | None

    @classmethod
    def parse(cls, text: str) -> Rule:
        tool, opened, rest = text.partition("(")
        if not opened or not tool or not rest.endswith(")"):
            return cls(ALIASES.get(text, text), None)
        pattern = re.sub(r"\\([()])", r"\1", rest[:-1])
        return cls(ALIASES.get(tool, tool), None if pattern in ("", "*") else pattern)

    @property
    def can_match(self) -> bool:
        """Only some tools have input that the CLI compares with a pattern."""
        return self.pattern is None or self.tool in ("Bash", "PowerShell", *PATH_KEYS, *_SEARCH_TOOLS)

    def matches(self, tool: str, tool_input: Mapping[str, Any], project: str, home: str) -> bool:
        if self.tool != tool or not self.can_match:
            return False
        if self.pattern is None:
            return True
        if tool in PATH_KEYS:
            return _path_matches(self.pattern, str(tool_input.get(PATH_KEYS[tool], "")), project, home)
        if tool in _SEARCH_TOOLS:
            return _wildcard(self.pattern, str(tool_input.get("pattern", "")))
        try:
            commands = simple_commands(str(tool_input.get("command", "")))
        except Opaque:
            return True  # The CLI starts the hook when it cannot rule the command out.
        return any(_command_matches(self.pattern, command) for command in commands)


def _wildcard(pattern: str, text: str) -> bool:
    """`*` is any text and `\\*` a star. A lone closing ` *` may also stand for nothing."""
    parts = [part.replace("\\*", "*") for part in re.split(r"(?<!\\)\*", pattern.strip())]
    if len(parts) == 2 and not parts[1] and parts[0] == f"{text} ":
        return True
    return fnmatch.fnmatchcase(text, "*".join(re.sub(r"[*?[]", r"[\g<0>]", part) for part in parts))


def _command_matches(pattern: str, command: Command) -> bool:
    # A word that is only known at run time rules out nothing but a rule that names just the program.
    if command.open_ended and not re.fullmatch(r"[^\s*]+[ :]?\*", pattern):
        return True
    if pattern.endswith(":*"):
        pattern = pattern[:-2].replace("*", "\\*") + " *"
    forms = [command.written]
    words = command.words
    while words:
        forms.append(words)
        words = _wrapped(words)
    return any(_wildcard(pattern, " ".join(form)) for form in forms)


def _wrapped(words: list[str]) -> list[str]:
    """The command that a wrapper such as `sudo -u me` runs; empty if `words` is no wrapper."""
    program, *rest = words
    if program not in _WRAPPERS:
        return []
    while rest and re.match(r"-|\w+=|[\d.]+[smhd]?$", rest[0]):
        takes_value = len(rest[0]) == 2 and rest[0][0] == "-" and rest[0][1] in _OPTIONS_WITH_VALUE.get(program, "")
        rest = rest[1 + takes_value :]
    return rest


def _path_matches(pattern: str, path: str, project: str, home: str) -> bool:
    """A pattern matches as in .gitignore but without regard to case, or else as a wildcard on the absolute path."""
    if not pattern.startswith("/") and _wildcard(pattern, path):
        return True
    base = project
    if pattern.startswith(("//", "~/")):
        base, pattern = "/" if pattern[0] == "/" else home, pattern[1:]
    pattern = pattern.removeprefix("./")
    steps = posixpath.relpath(posixpath.join("/", path), base or "/").lower().split("/")
    if steps[0] == ".." or pattern.startswith("!"):
        return False
    anchored = "/" in pattern.rstrip("/")
    wanted = ([] if anchored else ["**"]) + [part for part in pattern.lower().split("/") if part]
    if pattern.endswith("/"):
        wanted.append("*")
    return _leads_to(wanted, steps)


def _leads_to(wanted: Sequence[str], steps: Sequence[str]) -> bool:
    """Whether `wanted` names the path or a folder above it."""
    reached = {0}
    for part in wanted:
        if part == "**":
            reached = set(range(min(reached), len(steps) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(steps) and fnmatch.fnmatchcase(steps[at], part)}
        if not reached:
            return False
    return True
