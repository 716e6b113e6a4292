"""A static search for the files that a command runs, and those that they source, import or read in turn."""

from __future__ import annotations

import contextlib
import functools
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dryrig.core.file_references import Mentions, mentions_in
from dryrig.sandbox.mounts import is_system, is_within

_CODE_ENDINGS = (
    *(".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"),
    *(".rb", ".pl", ".pm", ".php", ".lua", ".go", ".awk", ".jq", ".ps1"),
)
# The endings that an import may omit.
_IMPORT_ENDINGS = (
    *_CODE_ENDINGS,
    *(".json", "/__init__.py", "/__main__.py", "/index.js", "/index.mjs", "/index.ts", "/package.json"),
)
# The file that defines each task runner's commands.
_TASK_FILES = {"make": "Makefile", "just": "justfile", **dict.fromkeys(("npm", "pnpm", "yarn"), "package.json")}
_INSTALLED = {"node_modules", "site-packages", ".git", ".dryrig", "__pycache__"}
_MAX_FILES = 5000
_MAX_BASES = 40
# A longer script is a bundle, which imports at its start if at all.
_MAX_SCRIPT_BYTES = 2**17


class ReferenceFinder:
    """Finds data files inside `project`, and code anywhere except in installed software."""

    def __init__(self, project: Path) -> None:
        self._project = str(project)
        self._stems = functools.cache(lambda folder: {name.partition(".")[0] for name in _names_in(folder)})
        self._mentions = functools.cache(lambda path: mentions_in(_read_script(path)))
        self._is_code = functools.cache(_is_code)

    def files_used_by(
        self, commands: Iterable[str], folders: Sequence[Path], max_bytes: int = 2**22
    ) -> dict[Path, bool]:
        """Return each file that the commands use, and whether they reach it by an absolute path.

        The commands may start in any of `folders`. The nearest scripts are searched first, up to `max_bytes` of them.
        """
        found: dict[str, bool] = {}
        mentions = mentions_in("\n".join(commands))
        bases = self._with_named_folders(mentions, [str(folder) for folder in folders])
        tasks = [file for runner, file in _TASK_FILES.items() if runner in mentions.paths]
        queue = deque(self._mentioned_files(mentions, bases))
        queue += [(path, False) for name in tasks for path in self._resolve(name, bases)]
        while queue and len(found) < _MAX_FILES:
            path, is_absolute = queue.popleft()
            if path not in found and os.path.isfile(path):
                found[path] = is_absolute
                if max_bytes > 0 and self._is_code(path):
                    max_bytes -= min(os.path.getsize(path), _MAX_SCRIPT_BYTES)
                    queue += [(other, is_absolute or own) for other, own in self._used_by(path, bases)]
        return {Path(path): is_absolute for path, is_absolute in found.items()}

    def _used_by(self, script: str, inherited: list[str]) -> Iterator[tuple[str, bool]]:
        """Yield the files that a script uses directly, and whether it names each by an absolute path."""
        mentions = self._mentions(script)
        script_folder = os.path.dirname(script)
        real = os.path.dirname(os.path.realpath(script)) if os.path.islink(script) else script_folder
        starts = [*self._with_parents(script_folder), *self._with_parents(real), *inherited]
        bases = self._with_named_folders(mentions, starts)
        yield from self._mentioned_files(mentions, bases)
        # A guard also names the folders that it protects, so only those beside the script count as read.
        for name in sorted(mentions.folders - mentions.written):
            for folder in filter(os.path.isdir, self._resolve(name, [script_folder])):
                if not is_within(script_folder, (folder,)):
                    yield from ((path, False) for path in _files_below(folder))
        if mentions.includes_computed:
            beside = _files_below(script_folder)
            if is_within(self._project, (script_folder,)):
                beside = (os.path.join(script_folder, name) for name in _names_in(script_folder))
            yield from ((path, False) for path in beside if self._is_code(path))

    def _mentioned_files(self, mentions: Mentions, bases: list[str]) -> Iterator[tuple[str, bool]]:
        for name in sorted(mentions.paths):
            is_sourced = name in mentions.sourced
            if os.path.isabs(name) and self._is_probably_used(path := os.path.normpath(name), name, mentions):
                yield path, True
            is_import = name.startswith(("./", "../")) or (name in mentions.folders and "." not in name)
            for path in self._resolve(name, bases, _IMPORT_ENDINGS if is_import and not name.endswith("/") else ()):
                if is_sourced or self._is_probably_used(path, name, mentions):
                    yield path, False
        for name in sorted(mentions.modules):
            yield from ((path, False) for path in self._resolve(name, bases, _IMPORT_ENDINGS) if self._is_code(path))

    def _is_probably_used(self, path: str, name: str, mentions: Mentions) -> bool:
        """Return whether a mentioned file is probably used. A secret such as .env is more often guarded than read."""
        if not os.path.isfile(path) or is_system(path) or _is_installed(path):
            return False
        if self._is_code(path):
            return True
        is_secret = os.path.basename(path).startswith(".env") or path.endswith((".pem", ".key"))
        return is_within(path, (self._project,)) and not is_secret and name not in mentions.written

    def _resolve(self, name: str, bases: Iterable[str], endings: Sequence[str] = ()) -> Iterator[str]:
        """Yield the existing paths that `name` may refer to from any of `bases`, with or without one of `endings`."""
        relative = name.lstrip("/").removeprefix("./")
        if not relative:
            return
        first = relative.partition("/")[0]
        for base in bases:
            if first == ".." or first.partition(".")[0] in self._stems(base):
                path = os.path.normpath(os.path.join(base, relative))
                spellings = [path, *(path + ending for ending in endings)]
                if path.endswith((".js", ".mjs", ".cjs")):
                    # TypeScript imports a file by the name that it will have once compiled.
                    spellings.append(path.removesuffix("js") + "ts")
                yield from (file for file in spellings if os.path.exists(file) and not _is_installed(file))

    def _with_named_folders(self, mentions: Mentions, bases: list[str]) -> list[str]:
        """Add each mentioned folder to `bases`, since the script may change to it or put it on a search path."""
        named = [path for name in sorted(mentions.paths) for path in self._resolve(name, bases) if os.path.isdir(path)]
        return list(dict.fromkeys([*bases, *named[:_MAX_BASES]]))

    def _with_parents(self, folder: str) -> Iterator[str]:
        yield folder
        parents = [str(parent) for parent in Path(folder).parents]
        within = [parent for parent in parents if is_within(parent, (self._project,))]
        yield from within if is_within(folder, (self._project,)) else parents[:1]


def _names_in(folder: str) -> list[str]:
    with contextlib.suppress(OSError):
        return sorted(os.listdir(folder))
    return []


def _files_below(top: str) -> Iterator[str]:
    seen = 0
    for folder, folders, names in os.walk(top):
        folders[:] = [] if "pyvenv.cfg" in names else sorted(set(folders) - _INSTALLED)
        seen += len(names)
        if seen > _MAX_FILES:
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
    return _read_start(path, 2) == b"#!"


def _read_script(path: str) -> str:
    return os.fsdecode(_read_start(path, _MAX_SCRIPT_BYTES).replace(b"\0", b""))


def _read_start(path: str, size: int) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as content:
        return content.read(size)
    return b""
