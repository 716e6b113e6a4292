"""A hook's source: its command line, and the plugin's files that it names, sources or imports."""

from __future__ import annotations

import functools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal

from dryrig.agents.plugin import Hook
from dryrig.agents.profile import Profile
from dryrig.agents.registry import CLIS, profile_for
from dryrig.core.diagnostics import Diagnostic, Rule
from dryrig.core.errors import Place
from dryrig.core.text import shorten
from dryrig.files.documents import MAX_BYTES
from dryrig.sandbox.trees import read_regular_file

# `script` is JavaScript, TypeScript, Ruby, Perl or PHP.
Language = Literal["shell", "python", "script", "data"]

MAX_FILE_BYTES = 400_000
SHELL_VARIABLE = re.compile(r"\$\{[^}\n]{0,200}\}|\$\w+")
_MAX_FILES = 24
_MAX_DEPTH = 3
_MAX_TEXT = 80_000
_MAX_LINE = 2_000
# A hook with less source than this gets the experiments that cost further runs.
_SMALL_SOURCE = 20_000
_BLOCKS = r"""(?:\bexit|\breturn|[eE]xit\(|exitCode =)\s*2\b|["'](?:deny|block|ask)\\?["']"""
_WRITES = (
    r""">>|\b(?:touch|tee|logger|mkdir|subprocess|child_process)\b"""
    r"""|(?:write|append)File|write_text|["'][wa]["']\s*[,)]"""
)
_EVALUATES = (
    r"""\beval\b|sh["',\s]+-c\b|shell\s*[=:]\s*[Tt]rue|\bsystem\(|\bpopen\(|(?<![.\w])exec\(|\bexecSync\("""
    r"""|\|\s*(?:ba)?sh\b|\bxargs\b|(?m:(?:^|\$\(|;|&&)[ \t]*"?\$\{?\w+\}?"?\s*(?:$|[;)>]))"""
)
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


class SourceFile:
    """One file of a hook, with its comment lines blanked, or its command line, which is `declared_on` a line."""

    def __init__(self, file: str, text: str, language: Language, declared_on: int = 0, interpreter: str = "") -> None:
        self.file, self.text, self.language = file, text, language
        self.declared_on, self.is_command_line = declared_on, bool(declared_on)
        self.interpreter = interpreter  # The program that the #! line names.

    def place_at(self, offset: int) -> Place:
        return Place(self.file, self.declared_on or 1 + self.text.count("\n", 0, offset))

    def report(self, rule: Rule, message: str, offset: int, fix: str, **data: str) -> Diagnostic:
        """Create a warning about the code at an offset. Only a run can make it an error."""
        line = self.text[self.text.rfind("\n", 0, offset) + 1 :].partition("\n")[0]
        evidence = shorten(line or self.interpreter)
        return rule.report(message, self.place_at(offset), severity="warning", fix=fix, evidence=evidence, **data)


class HookSource:
    """All the code of one hook: the command line, then the files that it names, then those that they name."""

    def __init__(self, files: Sequence[SourceFile]) -> None:
        self.files, self.command_line = files, files[0]
        self.code = [file for file in files if file.language != "data"]
        self.text = "\n".join(file.text for file in self.code)
        self.is_small = len(self.text) < _SMALL_SOURCE
        # The base name is all that a stack trace reliably gives.
        self.paths_by_name = {os.path.basename(file.file): file.file for file in reversed(files[1:])}

    @functools.cached_property
    def can_block(self) -> bool:
        return self.has(_BLOCKS)

    @functools.cached_property
    def can_write(self) -> bool:
        """Whether the code may change a file or start other work."""
        return self.has(_WRITES)

    @property
    def can_evaluate(self) -> bool:
        """Whether the code has a way to run text as a command."""
        return self.has(_EVALUATES)

    def has(self, pattern: str) -> bool:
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
        commands = {line.text: line for line in (self._command_line(hook) for hook in hooks if hook.kind == "command")}
        self._entry_points = Counter(path for command in commands.values() for path in self._referenced_by(command))

    def read(self, hook: Hook) -> HookSource:
        files = [self._command_line(hook)]
        if hook.kind != "command":
            return HookSource(files)
        # After a launcher, the last script on a command line is the one that does the work.
        paths = self._referenced_by(files[0])[::-1]
        for depth in range(_MAX_DEPTH):
            known = len(files)
            for path in paths:
                if depth and (len(files) > _MAX_FILES or sum(len(file.text) for file in files) > _MAX_TEXT):
                    return HookSource(files)
                if (file := self._read_file(path)) and file not in files:
                    files.append(file)
            if depth < _MAX_DEPTH - 1:
                paths = [path for file in files[known:] for path in self._referenced_by(file)]
        return HookSource(files)

    def _command_line(self, hook: Hook) -> SourceFile:
        place = hook.place or Place(str(self._root))
        return SourceFile(place.file, hook.command_text, "shell", place.line or 1)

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


def read_inside(root: str | Path, path: str | Path, limit: int = MAX_FILE_BYTES) -> str:
    """Return a regular file's text, or "" if it is too large or a link leads out of `root` to what may be private."""
    real = os.path.realpath(path)
    is_inside = Path(real).is_relative_to(os.path.realpath(root))
    return (read_regular_file(real, limit) or "") if is_inside else ""


def read_line(root: Path, path: str | Path, number: int) -> str:
    """Return one line of a file inside `root`, or "" if there is none."""
    lines = read_inside(root, path, MAX_BYTES).split("\n", number)
    return lines[number - 1].rstrip("\r") if number <= len(lines) else ""


def settings_variables(hook: Hook) -> dict[str, str]:
    """Return the variables that the project's settings give a hook. A plugin's own settings are not installed."""
    return {} if hook.plugin_root else hook.project_env


def related_profiles(cli: str) -> list[Profile]:
    """Return the profiles of a CLI and of the built-in ones, since a hook is often written for several."""
    return list(map(profile_for, {cli, *CLIS}))


def is_project_file(path: str, cli: str) -> bool:
    """Return whether any project may have this file, so that a hook can fairly look for it there."""
    layouts = (profile.load_layout() for profile in related_profiles(cli) if profile.layout)
    names = chain(_PROJECT_FILES, (name for layout in layouts for name in layout.instruction_files))
    return any(path.lower().startswith(name.lower()) for name in names)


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
