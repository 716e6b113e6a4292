"""Names of tools, as front matter and permission rules give them."""

from __future__ import annotations

import re
from typing import Any

from dryrig.agents.loader.folder import near_miss
from dryrig.agents.plugin import Plugin, Severity
from dryrig.core.text import shorten

# With those that only some sessions have, and former ones, which do no harm.
_KNOWN_NAMES = """
    Agent Artifact AskUserQuestion Bash BashOutput CronCreate CronDelete CronList Edit EnterPlanMode EnterWorktree
    ExitPlanMode ExitWorktree Glob Grep KillBash KillShell LS LSP ListAgents ListMcpResourcesTool Monitor MultiEdit
    NotebookEdit NotebookRead PowerShell PushNotification Read ReadMcpResourceTool RemoteTrigger ReportFindings
    ScheduleWakeup SendMessage Skill SlashCommand StructuredOutput Task TaskCreate TaskGet TaskList TaskOutput TaskStop
    TaskUpdate TeamCreate TeamDelete TodoRead TodoWrite ToolSearch WebFetch WebSearch Workflow Write
"""
KNOWN = tuple(_KNOWN_NAMES.split())
# Tools that are gone, with what the model calls in their place.
_FORMER = {"MultiEdit": "Edit", "SlashCommand": "Skill", "NotebookRead": "Read", "LS": "Glob"}
# What other agents call the same tools.
_ELSEWHERE = {
    **dict.fromkeys(("shell", "terminal", "runcommand", "runshellcommand", "execute"), "Bash"),
    **dict.fromkeys(("readfile", "view"), "Read"),
    **dict.fromkeys(("writefile", "createfile"), "Write"),
    **dict.fromkeys(("editfile", "strreplace"), "Edit"),
}
_RULE = re.compile(r"([^\s,()]++)(?:\((?:[^()]|\([^()]*+\))*+\)?)?")


def rule_names(value: Any) -> list[str]:
    """The tool of each rule in a list, or in text in which commas or spaces part the rules."""
    items = value if isinstance(value, list) else [value]
    names = (found[1].strip("[]'\"") for item in items if isinstance(item, str) for found in _RULE.finditer(item))
    return list(dict.fromkeys(filter(None, names)))


def why_no_tool(matcher: str) -> str | None:
    """Set where a matcher is a list of names, none of which is a tool's."""
    names = re.findall(r"\w+", matcher) if re.fullmatch(r"[\w|, ]+", matcher) else []
    if not names or any(name.startswith("mcp__") or (name in KNOWN and name not in _FORMER) for name in names):
        return None
    meant = dict.fromkeys(filter(None, (_FORMER.get(name) or _meant(name) for name in names)))
    return f"there is no tool {shorten(' or '.join(names), 80)}" + f"; write {'|'.join(meant)}" * bool(meant)


def _meant(name: str) -> str | None:
    return _ELSEWHERE.get(name.lower().replace("_", "")) or near_miss(name, KNOWN)


def name_fault(name: str, plugin: Plugin) -> tuple[Severity, str] | None:
    """Why `name` matches no tool. It is only a note where nothing shows which tool was meant."""
    if name in KNOWN or name.startswith("*"):
        return None
    for server in plugin.mcp_servers:
        short = f"mcp__{server.name}"
        if server.scope == "plugin" and (name == short or name.startswith(f"{short}__")):
            meant = server.tool_prefix.removesuffix("__") + name.removeprefix(short)
            return "warning", f"the tools of a plugin's own server have a longer name; write {shorten(meant, 120)}"
    if name.startswith("mcp__"):
        return None
    if meant_tool := _meant(name):
        return "warning", f"there is no such tool; did you mean {meant_tool!r}?"
    return "note", "there is no such tool"
