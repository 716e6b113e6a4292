"""The trace, outcomes, errors and input handling that every other package builds on."""
