"""What the adapters have in common: reading a folder, running a CLI, and telling how a hook or a server failed."""
