"""The `dryrig` command."""
