"""What every other package builds on: the trace, diagnostics, errors, secrets, statistics and text helpers."""
