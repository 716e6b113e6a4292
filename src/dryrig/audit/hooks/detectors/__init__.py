"""Turning the source and the runs of a hook into findings. Most of their rules are in `dryrig.rules.hooks`."""
