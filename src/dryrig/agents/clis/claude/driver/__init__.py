"""The driver for Claude Code: it starts the CLI, talks to it, and turns its output and debug log into events."""
