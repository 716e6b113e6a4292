"""Whether the script that a hook or an MCP server names can start. Commands that are not plain get no verdict."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dryrig.agents.command_lines import SCRIPT_ENDING, script_position
from dryrig.agents.loader.folder import Folder
from dryrig.agents.plugin import Hook, Severity
from dryrig.core.errors import Place
from dryrig.core.shell_words import commands_as_written, unquoted
from dryrig.core.text import shorten

_ROOT = re.compile(r"\$(?:\{CLAUDE_PLUGIN_ROOT\}|CLAUDE_PLUGIN_ROOT\b)")
_BASE = re.compile(r"\$(?:\{CLAUDE_(PLUGIN_ROOT|PROJECT_DIR)(?::?-[^}]*)?\}|CLAUDE_(PLUGIN_ROOT|PROJECT_DIR)\b)/*")
# After one of these, the command may well expect its script to be missing, or elsewhere.
_UNPREDICTABLE = ("[", "[[", "test", "if", "cd", "pushd", "chmod", "case", "for", "while")
_PREFIX = re.compile(r"exec|env|command|nohup|[A-Za-z_]\w*=.*", re.DOTALL)
_MAX_COMMAND = 20_000


@dataclass(frozen=True)
class _Launch:
    folder: Folder
    subject: str
    place: Place | Path
    plugin_root: Path | None
    in_plugin: bool

    def warn(self, code: str, severity: Severity, problem: str) -> None:
        self.folder.warn(code, severity, f"{self.subject} {problem}", self.place)

    def check(self, words: list[str]) -> None:
        for index in _script_positions(words):
            path = self._locate(words[index])
            if path is None or not self.folder.holds(path):
                continue
            shown = shorten(self.folder.relative(path))
            if not os.path.exists(path):
                self.warn("missing-script", "error", f"runs {shown}, which does not exist")
            elif index == 0 and os.path.isfile(path):
                if not os.stat(path).st_mode & 0o111:
                    self.warn("not-executable", "error", f"runs {shown}, which is not executable; `chmod +x` it")
                elif _has_crlf_shebang(path):
                    self.warn("crlf-script", "error", f"runs {shown}, whose #! line ends in CRLF; save it with LF")

    def _locate(self, word: str) -> Path | None:
        base = _BASE.match(word)
        rest = word[base.end() :] if base else word
        if not rest.isprintable() or re.search(r"[$`*?{\[<>]|^[~/]", rest):
            return None
        if base and "PLUGIN_ROOT" in base.groups():
            return self.plugin_root and self.plugin_root / rest
        if not self.in_plugin:
            return self.folder.root / rest
        if os.path.isfile(self.folder.root / rest):
            fixed = f"${{CLAUDE_PLUGIN_ROOT}}/{rest.removeprefix('./')}"
            problem = f"looks for {shorten(word)} in the user's project, not in the plugin; write {shorten(fixed)}"
            self.warn("relative-path", "error", problem)
        return None


def check_hook_command(folder: Folder, hook: Hook) -> None:
    if hook.kind != "command" or hook.entry.get("shell") == "powershell" or len(hook.command) > _MAX_COMMAND:
        return
    in_plugin = hook.plugin_root == folder.root
    launch = _Launch(folder, f"the {hook.event} hook", hook.place or folder.root, hook.plugin_root, in_plugin)
    if hook.plugin_root is None and "${CLAUDE_PLUGIN_ROOT}" in " ".join([hook.command, *(hook.args or ())]):
        launch.warn("no-plugin-root", "error", "fails: only a plugin has ${CLAUDE_PLUGIN_ROOT}; use CLAUDE_PROJECT_DIR")
    elif not hook.command.strip():
        launch.warn("missing-script", "error", "has an empty command")
    elif hook.args is not None:
        launch.check([hook.command, *hook.args])
    else:
        for command in commands_as_written(hook.command):
            written = list(itertools.dropwhile(_PREFIX.fullmatch, command))
            if not written:
                continue
            words = [unquoted(word) for word in written]
            if words[0] in _UNPREDICTABLE:
                return
            if hook.plugin_root is None or _check_quotes(launch, written, words):
                launch.check(words)


def check_server_command(folder: Folder, name: str, words: list[str], place: Place, *, in_plugin: bool) -> None:
    launch = _Launch(folder, f"the MCP server {shorten(name, 80)!r}", place, folder.root, in_plugin)
    if not in_plugin and any("${CLAUDE_PLUGIN_ROOT}" in word for word in words):
        launch.warn("no-plugin-root", "error", "fails: only a plugin has ${CLAUDE_PLUGIN_ROOT}")
    else:
        launch.check(words)


def _check_quotes(launch: _Launch, written: list[str], words: list[str]) -> bool:
    """The shell expands the root, so quoting matters. False if the command cannot find its script at all."""
    for index in _script_positions(words):
        if written[index].startswith("'") and _ROOT.match(written[index], 1):
            problem = "has ${CLAUDE_PLUGIN_ROOT} in single quotes, where it is not expanded; use double quotes"
            launch.warn("single-quoted-root", "error", problem)
            return False
        if _ROOT.match(written[index]):
            problem = "has ${CLAUDE_PLUGIN_ROOT} unquoted, so it fails under a path with a space; use double quotes"
            launch.warn("unquoted-root", "warning", problem)
    return True


def _script_positions(words: list[str]) -> Iterator[int]:
    """The program, if it is given by path, and the script that an interpreter is given."""
    if "/" in words[0]:
        yield 0
    index = script_position(words)
    if index and (SCRIPT_ENDING.search(words[index]) or (_BASE.match(words[index]) and words[0].endswith("sh"))):
        yield index


def _has_crlf_shebang(path: Path) -> bool:
    try:
        with open(path, "rb") as script:
            line = script.readline(256)
    except OSError:
        return False
    return line.startswith(b"#!") and line.endswith(b"\r\n")
