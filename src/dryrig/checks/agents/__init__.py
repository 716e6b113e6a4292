"""The checks on hook and agent runs: hooks, tool calls, model requests, files and the network."""
