"""Pinned behaviour: the cases that `audit --write-cases` and `init` write, and that `run --update-pins` updates."""
