"""`LAYOUT`: how Codex loads plugins and projects."""

from dataclasses import replace
from pathlib import Path

from dryrig.agents.clis.codex.loader import components, lints, project
from dryrig.agents.clis.codex.loader.hook_tables import HOOK_FORMAT, lint_hooks
from dryrig.agents.clis.codex.loader.manifest import MANIFEST_FORMAT, MARKETPLACE_FORMAT, has_open_manifest, kind_of
from dryrig.agents.clis.codex.loader.mcp import MCP_FORMAT, finish_open_format
from dryrig.agents.loader.common_format import HOOKS_FILE, SERVERS_FILE
from dryrig.agents.loader.layout import Layout
from dryrig.agents.loader.manifest import Location


def _variant(layout: Layout, root: Path) -> Layout:
    """Return the layout for a folder. A plugin with an Agent Plugins manifest brings only skills/ and mcp.json."""
    if not has_open_manifest(root):
        return layout
    project_components = tuple(namespace for namespace in layout.components if namespace.scope == "project")
    return replace(
        layout,
        hooks=replace(layout.hooks, plugin_hooks=Location()),
        mcp=replace(layout.mcp, plugin_servers=Location(("mcp.json",)), finish=finish_open_format),
        components=(components.OPEN_FORMAT_SKILLS, *project_components),
        misplaced={"project": layout.misplaced["project"]},
    )


LAYOUT = Layout(
    title="Codex",
    kind_of=kind_of,
    manifest=MANIFEST_FORMAT,
    marketplace=MARKETPLACE_FORMAT,
    hooks=HOOK_FORMAT,
    mcp=MCP_FORMAT,
    settings=project.SETTINGS_FORMAT,
    components=(components.PLUGIN_SKILLS, components.PLUGIN_COMMANDS, components.PROJECT_SKILLS, project.AGENTS),
    read_instructions=project.read_instructions,
    apply_settings=project.apply_settings,
    misplaced={
        "plugin": {
            **dict.fromkeys(("hooks.json", ".codex-plugin/hooks.json", ".claude-plugin/hooks.json"), HOOKS_FILE),
            "mcp.json": SERVERS_FILE,
        },
        "project": {
            ".codex/hooks/hooks.json": ".codex/hooks.json",
            **dict.fromkeys((".codex/settings.json", ".codex/mcp.json"), project.CONFIG),
            **dict.fromkeys((".codex/AGENTS.md", "agents.md"), "AGENTS.md"),
        },
    },
    lints=(lint_hooks, lints.lint_plugin_files, lints.lint_project_files, lints.note_what_runs_hide),
    variant=_variant,
)
