"""Running the real Codex against the scripted model."""
