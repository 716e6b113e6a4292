"""`Sides`: the two versions as a CLI reads them, and a way to run both."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from dryrig.agents.declarations import Arguments, Project
from dryrig.agents.errors import AgentRunError
from dryrig.agents.plugin import Plugin, Scope
from dryrig.agents.registry import profile_for
from dryrig.audit.components.declared.group import emptied_settings
from dryrig.audit.components.invocations import write_stub_plugins
from dryrig.changes.result import Gap
from dryrig.changes.versions import Versions
from dryrig.core.errors import DryrigError, Place, SetupError
from dryrig.core.text import shorten
from dryrig.core.trace import Trace

_T = TypeVar("_T")
# What a plugin's folder has as a project is not installed with the plugin.
IN_OWN_FOLDER = "in the plugin's own folder"


class Sides:
    def __init__(self, versions: Versions) -> None:
        self.versions, self.changed = versions, versions.changed
        self.profile = profile = profile_for(versions.new.cli or versions.old.cli)
        self.effects = profile.load_effects()
        components, declarations = profile.load_components(), profile.load_declarations()
        if components is None or declarations is None:
            raise SetupError(f"dryrig cannot try the components of {profile.title}")
        self.components, self.declarations = components, declarations
        self.old, self.new = self._project(versions.old), self._project(versions.new)
        self.runs = 0

    def _project(self, plugin: Plugin) -> Project:
        project = Project(plugin, self.profile.load_layout(), self.profile.load_hooks(), self.components.review)
        project.hide_personal_settings()
        return project

    def __iter__(self) -> Iterator[Project]:
        return iter((self.old, self.new))

    def both(self, run: Callable[[Project], _T]) -> tuple[_T, _T]:
        """Return what a function that starts the CLI gives for the old version and for the new one."""
        self.runs += 2
        old, new = (self.versions.pool.submit(run, project) for project in self)
        return old.result(), new.result()

    @contextlib.contextmanager
    def source(self, project: Project, scope: Scope, key: str = "plugin") -> Iterator[Arguments]:
        """Yield the arguments that load a version as its users would, with a project under `key`."""
        plugin = project.plugin
        with tempfile.TemporaryDirectory(prefix="dryrig-") as parent:
            stubs = write_stub_plugins(Path(parent), self.components.dependencies(plugin.manifest))
            common = {"cli": self.profile.name, "sandbox": "strict"}
            if not os.listdir(plugin.root):
                yield common | {"files": {}}
            elif scope == "project":
                yield common | {key: plugin.root, "plugin_dir": stubs, "files": emptied_settings(project)}
            else:
                yield common | {"plugin_dir": [*stubs, plugin.root] if plugin.kind == "plugin" else [], "files": {}}

    def run(self, project: Project, scope: Scope, arguments: Arguments) -> Trace:
        from dryrig.agents.api import run_agent

        with self.source(project, scope) as source:
            files = arguments.get("files", {}) | source["files"]
            arguments = arguments | source | {"files": files}
            return run_agent(**arguments, strict=False)

    def gap(self, file: str, reason: str, component: str = "") -> Gap:
        return Gap(file=file, reason=reason, component=component, side="new" if self.new.existing(file) else "old")

    def where(self, scope: Scope, when: str = "") -> str:
        """Return `when`, with a remark if what it is about is not part of the installed plugin."""
        is_apart = scope == "project" and any(project.plugin.kind == "plugin" for project in self)
        return ", ".join(filter(None, [when, IN_OWN_FOLDER if is_apart else ""]))


def file_of(project: Project, path: Path | Place | None) -> str:
    """Return a file's name as `Versions.changed` has it, which is that of a link's target."""
    if path is None:
        return ""
    written = path.file if isinstance(path, Place) else path
    if not project.contains(Path(written)):
        return project.relative(Path(written))
    return os.path.relpath(os.path.realpath(written), os.path.realpath(project.root))


def cause_of(error: DryrigError) -> str:
    return shorten(error.summary if isinstance(error, AgentRunError) else str(error), 300)
