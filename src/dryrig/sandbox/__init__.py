"""Workspaces, child processes and the sandbox: running other programs within limits, and cleaning up after them."""
