"""What the files that commands lead to say that they need. It covers the branches that one run does not reach."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.command_lines import SCRIPT_ENDING
from dryrig.agents.dependencies.downloads import Ecosystem
from dryrig.agents.dependencies.entries import read_manifest, read_package_json
from dryrig.agents.hooks.launchers import FETCHED_PROGRAMS
from dryrig.core.errors import InvalidInput
from dryrig.files.cache_folder import cache_root
from dryrig.sandbox import trees
from dryrig.sandbox.mounts import contains_home

MAX_FILES = 2000

_MAX_FILE_BYTES = 4 * 2**20
_SKIPPED = (".git", ".dryrig", "node_modules", ".venv", "venv", "__pycache__")
_JAVASCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_SCRIPT_METADATA = re.compile(r"(?ms)^# /// script\r?$.*?^# ///\r?$")
_COMMENT = re.compile(r"(?m)^[ \t]*(?:#(?!!)|//|\*).*")
# Words are separated by spaces in a shell, and by quotes and commas in a list of arguments.
_GAP = r"""[ \t"'`,\[]+\s*["'`]?"""
_PROGRAM = re.compile(rf"""(?<![\w.-])({"|".join(FETCHED_PROGRAMS)})(?=[ \t"'`]|$)""", re.MULTILINE)
_LAUNCH = re.compile(
    # Only where a command starts, since a message may name a launcher too.
    r"""(?m)(?:^|[;&|(){"'`=!/]|\b(?:then|do|else|if|exec|xargs|env|time|nohup)\b|[ \t](?:\w+=\S*|\d+s?|-\w+))[ \t]*"""
    rf"(?P<launcher>npx|bunx|uvx|bun{_GAP}x|npm{_GAP}exec|uv{_GAP}tool{_GAP}run)"
    rf"(?:{_GAP}(?:-y|--yes|-q|--quiet|--silent|--bun|--prefer-offline|--))*"
    rf"(?:{_GAP}(?:-p|--package|--from)=?)?(?:{_GAP}|(?<==))"
    r"(?!(?:not|is|was|failed|and|or)\s)(?P<package>(?:@[\w.-]+/)?[A-Za-z0-9][\w.-]*(?:\[[\w,-]+\])?(?:(?:@|[=>~]=)[\w.^~*-]+)?)(?![\w./:+$-])"
)
_NPM_RUNNER = re.compile(r"\b(?:npx|bunx|npm|pnpm|yarn|node_modules|tsx|ts-node)\b")
_PYTHON_IMPORT = re.compile(r"(?m)^[ \t]*(?:from|import)[ \t]+(\w+)")
_REGISTRY_SETTING = re.compile(
    r"(?m)^[# \t]*(?:(?:(?P<scope>@[^\s:]+):)?registry\s*=|\[\[(?:tool\.uv\.)?index\]\]|-*(?:extra-)?index-url\b|-i\s)"
    r"""(?s:.{0,200}?)https?://(?:[^\s/"']*@)?(?P<host>[^\s/"']+)"""
)


class OwnRegistry(NamedTuple):
    """A registry's host that `file` names. Its `scope` is "" unless it is for only one npm scope."""

    file: Path
    ecosystem: Ecosystem
    scope: str
    host: str


class Needs:
    """The needs of some command lines, whose files are under `root`."""

    def __init__(self, root: Path, commands: Sequence[str], *, is_project: bool) -> None:
        self.root, self._commands = root, commands
        # A project's own manifests are mostly its application's, which hooks seldom use.
        self._is_project = is_project
        self._paths = _list_files(root)
        self._texts = self._reached()
        self._code = _COMMENT.sub("", "\n".join([*commands, *self._texts.values()]))

    @property
    def tools(self) -> list[str]:
        """The packages of the programs that are named, and that dryrig can fetch."""
        return sorted({FETCHED_PROGRAMS[name] for name in _PROGRAM.findall(self._code)})

    @property
    def scripts(self) -> dict[Path, str]:
        """The PEP 723 header of each script that has one."""
        headers = {path: _SCRIPT_METADATA.search(text) for path, text in self._texts.items()}
        return {path: header[0] for path, header in headers.items() if header} if "uv" in self.tools else {}

    @property
    def launched(self) -> list[tuple[str, str]]:
        """Each package that is written after a launcher, with the launcher: `npx`, `bunx` or `uvx`."""
        launchers = {"np": "npx", "bu": "bunx", "uv": "uvx"}
        found = ((launchers[one["launcher"][:2]], one["package"].rstrip(".")) for one in _LAUNCH.finditer(self._code))
        return list(dict.fromkeys(found))

    @property
    def uses_npm_runner(self) -> bool:
        """Whether a package's own program may be started, which is often in devDependencies."""
        return bool(_NPM_RUNNER.search(self._code))

    def imports(self, names: Iterable[str]) -> bool:
        """Return whether the code names one of these npm packages as a module."""
        return any(re.search(rf"""["']{re.escape(name)}["'/]""", self._code) for name in names)

    @property
    def package_files(self) -> list[Path]:
        """The package.json files that have dependencies and no node_modules."""
        code = [path for path in self._texts if _JAVASCRIPT.search(path.name) or self._runs(path, "node|bun|tsx")]
        starts = [path.parent for path in code] + (self._named_folders() if self.uses_npm_runner else [])
        found = []
        for path in self._nearest("package.json", starts):
            manifest = read_package_json(path)
            names = [name for key in ("dependencies", "devDependencies") for name in _keys(manifest.get(key))]
            is_used = self.uses_npm_runner or self.imports(names)
            is_meant = not self._is_shared(path) and any(map(manifest.get, ("dependencies", "optionalDependencies")))
            if names and (is_used or is_meant) and not os.path.lexists(path.with_name("node_modules")):
                found.append(path)
        return found

    @property
    def requirement_files(self) -> list[Path]:
        """The requirements.txt files of the Python code that has no PEP 723 header, or that uv does not start."""
        scripts = self.scripts
        code = [path for path in self._texts if path not in scripts and self._is_python(path)]
        starts = [path.parent for path in code]
        starts += [self.root] if re.search(r"python[\d.]* +-[mc]", self._code) else []
        modules = set(_PYTHON_IMPORT.findall("\n".join(self._texts[path] for path in code)))
        modules |= set(re.findall(r"python[\d.]* +-m +(\w+)", self._code))
        own = {part for path in self._paths for part in (path.stem, path.parent.name)}
        imports_others = bool(modules - sys.stdlib_module_names - own)
        return [
            path
            for path in self._nearest("requirements.txt", starts)
            if (imports_others or not self._is_shared(path)) and read_manifest(path).strip()
        ]

    @property
    def uv_projects(self) -> list[Path]:
        """The folders with a pyproject.toml that `uv run` may be started in."""
        scripts = [path.name for path in self.scripts]
        lines = re.findall(r"""\buv\b[^\n;&|]*[ "'](?:run|sync)\b[^\n;&|]*""", self._code)
        if all(re.search("--script|--no-project", line) or any(name in line for name in scripts) for line in lines):
            return []
        starts = [path.parent for path in self._texts if self._is_python(path)] + self._named_folders()
        projects = self._nearest("pyproject.toml", starts)
        return [path.parent for path in projects if re.search(r"(?m)^\[project\]", read_manifest(path))]

    @property
    def own_registries(self) -> list[OwnRegistry]:
        """The registries that the code under test names for itself."""
        folders = {self.root, *(path.parent for path in self.package_files), *self.uv_projects}
        names = (".npmrc", "bunfig.toml", "uv.toml", "pyproject.toml")
        texts = {folder / name: read_manifest(folder / name) for folder in sorted(folders) for name in names}
        texts |= self.scripts | {path: read_manifest(path) for path in self.requirement_files}
        return [
            OwnRegistry(path, "npm" if path.name in names[:2] else "python", found["scope"] or "", found["host"])
            for path, text in texts.items()
            for found in _REGISTRY_SETTING.finditer(text)
        ]

    def fingerprint(self) -> str:
        """Return a hash of the commands and of the files that they lead to."""
        locks = [folder / name for folder in self.uv_projects for name in ("pyproject.toml", "uv.lock")]
        texts = [*self._commands, *self._texts.values(), *map(read_manifest, locks)]
        return hashlib.sha256(ascii(texts).encode()).hexdigest()

    def _reached(self) -> dict[Path, str]:
        """Return the code files whose names are in a command line, or in a file that was reached in that way."""
        by_word = defaultdict(list)
        for path in self._paths:
            if SCRIPT_ENDING.search(path.name) or _JAVASCRIPT.search(path.name) or not path.suffix:
                is_package = path.stem in ("index", "__init__", "__main__")
                for word in {path.name, path.parent.name if is_package else path.stem}:
                    by_word[word].append(path)
        texts: dict[Path, str] = {}
        pending: list[tuple[Path | None, str]] = [(None, command) for command in self._commands]
        for origin, text in pending:
            code = _COMMENT.sub("", text)
            for word in sorted({*re.findall(r"[\w.-]+", code), *re.findall(r"[\w-]+", code)}):
                for path in self._meant(by_word.get(word, []), word, origin, code):
                    if path not in texts and len(texts) < MAX_FILES and (content := _read_code(path)):
                        texts[path] = content
                        # A dispatcher's arguments may name the scripts beside it.
                        pending.append((path, content if origin else f"{content}\n{text}"))
        return texts

    def _meant(self, paths: list[Path], word: str, origin: Path | None, text: str) -> list[Path]:
        """Return those of the files with this word as their name that a text most likely means."""
        if named := [
            path for path in paths if re.search(rf"\b{re.escape(path.parent.name)}[/.]{re.escape(word)}", text)
        ]:
            return named
        if "." in word and (len(paths) == 1 or not origin):
            return paths
        # A module's name could be any word, so it counts only near the code that has it.
        if origin:
            folder = origin.parent.parent if f"../{word}" in text else origin.parent
            return [path for path in paths if path.is_relative_to(folder)]
        return [path for path in paths if " -m " in text and self.root in path.parents[:2]]

    def _named_folders(self) -> list[Path]:
        """Return the root, and the folders with a manifest whose names are in the code, as in `--prefix server`."""
        words = set(re.findall(r"[\w.-]+", self._code))
        manifests = (path for path in self._paths if path.name in ("package.json", "pyproject.toml"))
        return [self.root, *(path.parent for path in manifests if path.parent.name in words)]

    def _nearest(self, name: str, starts: Iterable[Path]) -> list[Path]:
        present = {path.parent for path in self._paths if path.name == name}
        if name == "package.json":
            # Some say only that a folder's files are modules.
            present = {folder for folder in present if "ependencies" in read_manifest(folder / name)}
        nearest = (next((folder for folder in (start, *start.parents) if folder in present), None) for start in starts)
        return sorted({folder / name for folder in nearest if folder})

    def _is_shared(self, manifest: Path) -> bool:
        return self._is_project and manifest.parent == self.root

    def _is_python(self, path: Path) -> bool:
        return path.suffix == ".py" or self._runs(path, "python")

    def _runs(self, path: Path, interpreters: str) -> bool:
        return bool(re.match(rf"#!.*\b(?:{interpreters})", self._texts[path]))


def _list_files(root: Path) -> list[Path]:
    cache = os.path.realpath(cache_root())
    paths: list[Path] = []
    if contains_home(root):
        return paths
    try:
        with contextlib.suppress(PermissionError):
            for _, entry in trees.walk(str(root), skip=lambda entry: entry.name in _SKIPPED or entry.path == cache):
                if entry.is_file(follow_symlinks=False):
                    paths.append(Path(entry.path))
    except trees.TooManyEntries:
        raise InvalidInput(f"{root} holds more than the limit of {trees.MAX_ENTRIES:,} files and folders") from None
    return sorted(paths)


def _read_code(path: Path) -> str:
    text = trees.read_regular_file(path, _MAX_FILE_BYTES) or ""
    return text if path.suffix or text.startswith("#!") else ""


def _keys(value: object) -> Iterator[str]:
    yield from value if isinstance(value, Mapping) else ()
