"""`HookSites`, which makes the folders and scripts of `run_hook`'s hooks available in its workspace."""

from __future__ import annotations

import os
from pathlib import Path

from dryrig.agents.command_lines import started_script
from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.hooks.spec import HookSpec
from dryrig.agents.plugin import Hook
from dryrig.core.batch import once_per_batch
from dryrig.core.errors import SetupError
from dryrig.sandbox.workspace import Workspace


class HookSites:
    """The site of each hook. All are set up at once, before any hook can have changed the workspace."""

    def __init__(self, spec: HookSpec, workspace: Workspace, *, in_place: bool) -> None:
        self.spec, self.workspace, self.in_place = spec, workspace, in_place
        self._sites: dict[Path | None, HookSite] = {}
        for hook in spec.hooks:
            if hook.plugin_root not in self._sites:
                self._sites[hook.plugin_root] = self._site(hook)

    def of(self, hook: Hook) -> HookSite:
        return self._sites[hook.plugin_root]

    def _site(self, hook: Hook) -> HookSite:
        spec, project_root = self.spec, self.workspace.inner_project
        if spec.origin is None and not self.in_place:
            self._allow_script(hook.command)
        if spec.project and spec.cwd not in (None, spec.project):
            project_root = self._make_available(spec.project)
        plugin_root, plugin_data = (hook.plugin_root and spec.installed) or (None, "")
        if hook.plugin_root and not spec.installed:
            plugin_root = self._make_available(hook.plugin_root)
        return HookSite(
            workspace=self.workspace,
            project_root=project_root,
            plugin_root=plugin_root,
            plugin_data=plugin_data,
            plugin_name=spec.plugin.name if spec.plugin else "",
            env=self.workspace.fill(spec.env),
            plugin_is_project=bool(hook.plugin_root and spec.cwd and spec.cwd == hook.plugin_root.resolve()),
        )

    def _make_available(self, root: Path) -> str:
        """Return the path at which hooks find `root`. The caller's own folder is used in place, to save a copy."""
        # Cached dependencies are added to a copy, and a copy is outside the caller's repository.
        needs_a_copy = self.workspace.sandboxed or self.workspace.on_copy or self.spec.world.git is not None
        return self.workspace.mount_plugin(root) if needs_a_copy or not _is_own(root) else os.path.abspath(root)

    def _allow_script(self, command: str) -> None:
        """Let a sandboxed command line read the one script that it starts. Its other arguments stay hidden."""
        script = started_script(command)
        if not script or not os.path.isfile(script):
            return
        if not os.path.isabs(script):
            if not self.workspace.holds(script):
                self.workspace.note(f'{script} is not in the throwaway workspace; give it as a Path, or pass cwd="."')
        elif not script.startswith(("/usr/", "/bin/", "/sbin/")):
            self.workspace.allow_reading(Path(script))


@once_per_batch
def _is_own(root: Path) -> bool:
    from dryrig.agents.sources.cache import cache_root  # A command line needs none of `sources`.

    real = root.resolve()
    return real.is_relative_to(current_folder()) and not real.is_relative_to(cache_root().resolve())


def current_folder() -> Path:
    try:
        return Path.cwd()
    except OSError as error:
        raise SetupError(f"the current folder cannot be used ({error.strerror}); pass cwd") from None
