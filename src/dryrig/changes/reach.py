"""Which files of a plugin its declarations may lead to, judged by the names in their text.

This is asked only about a changed file that no run has used. It errs towards "may be reached", which is undecided.
"""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.dependencies.entries import read_manifest, read_package_json
from dryrig.agents.plugin import Plugin
from dryrig.changes.trees import PACKAGE_FOLDERS
from dryrig.rules import notes
from dryrig.sandbox.trees import read_regular_file

_FOR_PEOPLE = re.compile(
    r"""(?ix) (?:^|/) (?:
        (?: docs? | tests? | __tests__ | specs? | e2e | evals? | fixtures | testdata | examples? | benchmarks?
          | \.github | \.gitlab | \.circleci | \.vscode | \.idea | \.devcontainer | \.changeset ) /
      | (?: readme | licen[cs]e | copying | changelog | changes | notice | contributing | code_of_conduct | authors )
        (?: [._-][\w.-]* )? (?<!\.py)(?<!\.sh)(?<!js)(?<!\.ts) $
      | (?: test[_-][^/]* | [^/]*[._-](?:test|spec)\.\w+ | conftest\.py | [^/]*\.bats | \.git\w+ | \.gitlab-ci\.yml
          | [^/]*\.(?:png|jpe?g|gif|svg|webp|ico|mp4|mov) ) $
    )"""
)
_CODE = re.compile(r"\.(?:pyc?|[cm]?[jt]sx?|sh|bash|zsh|rb|pl|php|lua|go|rs|c|cc|cpp|h|java|kt|swift|cs|jq|awk|ps1)$")
_PATH = re.compile(r"""(["'`]?)([\w@.+*-]+(?:/[\w@.+*-]*)*)""")
_IMPORT = re.compile(r"(?m)^.*(?:\b(?:import\w*|require\w*|from|source|use|mod|include)\b|\s-m\s).*$")
_COMMENT = re.compile(r"(?m)^[ \t]*(?:#(?!!)|//|/?\*+\s).*$")
_WORD = re.compile(r"[\w-]+")
_NPM_FILES = "package.json package-lock.json npm-shrinkwrap.json bun.lock"
# The files that say which packages code gets, or how it is built, by the programs that read them.
_BUILD_FILES = {
    "npm npx pnpm yarn bun bunx": f"{_NPM_FILES} pnpm-lock.yaml yarn.lock",
    "uv uvx pip pip3 pipx poetry": "pyproject.toml requirements.txt uv.lock poetry.lock setup.py",
    "deno": "deno.json deno.jsonc deno.lock",
    "cargo": "Cargo.toml Cargo.lock src",
    "go": "go.mod go.sum main.go",
}
_FOR_LANGUAGE = {
    f"{_NPM_FILES} tsconfig.json node_modules": r"\.[cm]?[jt]sx?$",
    "requirements.txt": r"\.py$",
}
_PACKAGE_KEYS = ("type", "main", "exports", "imports", "bin", "dependencies", "optionalDependencies", "overrides")
_OWN_VERSION = re.compile(r'(?m)^\s*"?(?:version|description)"?\s*[:=].*$')
_LOCK = re.compile(r"[.-]lock(?:\.\w+)?$")
_MAX_READ = 3000
_MAX_BYTES = 2**20


class _Text(NamedTuple):
    text: str
    file: str  # "" for a declaration.
    is_code: bool
    # A project's files are mostly what the agent works on. Naming one of those does not make it a part.
    in_project: bool
    by_model: bool = False  # Whether only the model leads here, and no hook or server.


def is_for_people(path: str) -> bool:
    """Return whether a path looks like documentation, a test, a CI file, a licence or an image."""
    return bool(_FOR_PEOPLE.search(path))


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


class Reach:
    """What may be reached among the files `names` of a plugin.

    Attributes:
        files: Each file that may be reached, with the file that names it, or "" if a declaration does.
        words: Every name in the declarations and in the files that they lead to, other than a project's prose.
    """

    def __init__(self, plugin: Plugin, names: Collection[str]) -> None:
        self._root, self._names = plugin.root, names
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_folder: dict[str, list[str]] = defaultdict(list)
        for path in names:
            *folders, name = path.split("/")
            self._by_name[name].append(path)
            if is_code(name):
                is_entry = folders and name.startswith(("__init__.", "__main__.", "index.", "mod."))
                self._by_stem[folders[-1] if is_entry else name.partition(".")[0]].append(path)
            for folder in folders:
                self._by_folder[folder].append(path)
        self.words: set[str] = set()
        self.files: dict[str, str] = {}
        self._followed: set[tuple[str, bool]] = set()
        self._pending = list(_declarations(plugin))
        in_project = plugin.kind == "project"
        for path in _loaded_code(plugin):
            for name in names if os.path.isdir(plugin.root / path) else [path]:
                if f"{name}/".startswith(f"{path}/"):
                    self._add(name, _Text("", "", True, in_project, by_model=path == "bin"))
        for text in self._pending:
            for path in self._named_by(text):
                self._add(path, text)
        self.files |= dict.fromkeys(_declaring_files(plugin), "")

    @property
    def texts(self) -> list[str]:
        """The declarations, and the content of the files that they lead to."""
        return [one.text for one in self._pending]

    def _add(self, path: str, source: _Text) -> None:
        if (path, source.by_model) in self._followed or (path, False) in self._followed:
            return
        self._followed.add((path, source.by_model))
        self.files.setdefault(path, source.file)
        real = Path(os.path.realpath(self._root / path))
        if not real.is_relative_to(self._root) or not set(PACKAGE_FOLDERS).isdisjoint(path.split("/")):
            return
        self.files.setdefault(str(real.relative_to(self._root)), source.file)
        if len(self._pending) < _MAX_READ and not _LOCK.search(path):
            text = read_regular_file(real, _MAX_BYTES) or ""
            # Other data names a file only as prose does, by its path.
            is_run = is_code(path) or text.startswith("#!") or path.endswith(("package.json", "pyproject.toml"))
            by_model = source.by_model or not is_run
            self._pending.append(_Text("" if "\0" in text else text, path, is_run, source.in_project, by_model))

    def _named_by(self, source: _Text) -> Iterator[str]:
        text = _COMMENT.sub("", source.text) if source.is_code else source.text
        own = posixpath.dirname(source.file)

        def is_part(path: str) -> bool:
            near = not source.in_project or path.startswith(".") or bool(own and path.startswith(f"{own}/"))
            return near and not is_for_people(path)

        found = set(_PATH.findall(text))
        for quote, token in found:
            steps = [step for step in token.rstrip(".").split("/") if step.strip(".") and "*" not in step]
            if not steps:
                continue
            same = self._by_name.get(steps[-1], ())
            # The steps before a path are often a variable, such as the plugin's root.
            tails = {"/".join(steps[start:]) for start in range(len(steps))}
            exact = [path for path in same if path in tails or path == posixpath.normpath(posixpath.join(own, token))]
            if source.is_code or not source.in_project:
                self.words.update(steps)
            if not source.is_code:
                # A hidden folder of that name is rather the user's, as is a file without a folder.
                is_own = "/" in token and (
                    source.in_project or not token.startswith(".") or token.startswith(("./", "../"))
                )
                yield from filter(is_part, exact if is_own else ())
                continue
            if not source.by_model:
                yield from (path for path in exact if "/" in token or not is_for_people(path))
            yield from filter(is_part, exact or same)
            if "/" in token or quote:
                yield from filter(is_part, self._by_folder.get(steps[-1], ()))
        if not source.is_code:
            return
        words = set(_WORD.findall(text))
        self.words |= words
        imported = set(_WORD.findall("\n".join(_IMPORT.findall(text))))
        if posixpath.basename(source.file) == "pyproject.toml":
            imported = words  # Its entry points are modules.
        for word in words & self._by_stem.keys():
            paths = (
                path
                for path in self._by_stem[word]
                if word in imported or (source.file and posixpath.dirname(path) == own)
            )
            yield from filter(is_part, paths)
        needs = [files for programs, files in _BUILD_FILES.items() if not words.isdisjoint(programs.split())]
        if "uv" in words or "poetry" in words:
            self.words.add(".venv")
        if needs or any(re.search(suffix, source.file) for suffix in _FOR_LANGUAGE.values()):
            self.words.add("node_modules")
        # A script that only mentions a package manager, as a guard does, does not start the plugin's own package.
        needs = [] if source.file else needs
        needs += [files for files, suffix in _FOR_LANGUAGE.items() if re.search(suffix, source.file)]
        for name in " ".join(needs).split():
            for path in filter(is_part, self._by_name.get(name) or self._by_folder.get(name) or ()):
                if source.file:
                    self.files.setdefault(path, source.file)
                else:
                    yield path


def only_metadata_differs(old: Path, new: Path) -> bool:
    """Return whether two versions of a package's manifest or lock file give its code the same packages."""
    if old.name == "package.json":
        before, after = read_package_json(old), read_package_json(new)
        scripts = [_run_scripts(package.get("scripts")) for package in (before, after)]
        return all(before.get(key) == after.get(key) for key in _PACKAGE_KEYS) and scripts[0] == scripts[1]
    if old.name in ("package-lock.json", "npm-shrinkwrap.json"):
        return _locked(old) == _locked(new)
    if old.name in ("pyproject.toml", "uv.lock", "Cargo.toml", "Cargo.lock"):
        texts = [_OWN_VERSION.sub("", read_manifest(path)) for path in (old, new)]
        return texts[0] == texts[1]
    return False


def _run_scripts(scripts: object) -> dict[str, object]:
    pairs = scripts.items() if isinstance(scripts, dict) else ()
    return {name: line for name, line in pairs if not re.search("test|lint|format|check|release|version", name)}


def _locked(path: Path) -> object:
    lock = read_package_json(path)
    packages = lock.get("packages") or lock.get("dependencies") or {}
    pairs = packages.items() if isinstance(packages, dict) else ()
    return {name: one for name, one in pairs if name and not (isinstance(one, dict) and one.get("dev"))}


def _declarations(plugin: Plugin) -> Iterator[_Text]:
    def text_of(value: object) -> str:
        return json.dumps(value, default=str, ensure_ascii=False).replace(str(plugin.root), "")

    for hook in (*plugin.hooks, *plugin.status_lines):
        yield _Text(hook.command_text, "", hook.kind == "command", hook.plugin_root is None)
    for server in plugin.mcp_servers:
        yield _Text(text_of(server.config), "", True, server.scope == "project")
    settings = {key: value for key, value in plugin.settings.items() if key not in ("permissions", "hooks", "sandbox")}
    yield _Text(text_of(settings), "", False, True)
    yield _Text(text_of(plugin.manifest), "", False, False)
    for part in (*(component for _, component in plugin.components()), *plugin.output_styles):
        yield _Text(part.body, os.path.relpath(part.path, plugin.root), False, part.scope == "project", by_model=True)


def _loaded_code(plugin: Plugin) -> Iterator[str]:
    """Yield the files and folders that the CLI uses without a command that names them."""
    unlisted = (found.file for found in plugin.diagnostics if found.code == notes.NOT_INSPECTED.code)
    yield from _relative(plugin, [*unlisted, *(mod.path for mod in plugin.mods)])
    if plugin.kind == "plugin" and os.path.isdir(plugin.root / "bin"):
        yield "bin"  # It is put on the PATH of the model's commands.


def _declaring_files(plugin: Plugin) -> Iterator[str]:
    places = [hook.place for hook in (*plugin.hooks, *plugin.status_lines)] + [one.place for one in plugin.mcp_servers]
    paths = [part.path for part in (*plugin.skills, *plugin.commands, *plugin.agents, *plugin.output_styles)]
    paths += [one.path for one in plugin.instructions]
    return _relative(plugin, [*(place.file for place in places if place), *paths])


def _relative(plugin: Plugin, paths: Iterable[str | Path]) -> Iterator[str]:
    return (os.path.relpath(path, plugin.root) for path in paths if path)
