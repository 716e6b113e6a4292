"""`Group`, the base of the classes that each read and try one kind of declaration."""

from __future__ import annotations

import abc
import contextlib
import functools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from dryrig.agents.declarations import Arguments, DeclarationSupport, Project
from dryrig.agents.loader.folder import place_of
from dryrig.agents.registry import profile_for
from dryrig.audit.components.invocations import write_stub_plugins
from dryrig.audit.observations import AuditPart, ComponentKind, ComponentResult, ComponentStatus, incomplete
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import DryrigError, Place
from dryrig.files.documents import read_bytes
from dryrig.rules import plugins
from dryrig.sandbox.policy import SandboxMode

NOT_RUN = "nothing was run"


class Group(abc.ABC):
    """All the declarations of one kind in a plugin or project."""

    kind: ClassVar[ComponentKind]

    def __init__(self, project: Project, support: DeclarationSupport) -> None:
        self.project, self.support, self.plugin = project, support, project.plugin

    @functools.cached_property
    def read(self) -> AuditPart:
        """What the files show."""
        return self._read()

    def run(self, sandbox: SandboxMode) -> AuditPart:
        """Return what running shows. It takes the place of `read`, since a run may contradict a finding."""
        try:
            return self._run(sandbox)
        except DryrigError as error:
            components = [_unfinished(component) for component in self.read.components]
            return AuditPart([*self.read.findings, incomplete(str(error))], components)

    @abc.abstractmethod
    def _read(self) -> AuditPart: ...

    @abc.abstractmethod
    def _run(self, sandbox: SandboxMode) -> AuditPart: ...

    def _result(
        self,
        name: str,
        place: Place | None,
        detail: str,
        findings: Iterable[Diagnostic | None] = (),
        *,
        worked: bool = False,
        exercised: bool = False,
        in_plugin: bool = False,
    ) -> AuditPart:
        """Return one component with its findings. `exercised` says that it was tried, even if it had no effect."""
        own = [finding.replace(component=name) for finding in findings if finding]
        status: ComponentStatus = "working" if worked else "not-exercised"
        worst = min(own, key=lambda finding: finding.rank, default=None)
        if worst and (worst.severity == "error" or (worst.severity == "warning" and (worked or exercised))):
            status, detail = "broken" if worst.severity == "error" else "suspect", worst.message
        fields = {"exercised": worked or exercised, "shipped": in_plugin or self.plugin.kind == "project"}
        return AuditPart(own, [ComponentResult.at(place, self.kind, name, detail, status=status, **fields)])

    def _workspace(self, key: str, paths: Iterable[Path], *, is_whole: bool = True) -> Arguments:
        """Return the arguments that make the project the workspace, with the project itself under `key`.

        Unless `is_whole`, the workspace gets just the settings and `paths`. So does that of a plugin, whose folder is
        a project only for its developers. A settings file that the CLI drops is emptied, or the run would end.
        """
        if is_whole and self.plugin.kind == "project":
            return {key: self.project.root, "files": emptied_settings(self.project)}
        return {"files": settings_and(self.project, paths)}

    @contextlib.contextmanager
    def _installed(self) -> Iterator[Sequence[Path]]:
        """Yield the folders to install so that the plugin loads: an empty one for each dependency, and its own."""
        support = profile_for(self.plugin.cli).load_components()
        with tempfile.TemporaryDirectory(prefix="dryrig-") as parent:
            stubs = write_stub_plugins(Path(parent), support.dependencies(self.plugin.manifest) if support else [])
            yield [*stubs, self.plugin.root] if self.plugin.kind == "plugin" else []


def emptied_settings(project: Project) -> dict[str, bytes]:
    """Return an empty file for each settings file that the CLI drops."""
    voided = {found.file for found in project.plugin.diagnostics if found.code == plugins.SETTINGS_VOID.code}
    settings = project.existing(*project.layout.settings_files)
    return {project.relative(path): b"" for path in settings if place_of(path).file in voided}


def settings_and(project: Project, paths: Iterable[Path]) -> dict[str, bytes]:
    """Return the files of a workspace that has only the project's settings and these paths."""
    settings = project.existing(*project.layout.settings_files)
    own = (path for path in (*settings, *paths) if os.path.isfile(path) and project.contains(path))
    return {project.relative(path): read_bytes(path) for path in own} | emptied_settings(project)


def _unfinished(component: ComponentResult) -> ComponentResult:
    is_waiting = component.detail == NOT_RUN
    return replace(component, detail="the audit could not finish") if is_waiting else component
