"""The audit of hooks: reading their source, driving them with events, and judging what the CLI makes of that."""

from dryrig.audit.hooks.examining import examine_hooks, hook_names, read_hooks
from dryrig.audit.hooks.verdict import CODES

__all__ = ["CODES", "examine_hooks", "hook_names", "read_hooks"]
