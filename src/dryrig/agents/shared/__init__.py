"""What the adapters have in common: reading a folder, and telling how a hook or a server failed."""
