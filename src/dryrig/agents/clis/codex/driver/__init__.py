"""The driver for Codex: it starts `codex app-server`, translates calls, and turns Codex's reports into events."""
