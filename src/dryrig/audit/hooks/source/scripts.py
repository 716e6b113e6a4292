"""A hook's source: its command line, and the plugin's files that it names, sources or imports."""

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
from dryrig.agents.registry import CLIS
from dryrig.core.diagnostics import Diagnostic, Rule
from dryrig.core.errors import Place
from dryrig.core.text import shorten
from dryrig.sandbox.trees import read_regular_file

# `script` is JavaScript, TypeScript, Ruby, Perl or PHP.
Language = Literal["shell", "python", "script", "data"]

MAX_FILE_BYTES = 400_000
SHELL_VARIABLE = re.compile(r"\$\{[^}\n]{0,200}\}|\$\w+")
_MAX_FILES = 24
_MAX_DEPTH = 3
_MAX_TEXT = 80_000
_MAX_LINE = 2_000
_EXTENSIONS: dict[str, Language] = {
    **dict.fromkeys((".sh", ".bash", ".zsh", ".cmd"), "shell"),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php"), "script"),
    **dict.fromkeys((".json", ".txt", ".yaml", ".yml", ".toml", ".conf", ".list"), "data"),
    ".py": "python",
}
_NOT_SOURCE = re.compile(r"(^|/)(node_modules/|(package(-lock)?|plugin|hooks|settings|marketplace|tsconfig)\.json$)")
_PROJECT_FILES = (".", "package.json", "readme", "pyproject", "changelog", "license")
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
class SourceFile:
    """One file of a hook, or its command line.

    Attributes:
        text: The code, with comment lines blanked.
        declared_on: For a command line, its line in `file`.
        interpreter: The program that the `#!` line names.
    """

    file: str
    text: str = field(repr=False)
    language: Language
    declared_on: int | None = None
    interpreter: str = ""

    @property
    def is_command_line(self) -> bool:
        return self.declared_on is not None

    def place_at(self, offset: int) -> Place:
        """Return the file and line of an offset in `text`."""
        return Place(self.file, self.declared_on or 1 + self.text.count("\n", 0, offset))

    def report(self, rule: Rule, message: str, offset: int, fix: str, **data: str) -> Diagnostic:
        """Create a warning about the code at an offset. Only a run can make it an error."""
        line = self.text[self.text.rfind("\n", 0, offset) + 1 :].partition("\n")[0]
        evidence = shorten(line or self.interpreter)
        return rule.report(message, self.place_at(offset), severity="warning", fix=fix, evidence=evidence, **data)


@dataclass(frozen=True)
class HookSource:
    """All the code of one hook: the command line, then the files that it names, then those that they name."""

    files: tuple[SourceFile, ...]

    @property
    def command_line(self) -> SourceFile:
        return self.files[0]

    @functools.cached_property
    def code(self) -> list[SourceFile]:
        """The files that are not data."""
        return [file for file in self.files if file.language != "data"]

    @functools.cached_property
    def text(self) -> str:
        return "\n".join(file.text for file in self.code)

    @functools.cached_property
    def paths_by_name(self) -> dict[str, str]:
        """The path of each file, by its base name, which is all that a stack trace reliably gives."""
        return {os.path.basename(file.file): file.file for file in reversed(self.files[1:])}

    def has(self, pattern: str) -> bool:
        """Return whether a regular expression matches anywhere in the code."""
        return re.search(pattern, self.text) is not None

    def locate(self, *patterns: str) -> Place | None:
        """Return the first match of the first pattern that matches."""
        for pattern in patterns:
            for file in self.files:
                if match := re.search(pattern, file.text):
                    return file.place_at(match.start())
        return None


class SourceReader:
    """Reads the source of a plugin's hooks, each file once. It never reads outside `root`, even through a link."""

    def __init__(self, root: Path, hooks: Iterable[Hook]) -> None:
        self._root = root
        self._real_root = os.path.realpath(root)
        self._files: dict[str, SourceFile | None] = {}
        self._references: dict[SourceFile, list[str]] = {}
        commands = {command.text: command for command in map(self._command_line, hooks)}
        self._entry_points = Counter(path for command in commands.values() for path in self._referenced_by(command))

    def read(self, hook: Hook) -> HookSource:
        """Return the source of one hook."""
        files = [self._command_line(hook)]
        # After a launcher, the last script on a command line is the one that does the work.
        paths = self._referenced_by(files[0])[::-1]
        for depth in range(_MAX_DEPTH):
            known = len(files)
            for path in paths:
                if depth and (len(files) > _MAX_FILES or sum(len(file.text) for file in files) > _MAX_TEXT):
                    return HookSource(tuple(files))
                if (file := self._read_file(path)) and file not in files:
                    files.append(file)
            if depth < _MAX_DEPTH - 1:
                paths = [path for file in files[known:] for path in self._referenced_by(file)]
        return HookSource(tuple(files))

    def _command_line(self, hook: Hook) -> SourceFile:
        place = hook.place or Place(str(self._root))
        return SourceFile(place.file, " ".join([hook.command, *(hook.args or ())]), "shell", place.line or 1)

    def _referenced_by(self, file: SourceFile) -> list[str]:
        if file not in self._references:
            paths = [] if file.language == "data" else list(dict.fromkeys(self._resolve_references(file)))
            own_path = os.path.join(self._real_root, os.path.relpath(file.file, self._root))
            if not file.is_command_line and self._entry_points[own_path] > 1:
                # A launcher that several hooks share may name them all, but runs only the one that it is given.
                paths = [path for path in paths if path not in self._entry_points]
            self._references[file] = paths
        return self._references[file]

    def _resolve_references(self, file: SourceFile) -> Iterator[str]:
        here = "" if file.is_command_line else os.path.dirname(os.path.relpath(file.file, self._root))
        folders = [here, "", os.path.dirname(here)]
        for name in dict.fromkeys(_file_names_in(file)):
            for folder in dict.fromkeys(folders):
                path = os.path.normpath(os.path.join(self._real_root, folder, name.lstrip("/")))
                if os.path.isfile(path) and not _NOT_SOURCE.search(path.removeprefix(self._real_root)):
                    yield path
                    if file.is_command_line:
                        # A launcher is often given the bare name of a script beside it.
                        folders.append(os.path.dirname(os.path.relpath(path, self._real_root)))
                    break

    def _read_file(self, path: str) -> SourceFile | None:
        real = os.path.realpath(path)
        if real not in self._files:
            self._files[real] = None
            text = read_inside(self._real_root, real)
            if text and "\0" not in text and (language := _language(real, text)):
                text = "\n".join(line[:_MAX_LINE] for line in text.split("\n"))
                code = re.sub(_COMMENTS[language], lambda match: "\n" * match[0].count("\n"), text, flags=re.MULTILINE)
                shebang = _SHEBANG.match(text)
                shown = str(self._root / os.path.relpath(real, self._real_root))
                self._files[real] = SourceFile(shown, code, language, interpreter=shebang[1] if shebang else "")
        return self._files[real]


def read_inside(root: str | Path, path: str | Path) -> str | None:
    """Return the text of a regular file, or None if it is too large or a link leads it out of `root`."""
    real = os.path.realpath(path)
    return read_regular_file(real, MAX_FILE_BYTES) if real.startswith(os.path.realpath(root) + os.sep) else None


def settings_variables(hook: Hook) -> dict[str, str]:
    """Return the variables that the project's settings give a hook. A plugin's own settings are not installed."""
    return {} if hook.plugin_root else hook.project_env


def is_project_file(path: str) -> bool:
    """Return whether any project may have this file, so that a hook can fairly look for it there."""
    instruction_files = (f"{name}.md" for name in ("agents", *CLIS))
    return path.lower().startswith((*_PROJECT_FILES, *instruction_files))


def _file_names_in(file: SourceFile) -> Iterator[str]:
    for word in dict.fromkeys(_PATH.findall(SHELL_VARIABLE.sub(" ", file.text))):
        is_path = os.path.splitext(word)[1] in _EXTENSIONS or ("/" in word and file.language == "shell")
        if is_path or file.is_command_line:
            yield word
        elif file.language == "script" and word.startswith(("./", "../")):
            yield from (word + suffix for suffix in (".js", ".ts", ".cjs", "/index.js"))
    if file.language == "python":
        for package, member, module in _PYTHON_IMPORT.findall(file.text):
            path = (package or module).replace(".", "/")
            yield from (f"{path}.py", f"{path}/{member}.py", f"{path}/__init__.py", f"lib/{path}.py")


def _language(path: str, text: str) -> Language | None:
    first_line = text.partition("\n")[0]
    if not first_line.startswith("#!"):
        return _EXTENSIONS.get(os.path.splitext(path)[1] or ".sh")
    if re.search(r"python|\buv\b", first_line):
        return "python"
    return "shell" if re.search(r"sh\b", first_line) else "script"
