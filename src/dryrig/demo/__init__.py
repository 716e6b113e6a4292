"""What `dryrig demo` runs: a bundled plugin and a bundled pipeline, each with a deliberate bug."""
