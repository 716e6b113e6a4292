"""Reading the source code of a hook, without running it."""
