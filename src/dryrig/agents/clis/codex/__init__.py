"""What dryrig knows about Codex."""
