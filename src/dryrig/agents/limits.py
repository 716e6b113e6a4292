"""`Limits`: what a CLI, or one run of it, cannot do or show."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

Feature = Literal[
    "prompt-hooks",
    "http-hooks",
    "markdown-agents",
    "other-permission-modes",
    "hook-subjects",
    "hook-output",
    "end-of-stop-loop",
    "tool-descriptions",
]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a CLI, or one run of it, cannot do or show. Each field maps a name to the reason, as a sentence.

    A check that depends on a limit is inconclusive, and gives the reason. A profile sets the first four fields. The
    others describe a single run, so a driver reports them.

    Args:
        events: Hook events that never fire.
        tools: Tools that do not exist, by their names in the trace.
        arguments: Arguments of `run_agent` that the CLI cannot use. A run that sets one is rejected.
        features: Other abilities that are missing.
        unfired_hooks: Events for which some declared hook could not fire. The empty name means any event.
        hook_subjects: Tools whose hooks fired under another tool's name.
        substituted_calls: Ids of scripted calls that were run through another tool.
        missing_servers: MCP tools that were called, but that no server provides.
        added_final_newlines: Files to which the CLI added a final newline.
        dropped_carriage_returns: Files from which the CLI removed carriage returns.
    """

    events: dict[str, str] = field(default_factory=dict)
    tools: dict[str, str] = field(default_factory=dict)
    arguments: dict[str, str] = field(default_factory=dict)
    features: dict[Feature, str] = field(default_factory=dict)
    unfired_hooks: dict[str, str] = field(default_factory=dict)
    hook_subjects: dict[str, str] = field(default_factory=dict)
    substituted_calls: dict[str, str] = field(default_factory=dict)
    missing_servers: dict[str, str] = field(default_factory=dict)
    added_final_newlines: dict[str, str] = field(default_factory=dict)
    dropped_carriage_returns: dict[str, str] = field(default_factory=dict)

    def for_trace(self) -> dict[str, str]:
        """Return the limits as `Trace.limits` stores them, under keys such as `event:Notification`."""
        by_prefix: dict[str, dict[Any, str]] = {
            "event": self.events,
            "tool": self.tools,
            "argument": self.arguments,
            "feature": self.features,
            "every-hook": self.unfired_hooks,
            "subject": self.hook_subjects,
            "stand-in": self.substituted_calls,
            "no-server": self.missing_servers,
            "last-line-end": self.added_final_newlines,
            "carriage-returns": self.dropped_carriage_returns,
        }
        return {f"{prefix}:{name}": reason for prefix, reasons in by_prefix.items() for name, reason in reasons.items()}
