"""`install: true` for `run_hook`: the plugin is laid out as the CLI would install it, and loaded from there."""

from __future__ import annotations

import dataclasses

import msgspec

from dryrig.agents.hooks.dialect import InstalledPaths
from dryrig.agents.hooks.spec import HookSpec, hooks_for
from dryrig.agents.install.marketplaces import load_installed, publish
from dryrig.agents.registry import profile_for
from dryrig.core.errors import RunError, SetupError
from dryrig.core.text import quote
from dryrig.sandbox.workspace import Workspace


def install_for_hooks(spec: HookSpec, workspace: Workspace) -> HookSpec:
    """Install the spec's plugin in a workspace in which nothing has run.

    Returns:
        The spec with the installed plugin, its hooks and its folders.

    Raises:
        InvalidInput: If it is no plugin, or is not in git.
        RunError: If users could not install it, or would not get its hooks.
    """
    assert spec.origin
    profile = profile_for(spec.cli)
    installer, installed = profile.load_installer(), []
    for published in publish(workspace, profile, [spec.origin]):
        path = installer.cache_path(published)
        try:
            installer.copy_folder(published.folder, workspace.state / path, published)
        except (OSError, RecursionError) as error:
            raise SetupError(f"cannot copy {published.name} into the workspace: {error}") from None
        plugin = dataclasses.replace(load_installed(published, workspace.state / path, profile), cli=spec.cli)
        installer.register(published, workspace)
        installed.append((plugin, InstalledPaths(f"{workspace.inner_state}/{path}", installer.data_path(published))))
    # Of several entries for one folder, the first with hooks is tested.
    plugin, paths = next((item for item in installed if item[0].hooks), installed[0])
    subject, notes = f"once {plugin.name} is installed,", [f"note: {note}" for note in workspace.notes]
    if faults := plugin.hook_load_failures:
        raise RunError("\n".join([f"{subject} its hooks do not load, so no test of them counts:", *faults, *notes]))
    if spec.plugin:
        events = {event["hook_event_name"] for event in spec.events}
        hooks = hooks_for(events, plugin, spec.world, spec.dialect)
        return msgspec.structs.replace(spec, plugin=plugin, hooks=hooks, installed=paths)
    wanted = spec.hooks[0]
    if not any((hook.event, hook.command) == (wanted.event, wanted.command) for hook in plugin.hooks):
        raise RunError("\n".join([f"{subject} it has no {wanted.event} hook {quote(wanted.command)}", *notes]))
    return msgspec.structs.replace(spec, installed=paths)
