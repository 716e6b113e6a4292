"""The registry of rules. Every diagnostic that dryrig reports comes from a `Rule` in one of these modules.

To add a rule, define it in the module for its topic, and call its `report` method where the problem is detected:

- `plugins`, `layout`, `components` and `startup`: in `agents/loader/`, each CLI's layout, and `audit/components/`.
- `declarations`: in `audit/components/declared/`, and each CLI's components.
- `hooks`: in `audit/hooks/detectors/`.
- `hook_output`: in `agents/hooks/` and each CLI's hook dialect.
- `portability`: in each CLI's layout, `audit/portability.py` and `audit/hooks/detectors/differences.py`.
- `notes`: wherever the audit observes the fact.
"""

from __future__ import annotations

import functools
import importlib

from dryrig.core.diagnostics import Diagnostic, Rule

# The modules of this package, in the order of the reference page.
TOPICS = ("plugins", "layout", "components", "declarations", "startup", "hooks", "hook_output", "portability", "notes")
# The symptoms of a hook or MCP server that cannot start, for `Rule.explains`.
STARTUP_FAILURES = ("hook-never-started", "hook-crashed", "hook-blocks-everything", "mcp-failed")


def rules_of(topic: str) -> list[Rule]:
    """Return the rules of one of `TOPICS`, in the order of their definition."""
    module = importlib.import_module(f"{__name__}.{topic}")
    return [value for value in vars(module).values() if isinstance(value, Rule)]


@functools.cache
def all_rules() -> dict[str, Rule]:
    """Return every rule by its code."""
    return {rule.code: rule for topic in TOPICS for rule in rules_of(topic)}


def audit_codes() -> list[str]:
    """Return the codes that the audit reports. It reports the problems of `hook_output` under a rule of `hooks`."""
    return [rule.code for topic in TOPICS if topic != "hook_output" for rule in rules_of(topic)]


def rule_of(diagnostic: Diagnostic) -> Rule:
    """Return the rule of a diagnostic. A rule that a third-party adapter defines gets the default properties."""
    code = diagnostic.code
    return all_rules().get(code) or Rule(code, diagnostic.severity, summary=code)
