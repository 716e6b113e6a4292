"""Moved to `dryrig.core.typos`."""

from dryrig.core.typos import is_same_name

__all__ = ["is_same_name"]
