"""Testing hooks, plugins and agent runs. Everything that is true of only one CLI is under `clis`."""
