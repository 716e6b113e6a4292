"""Parts of a hook's output that the CLI ignores."""
