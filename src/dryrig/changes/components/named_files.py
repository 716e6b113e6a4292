"""The files of a plugin that a text names, or that a script loads."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator

from dryrig.agents.command_lines import SCRIPT_ENDING
from dryrig.agents.declarations import Project
from dryrig.agents.effects import Effects
from dryrig.agents.loader.common_format import VARIABLE_PREFIX
from dryrig.audit.components.loaded_code import JS_ENDINGS, code_loaded_by, python_module, text_of
from dryrig.changes.components.sides import file_of

_PATH = re.compile(r"(?<![\w.-])(?=[\w-]*+[./][\w./])[\w.-]++(?:/[\w.@-]*+)*+|(?<=/)[\w-]++/?")
# The end of the text before a path: any words that run it, and any variable, link or mention that points to it.
_BEFORE = re.compile(
    r"""(?P<run>(?:\b(?:python3?|node|(?:ba)?sh|uv run|bun|tsx|source)(?: -[\w-]++)*+ |!`|^\s*+(?=["']?\$))["']?)?"""
    r"""(?P<lead>\$\{?\w++\}?["']?/|\{\w++\}/|\]\(|(?<!\S)@)?\Z"""
)
_MAX_BEFORE = 80
_RELATIVE_IMPORT = re.compile(r"""["'](\.\.?/[\w./@-]++)["']""")
_VARIABLE = re.compile(r"\$\{[^}]*\}|\$\w+")
# What a plugin or a skill has for people. It counts only if a text evidently sends the model there.
FOR_PEOPLE = re.compile(
    r"(?i)(?:^|/)(?:(?:readme|licen[cs]e|changelog|release-notes|notice|contributing)(?:[._-][\w.-]*)?|\.[^/]*)$"
    r"|(?:^|/)(?:(?:tests?|evals?|__tests__|__pycache__|node_modules)/|test_[^/]*\.py$|[^/]*[._]test\.\w+$)"
)
_PROSE = (".md", ".mdx", ".markdown", ".txt")


def is_script(project: Project, name: str) -> bool:
    return bool(SCRIPT_ENDING.search(name)) or text_of(project.root / name).startswith("#!")


class NamedFiles:
    """Follows the references of one version. A name is relative to its root, and a folder's ends in a slash."""

    def __init__(self, project: Project, effects: Effects) -> None:
        self.project, self._root = project, f"{os.path.realpath(project.root)}/"
        folder = effects.program_folder if project.plugin.kind == "plugin" else ""
        programs = project.entries(project.root / folder) if folder else []
        self._programs = {path.name: file_of(project, path) for path in programs}
        self._direct = functools.cache(self._named_by_file)
        self._kind = functools.cache(self._kind_of)

    def reached(self, names: Iterable[str], stop: Collection[str] = (), bundle: str = "") -> set[str]:
        """Return these names, and all that they lead to other than through `stop`, or through a script in `bundle`."""
        found: set[str] = set()
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in found and name not in stop:
                found.add(name)
                if name.endswith(_PROSE) or not (bundle and name.startswith(bundle)):
                    pending += self._direct(name)
        return found

    def without_hooks(self, names: Iterable[str], bundle: str) -> Iterator[str]:
        """Yield the names that are not a hook's code. In a skill's `bundle`, only what a hook evidently loads is."""
        for name in names:
            is_bundled = bundle and name.startswith(bundle)
            if not (
                name in self.of_hooks if is_bundled else self._is_beside_hook(name) and is_script(self.project, name)
            ):
                yield name

    @functools.cached_property
    def of_hooks(self) -> set[str]:
        """What the hooks and status lines run."""
        hooks = (*self.project.plugin.hooks, *self.project.plugin.status_lines)
        commands = [hook.command_text for hook in hooks if hook.kind == "command"]
        return self.reached(name for command in commands for name in self.started_by(command))

    def started_by(self, command: str, cwd: str = "") -> list[str]:
        """Return what the words of a command name, as paths or as Python modules."""
        root = self.project.root
        command, cwd = (_VARIABLE.sub(".", text.replace(str(root), ".")).replace("\0", "") for text in (command, cwd))
        words = re.findall(r"[^\s;=&|]+", re.sub("[\"']", "", command))
        paths = [base / word for word in words for base in (root / cwd, root)]
        folders = [path / inner for path in (root / cwd, root, *filter(os.path.isdir, paths)) for inner in ("", "src")]
        for module in (word for flag, word in itertools.pairwise(words) if flag == "-m"):
            paths += [load.path for end in (".__main__", "") for load in python_module(folders, root, module + end)]
        return list(filter(None, (self._kind(self.project.relative(path)) for path in paths)))

    def named_in(self, text: str, folder: str, *, is_bundled: bool = False) -> Iterator[str]:
        """Yield what a text in `folder` tells the model to read or run. The folder is a skill's if `is_bundled`."""
        # An installed plugin is not the folder that the model works in, so such paths lead to the user's files.
        users = (".", "docs/") if self.project.plugin.kind == "plugin" and not folder.startswith(".") else ()
        for program, name in self._programs.items():
            if name not in self.of_hooks and re.search(rf"(?<![\w.-]){re.escape(program)}(?![\w-])", text):
                yield name
        for found in _PATH.finditer(text):
            written = found[0].rstrip(".")
            beside, at_root = self._kind(f"{folder}/{written}".lstrip("/")), self._kind(written)
            if not (name := beside or at_root):
                continue
            before = _BEFORE.search(text[max(found.start() - _MAX_BEFORE, 0) : found.start()].rpartition("\n")[2])
            run, lead = before.groups("") if before else ("", "")
            if not (run or lead or "/" in written or (is_bundled and beside)):
                continue
            name = at_root if at_root and "_ROOT" in lead else name
            is_pointed_to = lead not in ("", "](") or (is_bundled and name.startswith(f"{folder}/"))
            if name.endswith("/"):
                is_above = f"{folder}/".startswith(name)
                is_meant = not is_above and (VARIABLE_PREFIX in lead or (is_bundled and name == beside))
            elif is_script(self.project, name):
                is_meant = bool(run) or (
                    (is_pointed_to or (is_bundled and name == beside)) and not self._is_beside_hook(name)
                )
            else:
                is_reference = bool(lead) or name == beside or (name.endswith(_PROSE) and not name.startswith(users))
                is_meant = is_pointed_to or (is_reference and not FOR_PEOPLE.search(name))
            if name and is_meant:
                yield name

    def _is_beside_hook(self, name: str) -> bool:
        """Return whether a hook runs a script, or may load it in a way that reading does not show."""
        return name in self.of_hooks or name.startswith(self._hook_folders)

    @functools.cached_property
    def _hook_folders(self) -> tuple[str, ...]:
        return tuple({f"{os.path.dirname(name)}/" for name in self.of_hooks})

    def _kind_of(self, name: str) -> str:
        """Return the name of the file or folder at a path, or "" if the plugin has none there."""
        path = os.path.normpath(self._root + name)
        if not (os.path.exists(path) and (real := os.path.realpath(path)).startswith(self._root)):
            return ""
        return real.removeprefix(self._root) + ("/" if os.path.isdir(real) else "")

    def _named_by_file(self, name: str) -> list[str]:
        project, path, folder = self.project, self.project.root / name, os.path.dirname(name)
        if name.endswith(_PROSE):
            # A repository's documentation links to all the rest of it.
            is_own = project.plugin.kind == "plugin" or name.startswith(".")
            is_followed = is_own and folder and not name.startswith("docs/")
            return list(self.named_in(text_of(path), folder)) if is_followed else []
        if not is_script(project, name):
            return []
        loaded = [load.path for load in code_loaded_by(path, project.root, f"{VARIABLE_PREFIX}PLUGIN_ROOT")]
        names = [project.relative(path) for path in loaded]
        for written in set(_RELATIVE_IMPORT.findall(text_of(path))):
            stem = os.path.normpath(os.path.join(folder, written))
            names += [start + ending for start in {stem, stem.removesuffix(".js")} for ending in JS_ENDINGS]
        return [name for name in map(self._kind, names) if name and not name.endswith("/")]
