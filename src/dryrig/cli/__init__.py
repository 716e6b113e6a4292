"""The `dryrig` command. Each subcommand is a module of the same name, listed in `main`."""
