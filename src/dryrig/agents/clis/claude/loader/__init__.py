"""`LAYOUT`: how Claude Code loads plugins and projects."""

from dryrig.agents.clis.claude.loader import lints
from dryrig.agents.clis.claude.loader.components import NAMESPACES
from dryrig.agents.clis.claude.loader.hook_tables import HOOK_FORMAT
from dryrig.agents.clis.claude.loader.manifest import MANIFEST_FORMAT, MARKETPLACE_FORMAT, lint_manifest
from dryrig.agents.clis.claude.loader.mcp import MCP_FORMAT
from dryrig.agents.clis.claude.loader.settings import SETTINGS_FORMAT, apply_settings
from dryrig.agents.loader.common_format import HOOKS_FILE, MANIFEST, SERVERS_FILE, kind_of
from dryrig.agents.loader.instructions import InstructionFiles
from dryrig.agents.loader.layout import Layout

_SETTINGS = ".claude/settings.json"
_INSTRUCTIONS = InstructionFiles(
    files=("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"),
    fallbacks=("AGENTS.md", ".claude/AGENTS.md"),
    rule_folders=(".claude/rules",),
    import_depth=4,
    excludes_key="claudeMdExcludes",
)

LAYOUT = Layout(
    title="Claude Code",
    kind_of=kind_of,
    manifest=MANIFEST_FORMAT,
    marketplace=MARKETPLACE_FORMAT,
    hooks=HOOK_FORMAT,
    mcp=MCP_FORMAT,
    settings=SETTINGS_FORMAT,
    components=NAMESPACES,
    read_instructions=_INSTRUCTIONS.read,
    apply_settings=apply_settings,
    misplaced={
        "project": {
            **dict.fromkeys((".claude/hooks.json", ".claude/hooks/hooks.json", ".claude/setting.json"), _SETTINGS),
            **dict.fromkeys((".claude/.mcp.json", ".claude/mcp.json"), SERVERS_FILE),
            ".claude/agent": ".claude/agents",
            ".claude/command": ".claude/commands",
            ".claude/plugin.json": MANIFEST,
            **dict.fromkeys(("claude.md", "Claude.md"), "CLAUDE.md"),
        },
        "plugin": {
            **dict.fromkeys(("plugin.json", ".claude-plugin/manifest.json"), MANIFEST),
            **dict.fromkeys(("hooks.json", "hooks/hook.json", "hook/hooks.json"), HOOKS_FILE),
            **dict.fromkeys((".claude-plugin/hooks.json", ".claude-plugin/hooks/hooks.json"), HOOKS_FILE),
            **dict.fromkeys(("mcp.json", ".claude-plugin/.mcp.json", ".claude-plugin/mcp.json"), SERVERS_FILE),
            **dict.fromkeys((".claude-plugin/agents", "agent"), "agents"),
            **dict.fromkeys((".claude-plugin/commands", "command"), "commands"),
        },
    },
    general_files=(_SETTINGS,),
    lints=(lint_manifest, lints.lint_hooks, lints.lint_skills, lints.lint_scopes, lints.note_what_needs_a_model),
)
