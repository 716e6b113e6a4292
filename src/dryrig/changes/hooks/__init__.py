"""The diff of command hooks: it runs both versions on inputs that are aimed at the changed code."""
