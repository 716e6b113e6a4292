"""`LAYOUT`: how Claude Code loads plugins and projects."""

from dryrig.agents.clis.claude.layout import components, hook_tables, lints, manifest, mcp, project, status_lines
from dryrig.agents.clis.claude.layout.output_styles import read_plugin_styles
from dryrig.agents.loader.common_format import MANIFEST_DECODING, find_manifest, kind_of
from dryrig.agents.loader.folder import Decoding
from dryrig.agents.loader.layout import Layout, Loader


def _read_plugin(loader: Loader) -> None:
    loaded = components.read_plugin_components(loader)
    mcp.read_plugin_servers(loader)
    hook_tables.read_plugin_hooks(loader)
    if not loader.plugin.rejected:
        loader.add(loaded)
        status_lines.read_plugin_status_line(loader)
        read_plugin_styles(loader)


LAYOUT = Layout(
    kind_of=kind_of,
    find_manifest=find_manifest,
    check_manifest=manifest.check_manifest,
    read_plugin=_read_plugin,
    read_project=project.read_project,
    lints=(lints.lint_places, manifest.lint_manifest, lints.lint_hooks, lints.lint_scopes, lints.note_model_only),
    marketplace=manifest.MARKETPLACE_FORMAT,
    manifest_decoding=MANIFEST_DECODING,
    hooks_decoding=Decoding(invalid_bytes=True),
    hook_types=hook_tables.HOOK_TYPES,
    guard_events=("PreToolUse", "PermissionRequest", "PreSkillShellCommand"),
    server_types=mcp.SERVER_TYPES,
    settings_files=(".claude/settings.json", ".claude/settings.local.json"),
    settings_decoding=Decoding(bom=True, utf16=True, invalid_bytes=True),
    setting_types=project.SETTING_TYPES,
    instruction_files=("CLAUDE.md", "AGENTS.md"),
)
