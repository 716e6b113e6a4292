"""The registry of rules. Every diagnostic that dryrig reports comes from a `Rule` in one of these modules.

To add a rule, define it in the module for its topic, and call its `report` method where the problem is detected.
"""

from __future__ import annotations

import importlib

from dryrig.core.diagnostics import Rule

# The modules of this package, in the order of the reference page.
TOPICS = ("plugins", "layout", "components", "startup", "hooks", "hook_output", "portability", "notes")


def rules_of(topic: str) -> list[Rule]:
    """Return the rules of one of `TOPICS`, in the order of their definition."""
    module = importlib.import_module(f"{__name__}.{topic}")
    return [value for value in vars(module).values() if isinstance(value, Rule)]


def all_rules() -> dict[str, Rule]:
    """Return every rule, by code."""
    return {rule.code: rule for topic in TOPICS for rule in rules_of(topic)}
