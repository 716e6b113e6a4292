"""`LAYOUT`: how Codex loads plugins and projects."""

from dryrig.agents.clis.codex.layout import components, hook_tables, lints, manifest, mcp, project
from dryrig.agents.loader.folder import Decoding
from dryrig.agents.loader.layout import Layout, Loader


def _read_plugin(loader: Loader) -> None:
    root = loader.root
    if manifest.is_open_format(loader):
        components.read_skills(loader, [root / "skills"], "plugin", max_depth=1)
        mcp.read_plugin_servers(loader)
        return
    components.read_skills(loader, manifest.paths_under(loader, "skills") or [root / "skills"], "plugin")
    # Unlike the other keys, `commands` replaces its folder even if Codex cannot use its value.
    has_commands = loader.manifest.data.get("commands") is not None
    components.read_commands(loader, manifest.paths_under(loader, "commands") if has_commands else [root / "commands"])
    mcp.read_plugin_servers(loader)
    hook_tables.read_plugin_hooks(loader)


LAYOUT = Layout(
    kind_of=manifest.kind_of,
    find_manifest=manifest.find_manifest,
    check_manifest=manifest.check_manifest,
    read_plugin=_read_plugin,
    read_project=project.read_project,
    lints=(hook_tables.lint_hooks, lints.lint_plugin_files, lints.lint_project_files, lints.note_what_runs_hide),
    marketplace=manifest.MARKETPLACE_FORMAT,
    hook_types=hook_tables.HOOK_TYPES,
    server_types=mcp.SERVER_TYPES,
    settings_files=(project.CONFIG,),
    settings_decoding=Decoding(bom=True),
    setting_types=project.SETTING_TYPES,
    unlisted_parts=("apps",),
    instruction_files=("AGENTS.md",),
)
