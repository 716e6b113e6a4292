"""A hook's source as text, for the rules that need no run. The explorer's `Sources` finds and parses the files."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from dryrig.agents.plugin import Hook
from dryrig.agents.profile import Profile
from dryrig.agents.registry import CLIS, profile_for
from dryrig.core.diagnostics import Diagnostic, Rule
from dryrig.core.errors import Place
from dryrig.core.text import shorten
from dryrig.explore.runner import Runner
from dryrig.explore.script import Script
from dryrig.files.documents import MAX_BYTES
from dryrig.sandbox.trees import read_regular_file

MAX_FILE_BYTES = 400_000
# Beyond the files that a command line names, the rules read only this much, the nearest first.
_MAX_TEXT = 20_000
_MAX_LINE = 2_000
# For code that no parser reads: a constant, such as an answer or an inline program, or a file in another language.
_BLOCKS = re.compile(r"""(?:\bexit|[eE]xit\(|exitCode =)\s*2\b|(?:^|["'])(?:deny|block|ask)(?:$|\\?["'])""")
_EVALUATES = (
    r"""\beval\b|sh["',\s]+-c\b|shell\s*[=:]\s*[Tt]rue|\bsystem\(|\bpopen\(|(?<![.\w])exec\(|\bexecSync\("""
    r"""|\|\s*(?:ba)?sh\b|\bxargs\b|(?m:(?:^|\$\(|;|&&)[ \t]*"?\$\{?\w+\}?"?\s*(?:$|[;)>]))"""
)
_FOREIGN = (".rb", ".pl", ".php", ".zsh")
_PROJECT_FILES = (".", "package.json", "readme", "pyproject", "changelog", "license")
_SHEBANG = re.compile(r"#![ \t]*(?:\S*/env[ \t]+(?:-S[ \t]*)?)?(\S+)")
_COMMENTS = {"shell": r"^[ \t]*#.*", "python": r'^[ \t]*#.*|^[ \t]*"""(?s:.{0,20000}?)"""'}
_C_COMMENTS = r"^[ \t]*(?://|#).*|^[ \t]*/\*(?s:.{0,20000}?)\*/"


class SourceFile:
    """One file of a hook, with its comment lines blanked, or its command line, which is `declared_on` a line."""

    def __init__(self, file: str, text: str, script: Script | None, declared_on: int = 0) -> None:
        self.file, self.script, self.declared_on = file, script, declared_on
        self.interpreter = shebang[1] if (shebang := _SHEBANG.match(text)) else ""
        self.is_shell = script.language.name == "shell" if script else self.interpreter.endswith("sh")
        self.text = text if declared_on else _without_comments(text, script.language.name if script else "")

    def place_at(self, offset: int) -> Place:
        return Place(self.file, self.declared_on or 1 + self.text.count("\n", 0, offset))

    def report(self, rule: Rule, message: str, offset: int, fix: str, **data: str) -> Diagnostic:
        """Create a warning about the code at an offset. Only a run can make it an error."""
        line = self.text[self.text.rfind("\n", 0, offset) + 1 :].partition("\n")[0]
        evidence = shorten(line or self.interpreter)
        finding = rule.report(message, self.place_at(offset), severity="warning", fix=fix, evidence=evidence)
        return finding.replace(data=data)


class HookSource:
    """The code of one hook: the command line, then the files that it names, then those that they name."""

    def __init__(self, runner: Runner) -> None:
        self._runner, hook = runner, runner.hook
        place, script = hook.place or Place(str(runner.root)), runner.sources.command_line(hook.command_text)
        self.command_line = SourceFile(place.file, hook.command_text, script, place.line or 1)
        self.files = [self.command_line, *(self._nearest(script) if hook.kind == "command" else ())]
        self.text = "\n".join(file.text for file in self.files)
        # The base name is all that a stack trace reliably gives.
        self.paths_by_name = {os.path.basename(file.file): file.file for file in reversed(self.files[1:])}

    @functools.cached_property
    def can_block(self) -> bool:
        scripts = [file.script for file in self.files if file.script]
        texts = [item.text for script in scripts for item in script.constants if not item.is_tested]
        texts += [file.text for file in self.files if not file.script]
        return any(2 in script.exits.values() for script in scripts) or any(map(_BLOCKS.search, texts))

    @property
    def can_evaluate(self) -> bool:
        """Whether the code has a way to run text as a command. Safety depends on it, so all of the code is read."""
        texts = (_without_comments(script.text, script.language.name) for script in self._runner.named_scripts)
        return any(re.search(_EVALUATES, text) for text in chain([self.text], texts))

    def has(self, pattern: str) -> bool:
        return re.search(pattern, self.text) is not None

    def locate(self, *patterns: str) -> Place | None:
        """Return the first match of the first pattern that matches."""
        for pattern in patterns:
            for file in self.files:
                if match := re.search(pattern, file.text):
                    return file.place_at(match.start())
        return None

    def _nearest(self, command_line: Script) -> Iterator[SourceFile]:
        runner, sources = self._runner, self._runner.sources
        # A launcher that several hooks share may name them all, but runs only the one that it is given.
        others = {name for hook in runner.plugin.hooks for name in sources.command_line(hook.command_text).references}
        size = 0
        # After a launcher, the last script on a command line is the one that does the work.
        named = command_line.references[::-1]
        # Single quotes around a variable keep a script from starting, but the rules still apply to it.
        named += sources.command_line(command_line.text.replace("'", '"')).references
        start = command_line._replace(references=named)
        for path in sources.paths_from([start], without=others.difference(named)):
            if size > _MAX_TEXT and path not in named:
                return
            script = sources.script(path)
            text = script.text if script else sources.text(path)
            if (script or text.startswith("#!") or path.endswith(_FOREIGN)) and 0 < len(text) < MAX_FILE_BYTES:
                yield (file := SourceFile(str(runner.root / path), text, script))
                size += len(file.text)


@functools.lru_cache(maxsize=256)
def _without_comments(text: str, language: str) -> str:
    text = "\n".join(line[:_MAX_LINE] for line in text.split("\n"))
    return re.sub(_COMMENTS.get(language, _C_COMMENTS), lambda match: "\n" * match[0].count("\n"), text, flags=re.M)


def read_line(root: Path, path: str | Path, number: int) -> str:
    """Return one line of a file inside `root`, or "" if there is none. A link may lead to what is private."""
    real = Path(os.path.realpath(path))
    text = read_regular_file(real, MAX_BYTES) if real.is_relative_to(os.path.realpath(root)) else None
    lines = (text or "").split("\n", number)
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
