"""A permission rule, such as `Bash(git push *)` or `Edit(src/**)`, as Claude Code evaluates it in a hook's `if`."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from collections.abc import Sequence

import msgspec

from dryrig.agents.clis.claude.hooks.bash_parser import Command, Opaque, simple_commands
from dryrig.agents.hooks.tools import ToolInput, ToolKind, ToolMap, ToolSpec

# Programs that run their arguments as a command.
_WRAPPERS = (
    *("builtin", "command", "doas", "env", "exec", "nice", "nohup"),
    *("setsid", "stdbuf", "sudo", "time", "timeout", "watch", "xargs"),
)
_OPTIONS_WITH_VALUE = {"sudo": "ugCDhpUrtT", "doas": "uC", "env": "uC", "timeout": "sk", "xargs": "ILnPdEas"}
_SHELL_TOOLS = ("Bash", "PowerShell")
_SEARCH_KINDS = (ToolKind.FIND_FILES, ToolKind.SEARCH_TEXT)


class PermissionRule(msgspec.Struct, frozen=True):
    """One rule. `pattern` is None if it covers every call of its tool, and `spec` if the dialect lacks the tool."""

    tool: str
    pattern: str | None
    spec: ToolSpec | None

    @classmethod
    def parse(cls, text: str, tools: ToolMap) -> PermissionRule:
        """Return the rule that `text` states. Text without a pattern in brackets is all the tool's name."""
        tool, opened, rest = text.partition("(")
        if not opened or not tool or not rest.endswith(")"):
            tool, rest = text, ""
        tool = tools.former_names.get(tool, tool)
        pattern = re.sub(r"\\([()])", r"\1", rest[:-1])
        return cls(tool, None if pattern in ("", "*") else pattern, tools.specs.get(tool))

    @property
    def can_match(self) -> bool:
        """Whether any call can match. The CLI compares a pattern with the input of only some tools."""
        if self.pattern is None or self.tool in _SHELL_TOOLS:
            return True
        return self.spec is not None and (self.spec.path_key is not None or self.spec.kind in _SEARCH_KINDS)

    def matches(self, tool_input: ToolInput, project: str, home: str) -> bool:
        """Return whether the rule covers a call of its tool."""
        if self.pattern is None:
            return True
        if self.tool in _SHELL_TOOLS:
            try:
                commands = simple_commands(str(tool_input.get("command", "")))
            except Opaque:
                return True  # The CLI starts the hook when it cannot rule the command out.
            return any(_command_matches(self.pattern, command) for command in commands)
        if self.spec is None or not self.can_match:
            return False
        target = str(tool_input.get(self.spec.target_key, ""))
        if self.spec.path_key:
            return path_matches(self.pattern, target, project, home)
        return _wildcard_matches(self.pattern, target)


def _wildcard_matches(pattern: str, text: str) -> bool:
    """Match a pattern in which `*` is any text and `\\*` is a star. A lone closing ` *` also matches nothing."""
    parts = [part.replace("\\*", "*") for part in re.split(r"(?<!\\)\*", pattern.strip())]
    if parts == [f"{text} ", ""]:
        return True
    return fnmatch.fnmatchcase(text, "*".join(re.sub(r"[*?[]", r"[\g<0>]", part) for part in parts))


def _command_matches(pattern: str, command: Command) -> bool:
    # A word that is only known at run time could match any rule but one that names just the program.
    if command.open_ended and not re.fullmatch(r"[^\s*]+[ :]?\*", pattern):
        return True
    if pattern.endswith(":*"):
        pattern = pattern[:-2].replace("*", "\\*") + " *"
    forms = [command.written]
    words = command.words
    while words:
        forms.append(words)
        words = _wrapped_command(words)
    return any(_wildcard_matches(pattern, " ".join(form)) for form in forms)


def _wrapped_command(words: list[str]) -> list[str]:
    """Return the command that a wrapper such as `sudo -u me` runs. It is empty if `words` is not a wrapper."""
    program, *rest = words
    if program not in _WRAPPERS:
        return []
    options_with_value = [f"-{letter}" for letter in _OPTIONS_WITH_VALUE.get(program, "")]
    while rest and re.match(r"-|\w+=|[\d.]+[smhd]?$", rest[0]):
        rest = rest[2:] if rest[0] in options_with_value else rest[1:]
    return rest


def path_matches(pattern: str, path: str, project: str, home: str) -> bool:
    """Match a path as .gitignore would but ignoring case, or else as a wildcard on the absolute path."""
    if not pattern.startswith("/") and _wildcard_matches(pattern, path):
        return True
    base = project or "/"
    if pattern.startswith("//"):
        base, pattern = "/", pattern[1:]
    elif pattern.startswith("~/"):
        base, pattern = home or "/", pattern[1:]
    pattern = pattern.removeprefix("./")
    segments = posixpath.relpath(posixpath.join("/", path), base).lower().split("/")
    if segments[0] == ".." or pattern.startswith("!"):
        return False
    globs = [part for part in pattern.lower().split("/") if part]
    if "/" not in pattern.rstrip("/"):
        globs.insert(0, "**")
    if pattern.endswith("/"):
        globs.append("*")
    return _matches_prefix(globs, segments)


def _matches_prefix(globs: Sequence[str], segments: Sequence[str]) -> bool:
    """Return whether `globs` match the path or a folder above it. It never backtracks, so no rule can hang it."""
    reached = {0}
    for glob in globs:
        if glob == "**":
            reached = set(range(min(reached), len(segments) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(segments) and fnmatch.fnmatchcase(segments[at], glob)}
        if not reached:
            return False
    return True
