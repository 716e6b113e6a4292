"""The files that a command runs, and those that they source, import or read in turn. Nothing is run to find them."""

from __future__ import annotations

import contextlib
import functools
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dryrig.core.mentions import Mentions, mentions_in
from dryrig.sandbox.mounts import is_system, is_within

_CODE_ENDINGS = (
    *(".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"),
    *(".rb", ".pl", ".pm", ".php", ".lua", ".go", ".awk", ".jq", ".ps1"),
)
# What an import may leave out of a file's name.
_COMPLETIONS = (
    *_CODE_ENDINGS,
    *(".json", "/__init__.py", "/__main__.py", "/index.js", "/index.mjs", "/index.ts", "/package.json"),
)
# The file that says what a task runner's command does.
_TASK_FILES = {"make": "Makefile", "just": "justfile", **dict.fromkeys(("npm", "pnpm", "yarn"), "package.json")}
_INSTALLED = {"node_modules", "site-packages", ".git", ".dryrig", "__pycache__"}
_MOST_FILES, _MOST_BASES = 5000, 40
# A longer script is a bundle, which imports at its start if at all.
_LONGEST_SCRIPT = 2**17


class SourceFinder:
    """`project` bounds the search for data files. Code is followed wherever it is, unless it is installed software."""

    def __init__(self, project: Path) -> None:
        self._project = str(project)
        self._stems = functools.cache(_stems_in)
        self._mentions = functools.cache(_mentions_in_file)
        self._is_code = functools.cache(_is_code)

    def reached(self, commands: Iterable[str], folders: Sequence[Path], most_bytes: int = 2**22) -> dict[Path, bool]:
        """Each file, and whether it is reached by an absolute path. The commands may start in any of `folders`.

        The nearest scripts are searched first, up to `most_bytes` of them.
        """
        found: dict[str, bool] = {}
        said = mentions_in("\n".join(commands))
        bases = self._with_named_folders(said, [str(folder) for folder in folders])
        tasks = [file for runner, file in _TASK_FILES.items() if runner in said.paths]
        waiting = deque(self._files(said, bases))
        waiting += [(path, False) for name in tasks for path in self._found(name, bases)]
        while waiting and len(found) < _MOST_FILES:
            path, is_absolute = waiting.popleft()
            if path not in found and os.path.isfile(path):
                found[path] = is_absolute
                if most_bytes > 0 and self._is_code(path):
                    most_bytes -= min(os.path.getsize(path), _LONGEST_SCRIPT)
                    waiting += [(other, is_absolute or own) for other, own in self._used_by(path, bases)]
        return {Path(path): is_absolute for path, is_absolute in found.items()}

    def _used_by(self, script: str, inherited: list[str]) -> Iterator[tuple[str, bool]]:
        said, home = self._mentions(script), os.path.dirname(script)
        real = os.path.dirname(os.path.realpath(script)) if os.path.islink(script) else home
        bases = self._with_named_folders(said, [*self._with_parents(home), *self._with_parents(real), *inherited])
        yield from self._files(said, bases)
        # A guard names the folders that it protects, so only one of the script's own is taken to be read.
        for name in sorted(said.folders - said.written):
            for folder in filter(os.path.isdir, self._found(name, [home])):
                if not is_within(home, (folder,)):
                    yield from ((path, False) for path in _files_below(folder))
        if said.includes_computed:
            is_top = is_within(self._project, (home,))
            beside = (os.path.join(home, name) for name in _names_in(home)) if is_top else _files_below(home)
            yield from ((path, False) for path in beside if self._is_code(path))

    def _files(self, said: Mentions, bases: list[str]) -> Iterator[tuple[str, bool]]:
        for name in sorted(said.paths):
            is_sourced = name in said.sourced
            if os.path.isabs(name) and self._counts(path := os.path.normpath(name), name, said):
                yield path, True
            is_import = name.startswith(("./", "../")) or (name in said.folders and "." not in name)
            for path in self._found(name, bases, _completions(name) if is_import else ()):
                if is_sourced or self._counts(path, name, said):
                    yield path, False
        for name in sorted(said.modules):
            yield from ((path, False) for path in self._found(name, bases, _COMPLETIONS) if self._is_code(path))

    def _counts(self, path: str, name: str, said: Mentions) -> bool:
        """A hidden file that is only mentioned, such as .env, is more often guarded than read."""
        if not os.path.isfile(path) or is_system(path) or _is_installed(path):
            return False
        if self._is_code(path):
            return True
        is_hidden = os.path.basename(path).startswith(".env") or path.endswith((".pem", ".key"))
        return is_within(path, (self._project,)) and not is_hidden and name not in said.written

    def _found(self, name: str, bases: Iterable[str], endings: Sequence[str] = ()) -> Iterator[str]:
        relative = name.lstrip("/").removeprefix("./")
        first = relative.partition("/")[0]
        for base in bases if relative else ():
            if first == ".." or first.partition(".")[0] in self._stems(base):
                path = os.path.normpath(os.path.join(base, relative))
                # TypeScript imports a file by the name that it will have once compiled.
                spellings = [path, *(path + ending for ending in endings), *_typescript_of(path)]
                yield from (one for one in spellings if os.path.exists(one) and not _is_installed(one))

    def _with_named_folders(self, said: Mentions, bases: list[str]) -> list[str]:
        """A folder that is named may be one that the script changes to, or puts on a search path."""
        named = [path for name in sorted(said.paths) for path in self._found(name, bases) if os.path.isdir(path)]
        return list(dict.fromkeys([*bases, *named[:_MOST_BASES]]))

    def _with_parents(self, folder: str) -> Iterator[str]:
        yield folder
        parents = [str(parent) for parent in Path(folder).parents]
        within = [parent for parent in parents if is_within(parent, (self._project,))]
        yield from within if is_within(folder, (self._project,)) else parents[:1]


def _completions(name: str) -> Sequence[str]:
    return () if name.endswith("/") else _COMPLETIONS


def _typescript_of(path: str) -> list[str]:
    return [f"{path[:-2]}ts"] if path.endswith((".js", ".mjs", ".cjs")) else []


def _names_in(folder: str) -> list[str]:
    with contextlib.suppress(OSError):
        return sorted(os.listdir(folder))
    return []


def _stems_in(folder: str) -> frozenset[str]:
    return frozenset(name.partition(".")[0] for name in _names_in(folder))


def _files_below(top: str) -> Iterator[str]:
    seen = 0
    for folder, folders, names in os.walk(top):
        folders[:] = [] if "pyvenv.cfg" in names else sorted(set(folders) - _INSTALLED)
        if (seen := seen + len(names)) > _MOST_FILES:
            return
        yield from (os.path.join(folder, name) for name in sorted(names))


def _is_installed(path: str) -> bool:
    is_in_a_virtualenv = os.path.isfile(os.path.join(os.path.dirname(os.path.dirname(path)), "pyvenv.cfg"))
    return is_in_a_virtualenv or not _INSTALLED.isdisjoint(path.split("/"))


def _is_code(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    if path.endswith(_CODE_ENDINGS) or os.path.basename(path) in _TASK_FILES.values():
        return True
    return _start_of(path, 2) == b"#!"


def _mentions_in_file(path: str) -> Mentions:
    return mentions_in(os.fsdecode(_start_of(path, _LONGEST_SCRIPT).replace(b"\0", b"")))


def _start_of(path: str, size: int) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as content:
        return content.read(size)
    return b""
