"""Checks that the script of a hook or MCP server can start. Command lines that are not simple are not judged."""

import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.command_lines import SCRIPT_ENDING, script_position
from dryrig.agents.loader.common_format import PLUGIN_ROOT
from dryrig.agents.loader.folder import Folder, place_of
from dryrig.agents.plugin import Hook, McpServer
from dryrig.core.diagnostics import Rule
from dryrig.core.edits import Edit, MakeExecutable, Repair, replacing
from dryrig.core.errors import Place
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.core.shell_words import commands_as_written, unquoted, with_words_rewritten
from dryrig.core.text import shorten
from dryrig.core.typos import only_correction
from dryrig.rules import startup

_ROOT = lazy_pattern(r"\$(?:\{CLAUDE_PLUGIN_ROOT\}|CLAUDE_PLUGIN_ROOT\b)")
_BASE = lazy_pattern(r"\$(?:\{CLAUDE_(PLUGIN_ROOT|PROJECT_DIR)(?::?-[^}]*)?\}|CLAUDE_(PLUGIN_ROOT|PROJECT_DIR)\b)/*")
# After one of these, the command may expect its script to be missing, or somewhere else.
_UNPREDICTABLE = ("[", "[[", "test", "if", "cd", "pushd", "chmod", "case", "for", "while")
_PREFIX = lazy_pattern(r"exec|env|command|nohup|[A-Za-z_]\w*=.*", re.DOTALL)
_MAX_COMMAND = 20_000
_NO_ROOT = f"fails: only a plugin has {PLUGIN_ROOT}"


class _ScriptChecker(NamedTuple):
    """Checks the command of `subject`, which is a hook or a server."""

    folder: Folder
    subject: str
    place: Place | None
    plugin_root: Path | None
    command_line: str | None = None  # None if no shell reads the command.

    def report(self, rule: Rule, problem: str, fix: str = "", edits: Sequence[Edit] = (), file: str = "") -> None:
        """Record a problem. One of `file` as a whole is the same cause, whichever hook or server it affects."""
        self.folder.report(rule, f"{self.subject} {problem}", self.place, fix=fix, edits=edits, shared=file)

    def check(self, words: list[str]) -> None:
        for index in _script_positions(words):
            path = self._locate(words[index])
            if path is None or not self.folder.contains(path):
                continue
            runs, file = f"runs {shorten(self.folder.relative(path))}", place_of(path).file
            if not os.path.exists(path):
                self.report(
                    startup.MISSING_SCRIPT,
                    f"{runs}, which does not exist",
                    "",
                    self._respelling(words[index], path),
                    file,
                )
            elif index == 0 and os.path.isfile(path):
                if not os.stat(path).st_mode & 0o111:
                    problem = f"{runs}, which is not executable"
                    self.report(startup.NOT_EXECUTABLE, problem, "`chmod +x` it", [MakeExecutable(file)], file)
                if _has_crlf_shebang(path):
                    problem = f"{runs}, whose #! line ends in CRLF"
                    self.report(startup.CRLF_SCRIPT, problem, "save it with LF", [Repair(file, "line-endings")], file)

    def _respelling(self, word: str, path: Path) -> Sequence[Edit]:
        """Return the edit that names the script beside a missing one, if that is a typo for it."""
        beside = [
            name for name in map(os.path.basename, self.folder.entries(path.parent)) if name.endswith(path.suffix)
        ]
        meant, text = only_correction(path.name, beside), self.command_line or word
        return replacing(text, meant and re.sub(rf"(?<![\w.-]){re.escape(path.name)}", lambda _: meant, text))

    def check_quotes(self, written: list[str], words: list[str]) -> None:
        """Check how the plugin's root is quoted."""
        edits = _rewriting(self.command_line or "", _with_root_quoted)
        file = self.place.file if self.place else ""
        for index in _script_positions(words):
            if written[index].startswith("'") and _ROOT.match(written[index], 1):
                problem = f"has {PLUGIN_ROOT} in single quotes, where it is not expanded"
                self.report(startup.SINGLE_QUOTED_ROOT, problem, "use double quotes", edits, file)
            elif _ROOT.match(written[index]):
                problem = f"has {PLUGIN_ROOT} unquoted, so it fails under a path with a space"
                self.report(startup.UNQUOTED_ROOT, problem, "use double quotes", edits, file)

    def _locate(self, word: str) -> Path | None:
        """Return the file that a word names, if that can be told. A plugin's relative path is reported."""
        base = _BASE.match(word)
        rest = word[base.end() :] if base else word
        if not rest.isprintable() or re.search(r"[$`*?{\[<>]|^[~/]", rest):
            return None
        if base and "PLUGIN_ROOT" in base.groups():
            return self.plugin_root and self.plugin_root / rest
        if self.plugin_root != self.folder.root:
            return self.folder.root / rest
        if os.path.isfile(self.folder.root / rest):
            fixed = shorten(f"{PLUGIN_ROOT}/{rest.removeprefix('./')}")
            problem = f"looks for {shorten(word)} in the user's project, not in the plugin"
            edits = () if base else rooting(self.command_line, word, PLUGIN_ROOT)
            self.report(startup.RELATIVE_PATH, problem, f"write {fixed}", edits)
            return self.folder.root / rest
        return None


def rooting(command_line: str | None, path: str, root: str) -> Sequence[Edit]:
    """Return the edit that starts a relative path with `root`, in a command line or else as a string of its own."""
    rooted = f"{root}/{path.removeprefix('./')}"
    if command_line is None:
        return replacing(path, rooted)
    return _rewriting(command_line, lambda word: f'"{rooted}"' if unquoted(word) == path else word)


def _rewriting(command_line: str, rewrite: Callable[[str], str]) -> Sequence[Edit]:
    """Return the edit that rewrites each word. It names the whole command, since one line of JSON may have several."""
    rewritten = with_words_rewritten(command_line, rewrite)
    return replacing(command_line, rewritten if rewritten != command_line else None)


def _with_root_quoted(word: str) -> str:
    if re.fullmatch(rf"{_ROOT.pattern}[\w./@+-]*", word):
        return f'"{word}"'
    if quoted := re.fullmatch(rf"'({_ROOT.pattern}[\w./@+ -]*)'([^']*)", word):
        return f'"{quoted[1]}"{quoted[2]}'
    root = _ROOT.match(word)
    return f'"{root[0]}"{word[root.end() :]}' if root else word


def check_hook_command(folder: Folder, hook: Hook) -> None:
    """Report why a command hook's script cannot start."""
    if hook.kind != "command" or hook.entry.get("shell") == "powershell" or len(hook.command) > _MAX_COMMAND:
        return
    checker = _ScriptChecker(
        folder, f"the {hook.event} hook", hook.place, hook.plugin_root, hook.command if hook.args is None else None
    )
    if hook.plugin_root is None and PLUGIN_ROOT in hook.command_text:
        texts = [text for text in (hook.command, *(hook.args or ())) if PLUGIN_ROOT in text]
        # Elsewhere in the project, the script is not just one variable away.
        paths = [path for text in texts for path in re.findall(rf'{_ROOT.pattern}"?/([\w./-]+)', text)]
        is_here = paths and all(os.path.exists(folder.root / path) for path in paths)
        edits = [
            edit
            for text in texts
            if is_here
            for edit in replacing(text, text.replace(PLUGIN_ROOT, "${CLAUDE_PROJECT_DIR}"))
        ]
        checker.report(startup.NO_PLUGIN_ROOT, _NO_ROOT, "use CLAUDE_PROJECT_DIR", edits)
    elif not hook.command.strip():
        checker.report(startup.MISSING_SCRIPT, "has an empty command")
    elif hook.args is not None:
        checker.check([hook.command, *hook.args])
    else:
        for command in commands_as_written(hook.command):
            written = list(itertools.dropwhile(_PREFIX.fullmatch, command))
            if not written:
                continue
            words = [unquoted(word) for word in written]
            if words[0] in _UNPREDICTABLE:
                return
            if hook.plugin_root is not None:
                checker.check_quotes(written, words)
            checker.check(words)


def check_server_command(folder: Folder, server: McpServer) -> None:
    """Report why a local server's script cannot start. The plugin's root must not be filled in yet."""
    plugin_root = folder.root if server.scope == "plugin" else None
    checker = _ScriptChecker(folder, f"the MCP server {shorten(server.name, 80)!r}", server.place, plugin_root)
    words = [server.config["command"], *server.config.get("args", [])]
    if plugin_root is None and any(PLUGIN_ROOT in word for word in words):
        checker.report(startup.NO_PLUGIN_ROOT, _NO_ROOT)
    else:
        checker.check(words)


def _script_positions(words: list[str]) -> Iterator[int]:
    """Yield the index of the program, if it is given by path, and of the script that an interpreter is given."""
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
