"""What dryrig knows about Claude Code."""
