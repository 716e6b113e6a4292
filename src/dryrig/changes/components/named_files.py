"""The files of a plugin that a text names, or that a script loads."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from dryrig.agents.command_lines import SCRIPT_ENDING
from dryrig.agents.declarations import Project
from dryrig.agents.loader.common_format import VARIABLE_PREFIX
from dryrig.audit.components.loaded_code import JS_ENDINGS, code_loaded_by, text_of
from dryrig.changes.components.sides import file_of

# A path, after what shows that it is meant as one: a variable, a link, a mention or an interpreter.
_PATH = re.compile(
    r"""(?P<lead>\$\{?\w++\}?["']?/|\{\w++\}/|\]\(|(?<!\S)@"""
    r"""|\b(?:python3?|node|(?:ba)?sh|uv run|bun|tsx) ["']?(?!\$))?"""
    r"(?<![\w.-])(?P<path>[\w.-]++(?:/[\w.@-]*+)*+)"
)
_RELATIVE_IMPORT = re.compile(r"""["'](\.\.?/[\w./@-]++)["']""")
_PROSE = (".md", ".mdx", ".markdown", ".txt")


def is_script(project: Project, name: str) -> bool:
    return bool(SCRIPT_ENDING.search(name)) or text_of(project.root / name).startswith("#!")


class NamedFiles:
    """Follows the references of one version. A name is relative to its root, and a folder's ends in a slash."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._direct = functools.cache(self._named_by_file)
        self._kind = functools.cache(self._kind_of)

    def reached(self, names: Iterable[str], stop: Iterable[str] = ()) -> set[str]:
        """Return these names, and all that they lead to other than through `stop`."""
        found, pending = set(stop), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self._direct(name)
        return found.difference(stop)

    def named_in(self, text: str, folder: str, *, is_bundled: bool = False) -> Iterator[str]:
        """Yield what a text in `folder` points to. A bare path may be the user's, unless it leads to prose."""
        for lead, written in dict.fromkeys(_PATH.findall(text)):
            written = written.rstrip(".")
            if lead or "/" in written or (is_bundled and "." in written):
                is_meant = bool(lead) or written.startswith("../") or written.endswith(_PROSE)
                bases = [folder] if is_meant or is_bundled else []
                bases += [""] if is_meant and (lead or "/" in written) else []
                names = (self._kind(os.path.normpath(os.path.join(base, written))) for base in bases)
                name = next(filter(None, names), "")
                if name and (not name.endswith("/") or VARIABLE_PREFIX in lead or is_bundled):
                    yield name

    def _kind_of(self, name: str) -> str:
        """Return the name of the file or folder at a path, or "" if the plugin has none there."""
        path = os.path.join(self.project.root, name)
        if name.startswith("..") or name == "." or not os.path.exists(path) or not self.project.contains(Path(path)):
            return ""
        return file_of(self.project, Path(path)) + ("/" if os.path.isdir(path) else "")

    def _named_by_file(self, name: str) -> list[str]:
        project, path, folder = self.project, self.project.root / name, os.path.dirname(name)
        if name.endswith(_PROSE):
            # A project's own documents link to all its others.
            is_own = project.plugin.kind == "plugin" or name.startswith(".")
            return list(self.named_in(text_of(path), folder)) if is_own and folder else []
        if not is_script(project, name):
            return []
        loaded = [load.path for load in code_loaded_by(path, project.root, f"{VARIABLE_PREFIX}PLUGIN_ROOT")]
        names = [project.relative(path) for path in loaded]
        for written in set(_RELATIVE_IMPORT.findall(text_of(path))):
            with contextlib.suppress(ValueError):
                stem = os.path.normpath(os.path.join(folder, written))
                names += [start + ending for start in {stem, stem.removesuffix(".js")} for ending in JS_ENDINGS]
        return [name for name in map(self._kind, names) if name and not name.endswith("/")]
