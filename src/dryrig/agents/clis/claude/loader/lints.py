"""Checks of a plugin or project that Claude Code has loaded."""

from __future__ import annotations

import contextlib
import os

from dryrig.agents.clis.claude.hooks.options import options_named
from dryrig.agents.hooks.matching import diagnose_hook
from dryrig.agents.loader.common_format import MANIFEST_DECODING, SKILL_FILE, report_plugins_inside
from dryrig.agents.loader.folder import listed
from dryrig.agents.loader.layout import Layout
from dryrig.agents.loader.manifest import Manifest
from dryrig.agents.loader.misplaced import report_misplaced_skill, report_misplaced_skills
from dryrig.agents.loader.scripts import check_hook_command
from dryrig.agents.plugin import Plugin
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.rules import layout, notes, portability


def lint_hooks(cli: Layout, manifest: Manifest, plugin: Plugin) -> None:
    """Report the hooks that cannot start."""
    folder = manifest.folder
    for hook in plugin.hooks:
        check_hook_command(folder, hook)
        options = options_named(hook)
        if options and hook.args is None:
            message = (
                f"the {hook.event} hook never starts: Claude Code rejects ${{user_config...}} in a hook without `args`"
            )
            fix = f"use $CLAUDE_PLUGIN_OPTION_{shorten(options[0], 80).upper()} in its place"
            folder.report(portability.UNSET_VARIABLE, message, hook.place, fix=fix)
    if plugin.kind == "plugin":
        # A plugin may have a settings.json, but hooks are not among the few settings that it can set.
        with contextlib.suppress(InvalidInput):
            document = folder.read_object(folder.root / "settings.json", MANIFEST_DECODING)
            if document.data.get("hooks"):
                message, fix = "hooks in a plugin's settings.json never run", "move them to hooks/hooks.json"
                folder.report(layout.IGNORED_IN_PLUGIN, message, document.place(("hooks",)), fix=fix)


def lint_skills(cli: Layout, manifest: Manifest, plugin: Plugin) -> None:
    """Report the skills that are in the wrong place."""
    folder, root = manifest.folder, plugin.root
    report_misplaced_skills(folder, root / ".claude/skills", [root / ".claude/skill"])
    if plugin.kind == "plugin":
        report_misplaced_skills(folder, root / "skills", [root / "skill", root / ".claude-plugin"])
        for path in [root / SKILL_FILE, *(entry / SKILL_FILE for entry in folder.entries(root))]:
            if os.path.isfile(path) and path not in folder.seen and path.parent.name != "skills":
                report_misplaced_skill(folder, path, root / "skills", "warning")


def lint_scopes(cli: Layout, manifest: Manifest, plugin: Plugin) -> None:
    """Report a project's parts that could be mistaken for those of a plugin."""
    folder = manifest.folder
    has_plugin_hooks = any(hook.plugin_root == plugin.root for hook in plugin.hooks)
    has_plugin_parts = plugin.rejected or has_plugin_hooks or plugin.mcp_servers or any(plugin.components("plugin"))
    if not manifest.path and not has_plugin_parts and (plugin.hooks or any(plugin.components())):
        report_plugins_inside(folder, "warning")

    parts = [folder.relative(file.path) for file in plugin.instructions]
    if plugin.settings:
        parts.append("the settings and hooks in .claude/")
    parts += dict.fromkeys(f"the {kind}s in .claude/" for kind, _ in plugin.components("project"))
    if parts and plugin.kind == "plugin":
        message = (
            f"an installed plugin does not bring {listed(parts)}: "
            "these apply with plugin=, which makes the folder the project too, but not with plugin_dir="
        )
        folder.report(notes.PROJECT_ONLY, message)


def note_what_needs_a_model(cli: Layout, manifest: Manifest, plugin: Plugin) -> None:
    """Note the parts whose effect a scripted model cannot show."""
    folder, lead = manifest.folder, "only a real model can show"
    for kind, components in (("skill", plugin.skills), ("agent", plugin.agents)):
        if offered := [component for component in components if component.offered]:
            names = listed([component.name for component in offered])
            message = f"{lead} whether the description of each {kind} triggers it when it should: {names}"
            folder.report(notes.NEEDS_MODEL, message, offered[0].path if len(offered) == 1 else None)
    if plugin.instructions:
        names = listed([folder.relative(file.path) for file in plugin.instructions])
        folder.report(notes.NEEDS_MODEL, f"{lead} whether {names} is followed", plugin.instructions[0].path)
    for hook in plugin.hooks:
        if hook.kind in ("prompt", "agent") and not diagnose_hook(cli.hooks.dialect, hook):
            folder.report(notes.NEEDS_MODEL, f"{lead} what this {hook.kind} hook on {hook.event} decides", hook.place)
