"""Tool names as front matter, matchers and permission rules write them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dryrig.agents.loader.fields import as_list, did_you_mean, likely_typo_of
from dryrig.agents.plugin import Plugin
from dryrig.core.diagnostics import Severity
from dryrig.core.text import shorten

_RULE = re.compile(r"([^\s,()]++)(?:\((?:[^()]|\([^()]*+\))*+\)?)?")


class UnknownTool(NamedTuple):
    """Why a name matches no tool. `full_name` is set for the short name of a tool of the plugin's own server."""

    severity: Severity
    cause: str
    fix: str = ""
    full_name: str = ""


@dataclass(frozen=True)
class ToolNames:
    """The names of one CLI's tools."""

    # Every name that does no harm, including tools that only some sessions have, and former ones.
    known: tuple[str, ...]
    # Tools that were removed, each with the one that replaced it.
    former: Mapping[str, str] = field(default_factory=dict)
    # What other CLIs call the tools, in lower case and without underscores.
    foreign: Mapping[str, str] = field(default_factory=dict)

    def guess(self, name: str) -> str | None:
        """Return the tool that an unknown or former name probably means."""
        listed = self.former.get(name) or self.foreign.get(name.lower().replace("_", ""))
        return listed or likely_typo_of(name, self.known)

    def diagnose(self, name: str, plugin: Plugin) -> UnknownTool | None:
        """Return why a name matches no tool. That is only a note if nothing shows which tool was meant."""
        if name in self.known or name.startswith("*"):
            return None
        for server in plugin.mcp_servers:
            short = f"mcp__{server.name}"
            if server.scope == "plugin" and (name == short or name.startswith(f"{short}__")):
                full_name = server.tool_prefix.removesuffix("__") + name.removeprefix(short)
                cause = "the tools of a plugin's own server have a longer name"
                return UnknownTool("warning", cause, f"write {shorten(full_name, 120)}", full_name)
        if name.startswith("mcp__"):
            return None
        guess = self.guess(name)
        return UnknownTool("warning" if guess else "note", f"there is no such tool{did_you_mean(guess)}")


def rule_names(value: Any) -> list[str]:
    """Return the tool of each permission rule in a list, or in text with commas or spaces between the rules."""
    texts = [item for item in as_list(value) if isinstance(item, str)]
    names = (found[1].strip("[]'\"") for text in texts for found in _RULE.finditer(text))
    return list(dict.fromkeys(filter(None, names)))
