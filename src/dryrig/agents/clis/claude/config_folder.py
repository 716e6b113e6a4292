"""Claude Code's folder in the user's home, and the files that the CLI itself writes there."""

from dryrig.sandbox.home import ConfigFolder

CONFIG_FOLDER = ConfigFolder(
    ".claude",
    own=(
        *(".claude.json*", "backups", "latest", "dryrig-debug*.log*", "inline-settings.json", "inline-mcp.json"),
        *("projects/*.jsonl", "projects/*/subagents", "projects/*/tool-results", "session-env", "sessions"),
        *("shell-snapshots", "rm-guard", "file-history", "tasks", "teams", "cache", "*-cache.json", ".last-*"),
        *("plugins/store", "plugins/installed_plugins.json", "plugins/known_marketplaces.json"),
    ),
)
