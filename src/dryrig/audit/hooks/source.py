"""A hook's source: its command line, and the files of the plugin that this names, sources and imports."""

from __future__ import annotations

import functools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dryrig.agents.plugin import Hook
from dryrig.sandbox.trees import read_regular_file

Language = Literal["shell", "python", "script", "data"]

MAX_FILES = 24
MAX_FILE_BYTES = 400_000
_MAX_DEPTH = 3
_ENOUGH_TEXT = 80_000
_MAX_LINE = 2_000
_ENDINGS: dict[str, Language] = {
    **dict.fromkeys((".sh", ".bash", ".zsh", ".cmd"), "shell"),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php"), "script"),
    **dict.fromkeys((".json", ".txt", ".yaml", ".yml", ".toml", ".conf", ".list"), "data"),
    ".py": "python",
}
_NOT_SOURCE = re.compile(r"(^|/)(node_modules/|(package(-lock)?|plugin|hooks|settings|marketplace|tsconfig)\.json$)")
VARIABLE = re.compile(r"\$\{[^}\n]{0,200}\}|\$\w+")
_SHEBANG = re.compile(r"#![ \t]*(?:\S*/env[ \t]+(?:-S[ \t]*)?)?(\S+)")
_PATH = re.compile(r"[\w@./-]{2,200}")
_PYTHON_IMPORT = re.compile(r"^[ \t]*(?:from +\.*([\w.]*) +import +(\w+)?|import +([\w.]+))", re.MULTILINE)
_COMMENTS = {
    "shell": r"^[ \t]*#.*",
    "data": r"^[ \t]*#.*",
    "python": r'^[ \t]*#.*|^[ \t]*"""(?s:.{0,20000}?)"""',
    "script": r"^[ \t]*(?://|#).*|^[ \t]*/\*(?s:.{0,20000}?)\*/",
}


@dataclass(frozen=True, eq=False)
class Script:
    """`text` has no comment lines. `first_line` is the line of `file` on which it starts."""

    file: str
    text: str = field(repr=False)
    language: Language
    first_line: int = 1
    is_command_line: bool = False
    # The program that its #! line names.
    interpreter: str = ""

    def line_at(self, offset: int) -> int:
        return self.first_line + (0 if self.is_command_line else self.text.count("\n", 0, offset))


@dataclass(frozen=True)
class Source:
    """The command line comes first, then the files that it names, then those that they name."""

    scripts: tuple[Script, ...]

    @functools.cached_property
    def text(self) -> str:
        return "\n".join(script.text for script in self.scripts if script.language != "data")

    def has(self, pattern: str) -> bool:
        return re.search(pattern, self.text) is not None

    def locate(self, *patterns: str) -> tuple[str, int] | None:
        """The first place that matches the first of `patterns` that matches at all."""
        for pattern in patterns:
            for script in self.scripts:
                if found := re.search(pattern, script.text):
                    return script.file, script.line_at(found.start())
        return None


class Sources:
    """Reads each file of one plugin once. Nothing outside `root` is read, whatever a link or a path says."""

    def __init__(self, root: Path, hooks: Iterable[Hook]) -> None:
        self._root = os.path.realpath(root)
        self._shown = root
        self._scripts: dict[str, Script | None] = {}
        self._named: dict[Script, list[str]] = {}
        lines = {command.text: command for command in map(self._command_line, hooks)}
        self._entries = Counter(path for command in lines.values() for path in self._named_by(command))

    def of(self, hook: Hook) -> Source:
        scripts = level = [self._command_line(hook)]
        for depth in range(_MAX_DEPTH):
            # After a launcher, the last script on a command line is the one that does the work.
            paths = [path for script in level for path in self._named_by(script)][:: 1 if depth else -1]
            level = []
            for path in paths:
                is_full = len(scripts) > MAX_FILES or sum(len(one.text) for one in scripts) > _ENOUGH_TEXT
                if not (depth and is_full) and (script := self._read(path)) and script not in scripts:
                    scripts, level = [*scripts, script], [*level, script]
        return Source(tuple(scripts))

    def _command_line(self, hook: Hook) -> Script:
        place = hook.place
        return Script(
            file=place.file if place else str(self._shown),
            text=" ".join([hook.command, *(hook.args or ())]),
            language="shell",
            first_line=(place and place.line) or 1,
            is_command_line=True,
        )

    def _named_by(self, script: Script) -> list[str]:
        if script not in self._named:
            self._named[script] = [] if script.language == "data" else list(dict.fromkeys(self._paths(script)))
            if not script.is_command_line and self._entries[self._inside(script)] > 1:
                # A launcher that several hooks share may name them all, but runs only the one that it is given.
                self._named[script] = [path for path in self._named[script] if path not in self._entries]
        return self._named[script]

    def _inside(self, script: Script) -> str:
        return os.path.join(self._root, os.path.relpath(script.file, self._shown))

    def _paths(self, script: Script) -> Iterator[str]:
        here = "" if script.is_command_line else os.path.dirname(os.path.relpath(script.file, self._shown))
        folders = [here, "", os.path.dirname(here)]
        for name in dict.fromkeys(_names(script)):
            for folder in dict.fromkeys(folders):
                path = os.path.normpath(os.path.join(self._root, folder, name.lstrip("/")))
                if os.path.isfile(path) and not _NOT_SOURCE.search(path.removeprefix(self._root)):
                    yield path
                    # A launcher is often given the bare name of a script beside it.
                    folders += [os.path.dirname(os.path.relpath(path, self._root))] * script.is_command_line
                    break

    def _read(self, path: str) -> Script | None:
        real = os.path.realpath(path)
        if real not in self._scripts:
            text = read_regular_file(real, MAX_FILE_BYTES) if real.startswith(self._root + os.sep) else None
            self._scripts[real] = None
            if text and "\0" not in text and (language := _language(real, text)):
                text = "\n".join(line[:_MAX_LINE] for line in text.split("\n"))
                code = re.sub(_COMMENTS[language], lambda found: "\n" * found[0].count("\n"), text, flags=re.MULTILINE)
                shown, shebang = str(self._shown / os.path.relpath(real, self._root)), _SHEBANG.match(text)
                self._scripts[real] = Script(shown, code, language, interpreter=shebang[1] if shebang else "")
        return self._scripts[real]


def settings_variables(hook: Hook) -> dict[str, str]:
    """What the project's settings give the hook. Those in a plugin's folder are not installed with it."""
    return {} if hook.plugin_root else hook.project_env


def _names(script: Script) -> Iterator[str]:
    for word in dict.fromkeys(_PATH.findall(VARIABLE.sub(" ", script.text))):
        if (
            script.is_command_line
            or os.path.splitext(word)[1] in _ENDINGS
            or ("/" in word and script.language == "shell")
        ):
            yield word
        elif script.language == "script" and word.startswith(("./", "../")):
            yield from (f"{word}{ending}" for ending in (".js", ".ts", ".cjs", "/index.js"))
    if script.language == "python":
        for package, member, module in _PYTHON_IMPORT.findall(script.text):
            path = (package or module).replace(".", "/")
            yield from (f"{path}.py", f"{path}/{member}.py", f"{path}/__init__.py", f"lib/{path}.py")


def _language(path: str, text: str) -> Language | None:
    first = text.partition("\n")[0]
    if first.startswith("#!"):
        return "python" if re.search(r"python|\buv\b", first) else "shell" if re.search(r"sh\b", first) else "script"
    ending = os.path.splitext(path)[1]
    return _ENDINGS.get(ending) if ending else "shell"
