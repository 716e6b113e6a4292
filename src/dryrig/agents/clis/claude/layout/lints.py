"""Checks of a plugin or project that Claude Code has loaded."""

import contextlib
import os

from dryrig.agents.clis.claude.hooks.options import options_named
from dryrig.agents.hooks.matching import diagnose_hook
from dryrig.agents.loader.common_format import (
    HOOKS_FILE,
    MANIFEST,
    MANIFEST_DECODING,
    SERVERS_FILE,
    SKILL_FILE,
    report_plugins_inside,
)
from dryrig.agents.loader.components import report_misplaced_skill, report_misplaced_skills
from dryrig.agents.loader.folder import listed
from dryrig.agents.loader.layout import Loader
from dryrig.agents.loader.scripts import check_hook_command
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.rules import layout, notes, portability

_SETTINGS = ".claude/settings.json"
# Where users put files by mistake, each with the right place.
_PROJECT_PLACES = {
    **dict.fromkeys((".claude/hooks.json", ".claude/hooks/hooks.json", ".claude/setting.json"), _SETTINGS),
    **dict.fromkeys((".claude/.mcp.json", ".claude/mcp.json"), SERVERS_FILE),
    ".claude/agent": ".claude/agents",
    ".claude/command": ".claude/commands",
    ".claude/plugin.json": MANIFEST,
    ".claude/rule": ".claude/rules",
    **dict.fromkeys((".claude/output-style", ".claude/output_styles", ".claude/outputStyles"), ".claude/output-styles"),
    **dict.fromkeys(("claude.md", "Claude.md"), "CLAUDE.md"),
}
_PLUGIN_PLACES = {
    **dict.fromkeys(("plugin.json", ".claude-plugin/manifest.json"), MANIFEST),
    **dict.fromkeys(("hooks.json", "hooks/hook.json", "hook/hooks.json"), HOOKS_FILE),
    **dict.fromkeys((".claude-plugin/hooks.json", ".claude-plugin/hooks/hooks.json"), HOOKS_FILE),
    **dict.fromkeys(("mcp.json", ".claude-plugin/.mcp.json", ".claude-plugin/mcp.json"), SERVERS_FILE),
    **dict.fromkeys((".claude-plugin/agents", "agent"), "agents"),
    **dict.fromkeys((".claude-plugin/commands", "command"), "commands"),
    **dict.fromkeys((".claude-plugin/output-styles", "output-style", "output_styles", "outputStyles"), "output-styles"),
}


def lint_hooks(loader: Loader) -> None:
    """Report the hooks that cannot start."""
    plugin = loader.plugin
    for hook in plugin.hooks:
        check_hook_command(loader, hook)
        options = options_named(hook)
        if options and hook.args is None:
            problem = "never starts: Claude Code rejects ${user_config...} in a hook without `args`"
            fix = f"use $CLAUDE_PLUGIN_OPTION_{shorten(options[0], 80).upper()} in its place"
            loader.report(portability.UNSET_VARIABLE, f"the {hook.event} hook {problem}", hook.place, fix=fix)
    if plugin.kind == "plugin":
        # A plugin may have a settings.json, but hooks are not among the few settings that it can set.
        with contextlib.suppress(InvalidInput):
            document = loader.read_object(loader.root / "settings.json", MANIFEST_DECODING)
            if document.data.get("hooks"):
                message, fix = "hooks in a plugin's settings.json never run", "move them to hooks/hooks.json"
                loader.report(layout.IGNORED_IN_PLUGIN, message, document.place(("hooks",)), fix=fix)


def lint_places(loader: Loader) -> None:
    """Report the files that are in the wrong place."""
    root = loader.root
    loader.report_misplaced(_PROJECT_PLACES, general_file=_SETTINGS)
    if os.path.isfile(root / ".claudeignore") and not any(hook.event == "PreToolUse" for hook in loader.plugin.hooks):
        message, fix = "Claude Code does not read this file, so it hides nothing", "write deny rules such as Read(.env)"
        loader.report(layout.IGNORED_VALUE, message, root / ".claudeignore", fix=fix)
    report_misplaced_skills(loader, root / ".claude/skills", [root / ".claude/skill"])
    if loader.plugin.kind == "plugin":
        loader.report_misplaced(_PLUGIN_PLACES)
        report_misplaced_skills(loader, root / "skills", [root / "skill", root / ".claude-plugin"])
        for path in [root / SKILL_FILE, *(entry / SKILL_FILE for entry in loader.entries(root))]:
            if os.path.isfile(path) and path not in loader.seen and path.parent.name != "skills":
                report_misplaced_skill(loader, path, root / "skills", "warning")


def lint_scopes(loader: Loader) -> None:
    """Report a project's parts that could be mistaken for those of a plugin."""
    plugin = loader.plugin
    has_plugin_hooks = any(hook.plugin_root == plugin.root for hook in plugin.hooks)
    has_plugin_parts = plugin.rejected or has_plugin_hooks or plugin.mcp_servers or any(plugin.components("plugin"))
    if not loader.manifest_path and not has_plugin_parts and (plugin.hooks or any(plugin.components())):
        report_plugins_inside(loader, "warning")

    parts = [loader.relative(file.path) for file in plugin.instructions]
    if plugin.settings:
        parts.append("the settings and hooks in .claude/")
    parts += dict.fromkeys(f"the {kind}s in .claude/" for kind, _ in plugin.components("project"))
    if parts and plugin.kind == "plugin":
        message = (
            f"an installed plugin does not bring {listed(parts)}: "
            "these apply with plugin=, which makes the folder the project too, but not with plugin_dir="
        )
        loader.report(notes.PROJECT_ONLY, message)


def note_model_only(loader: Loader) -> None:
    """Note the parts whose effect a scripted model cannot show."""
    plugin, lead = loader.plugin, "only a real model can show"
    for kind, components in (("skill", plugin.skills), ("agent", plugin.agents)):
        if offered := [component for component in components if component.offered]:
            names = listed([component.name for component in offered])
            message = f"{lead} whether the description of each {kind} triggers it when it should: {names}"
            loader.report(notes.NEEDS_MODEL, message, offered[0].path if len(offered) == 1 else None)
    if plugin.instructions:
        names = listed([loader.relative(file.path) for file in plugin.instructions])
        loader.report(notes.NEEDS_MODEL, f"{lead} whether {names} is followed", plugin.instructions[0].path)
    for hook in plugin.hooks:
        if hook.kind in ("prompt", "agent") and not diagnose_hook(loader.dialect, hook):
            loader.report(notes.NEEDS_MODEL, f"{lead} what this {hook.kind} hook on {hook.event} decides", hook.place)
