"""`Code`: the scripts of one folder's hooks, and their instrumented copies."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.command_lines import SCRIPT_ENDING
from dryrig.config import find_config
from dryrig.core.batch import once_per_batch
from dryrig.explore.languages.python import Python
from dryrig.explore.languages.python.syntax import is_valid
from dryrig.explore.script import Script
from dryrig.explore.sources import MAX_FILES, Sources
from dryrig.sandbox.mounts import contains_home

# It starts the last line of a Python file's copy, which says what the file is a copy of.
PYTHON_MARK = "# dryrig: "
# A folder with one of these is a plugin or project.
_ROOT_MARKERS = (
    *(".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "hooks/hooks.json"),
    *(".claude/settings.json", ".codex/hooks.json", ".codex/config.toml"),
)
_NOT_HOOK_CODE = re.compile(
    r"\.(?!claude$|codex$).*|node_modules|venv|site-packages|__\w+__|tests?|test_.*|.*[._](?:test|spec)\.\w+"
)
_MAX_FOLDERS = 200


class Instrumented(NamedTuple):
    """A script's text, and either its statements and a copy that records them, or why it has none."""

    text: str
    statements: frozenset[int] = frozenset()
    copy: bytes = b""
    reason: str = ""


class Code:
    """The scripts below a real folder, by their real paths. Several threads may use it at once."""

    def __init__(self, root: str) -> None:
        self.root, self._sources = root, Sources(Path(root))
        self._instrumented: dict[str, Instrumented] = {}
        self._named: dict[tuple[tuple[str, ...], tuple[str, ...]], list[str]] = {}
        self._below: dict[str, list[str]] = {}
        self._lock = threading.Lock()

    def started_by(self, command: str) -> list[str]:
        """Return the scripts that a hook's command line itself names."""
        with self._lock:
            names = self._sources.command_line(command).references
            return self._scripts_among(map(os.path.normpath, names))

    def named(self, commands: Iterable[str] = (), paths: Iterable[str] = ()) -> list[str]:
        """Return the scripts that hooks' command lines and the scripts at `paths` lead to without a run, and those."""
        key = tuple(commands), tuple(os.path.relpath(path, self.root) for path in paths)
        with self._lock:
            if key not in self._named:
                starts = [*map(self._sources.command_line, key[0]), *filter(None, map(self._sources.script, key[1]))]
                self._named[key] = self._scripts_among([*key[1], *islice(self._sources.paths_from(starts), MAX_FILES)])
            return self._named[key]

    def nearby(self, path: str) -> list[str]:
        """Return the scripts in and below a script's folder, since a dispatcher may choose one at run time."""
        with self._lock:
            if (folder := os.path.dirname(path)) not in self._below:
                self._below[folder] = self._scripts_among(islice(self._files_below(folder), MAX_FILES))
            return self._below[folder]

    def instrumented(self, path: str) -> Instrumented:
        with self._lock:
            if path not in self._instrumented:
                relative = os.path.relpath(path, self.root)
                self._instrumented[path] = _instrument(
                    path, self._sources.text(relative), self._sources.script(relative)
                )
            return self._instrumented[path]

    def _files_below(self, top: str) -> Iterator[str]:
        for folder, folders, names in islice(os.walk(top), _MAX_FOLDERS):
            folders[:] = sorted(name for name in folders if not _NOT_HOOK_CODE.fullmatch(name))
            for name in sorted(names):
                if (SCRIPT_ENDING.search(name) or "." not in name) and not _NOT_HOOK_CODE.fullmatch(name):
                    yield os.path.relpath(os.path.join(folder, name), self.root)

    def _scripts_among(self, paths: Iterable[str]) -> list[str]:
        """Return the real path of each file that is code of the folder's own, in any language."""
        own = (path for path in paths if not re.search(r"(?:^|/)(?:node_modules|site-packages|\.?venv|\.git)/", path))
        texts = ((path, self._sources.text(path)) for path in own)
        code = (
            path
            for path, text in texts
            if text and (SCRIPT_ENDING.search(path) or text.startswith("#!") or self._sources.script(path))
        )
        return list(dict.fromkeys(os.path.realpath(os.path.join(self.root, path)) for path in code))


code_in = once_per_batch(Code)


@once_per_batch
def root_around(script: str) -> tuple[str, bool]:
    """Return the folder that a script belongs to, and whether that is a plugin or project."""
    project = os.path.realpath(find_config().root)
    for folder in map(str, Path(script).parents):
        if folder != project and contains_home(folder):
            break
        # `.claude/hooks/hooks.json` does not make a plugin of `.claude`.
        is_hidden = os.path.basename(folder) in (".claude", ".codex")
        if not is_hidden and any(os.path.isfile(f"{folder}/{name}") for name in _ROOT_MARKERS):
            return folder, True
        if folder == project:
            return folder, False
    return os.path.dirname(script), False


def code_lines(text: str) -> int:
    """Return the number of lines that are neither blank nor a comment."""
    return sum(not re.match(r"\s*(?:$|#|//)", line) for line in text.split("\n"))


def _instrument(path: str, text: str, script: Script | None) -> Instrumented:
    if script is None:
        return Instrumented(text, reason="it is not in shell, Python, JavaScript or TypeScript")
    # Steps then name the user's own file, wherever the run has its copy.
    script = script.language.parse(path, text)
    copy = script.language.rewrite(script)
    if script.language.name == Python.name:
        copy = f"{copy or text}\n{PYTHON_MARK}{path.encode(errors='replace').hex()}"
        copy = copy if script.statements or is_valid(text) else None
    if copy is None or "\ufffd" in text:
        return Instrumented(text, reason="it cannot be parsed")
    return Instrumented(text, script.statements, copy.encode())
