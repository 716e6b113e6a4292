"""One run of the real Claude Code, and the reading of what it did."""
