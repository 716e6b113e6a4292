"""Whether Codex starts a hook for an event. It weighs the matcher alone, and knows no `if`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from dryrig.agents.clis.codex.hooks import events, tools
from dryrig.agents.clis.codex.hooks.events import EVENTS
from dryrig.agents.clis.codex.hooks.rust_regex import check_regex, search
from dryrig.agents.hooks.js_regex import InvalidRegex, UnsupportedRegex
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput, unknown
from dryrig.core.text import quote

RUNNABLE = ("command", "mcp_tool")
_NAME_LIST = re.compile(r"[A-Za-z0-9_|]+")
_RENAMED = {
    **dict.fromkeys(("exec_command", "shell", "Shell", "local_shell", "shell_command"), "Bash"),
    **{name.lower(): name for name in ("Bash", "Write", "Edit", "Agent")},
    "Task": "Agent",
}


def why_skipped(hook: Hook, payload: Mapping[str, Any]) -> str | None:
    """Why Codex would not start `hook` for `payload`; None if it would."""
    event = payload.get("hook_event_name", hook.event)
    if event != hook.event:
        return f"the hook is for {hook.event}, not {event}"
    if event not in EVENTS or hook.kind not in RUNNABLE or hook.owner:
        return why_never(hook)
    rules = EVENTS[event]
    subject = payload.get(rules.subject or "")
    if rules.about_tool and subject in tools.ABSENT:
        return tools.why_absent(str(subject))
    if rules.about_tool and subject:
        subject, _ = tools.as_hooks_see(subject, None)
    elif rules.subject == "agent_type" and subject:
        subject = tools.AGENT_TYPES.get(subject, subject)
    try:
        if subject is None or _matches(hook.matcher, str(subject)):
            return None
    except UnsupportedRegex as error:
        cause = f"the matcher {quote(hook.matcher or '')} cannot be weighed without the CLI ({error}); use run_agent"
        raise InvalidInput(cause, hook.place) from None
    return why_never(hook) or f"the matcher {quote(hook.matcher or '')} does not match {quote(str(subject))}"


def why_never(hook: Hook) -> str | None:
    """Why no event at all can start `hook`, with the fix; None if one can."""
    if hook.event not in EVENTS:
        return (
            events.why_absent(hook.event) if hook.event in events.ABSENT else unknown("hook event", hook.event, EVENTS)
        )
    if hook.kind not in RUNNABLE:
        return f"Codex runs no {hook.kind} hook; use a command hook"
    if hook.owner:
        return "Codex reads no hooks from front matter; move it to hooks/hooks.json"
    try:
        fault = _matcher_fault(hook)
    except UnsupportedRegex:
        return None
    return fault and f"the matcher {quote(hook.matcher or '')} never matches: {fault}"


def absent_tools(hook: Hook) -> list[str]:
    """The tools of Claude Code that the matcher names, and whose calls Codex therefore never shows it."""
    is_about_tool = hook.event in EVENTS and EVENTS[hook.event].about_tool
    names = re.findall(r"\w+", hook.matcher or "") if is_about_tool else []
    return [name for name in names if name in tools.ABSENT and not name.endswith("Edit")]


def _matches(matcher: str | None, subject: str) -> bool:
    if not matcher or matcher == "*":
        return True
    spellings = (subject, *tools.MATCHER_ALIASES.get(subject, ()))
    if _NAME_LIST.fullmatch(matcher):
        return any(name in spellings for name in matcher.split("|"))
    try:
        return any(search(matcher, spelling) for spelling in spellings)
    except InvalidRegex:
        return False


def _matcher_fault(hook: Hook) -> str | None:
    matcher, rules = hook.matcher, EVENTS[hook.event]
    if not matcher or matcher == "*" or rules.subject is None:
        return None
    is_list = bool(_NAME_LIST.fullmatch(matcher))
    if not is_list:
        try:
            check_regex(matcher)
        except InvalidRegex as error:
            return f"it is not a valid regular expression for Codex ({error}); list names as in A|B"
    if any(_matches(matcher, one) for one in (tools.BUILT_IN if rules.about_tool else rules.subjects)):
        return None
    if re.fullmatch(r"[\w|, -]+", matcher) and all(re.search("[, ]", option) for option in matcher.split("|")):
        return f"Codex takes commas and spaces literally; write {quote('|'.join(re.findall(r'[^|, ]+', matcher)))}"
    if rules.subjects:
        return f"{hook.event} compares it with its {rules.subject}; use one of {', '.join(rules.subjects)}"
    if not rules.about_tool:
        return _agent_name_fault(matcher)
    if re.fullmatch(r"[A-Z]\w*\((.*[ *:/.].*|\*)\)", matcher):
        return "it sees only the tool's name; use that alone, and look at the input in the hook itself"
    bare = re.sub(r"^\^?\(?|\)?\$?$", "", matcher)
    faults = [_tool_name_fault(name, is_exact=is_list) for name in bare.split("|")]
    return faults[0] if all(faults) else None


def _agent_name_fault(matcher: str) -> str | None:
    names = matcher.strip("^$").split("|")
    if not all(name in tools.AGENT_TYPES or re.fullmatch(r"[\w-]+:[\w:.*-]+", name) for name in names):
        return None
    own = tools.AGENT_TYPES.get(names[0])
    return (
        f"Codex calls that agent {own}; add that name to the matcher"
        if own
        else "a Codex plugin cannot bring agents; use the name of one that Codex has"
    )


def _tool_name_fault(name: str, *, is_exact: bool) -> str | None:
    if name in tools.ABSENT:
        return tools.why_absent(name)
    if name in _RENAMED:
        return f"Codex's hooks know no tool {name}; write {_RENAMED[name]}"
    if name.startswith("mcp__plugin_"):
        return "Codex names an MCP tool mcp__SERVER__TOOL, without its plugin; add that name to the matcher"
    if re.match(r"mcp__\w*-", name):
        return "Codex writes _ for each - in the name of an MCP tool; write [-_] to match both"
    if is_exact and name.startswith("mcp__") and name.count("__") < 2:
        return f"it names a server, not a tool; write {name}__.*"
    if re.fullmatch("[A-Z][A-Za-z]+", name):
        return f"Codex has no {name} tool; use Bash, Edit, Agent or the name of an MCP tool"
    return None if name else "it lists no name; leave it out to match everything"
