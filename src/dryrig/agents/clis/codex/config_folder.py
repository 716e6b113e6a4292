"""Codex's folder in the user's home, and the files that the CLI itself writes there."""

from dryrig.sandbox.home import ConfigFolder

CONFIG_FOLDER = ConfigFolder(
    ".codex",
    own=(
        *("dryrig-*", "*_[0-9].sqlite*", "installation_id", ".sandbox_migration", "sessions", "thread-writer-locks"),
        *("skills/.system", "shell_snapshots", "tmp", ".tmp", "markets", "plugins/cache/*/__pycache__"),
    ),
)
