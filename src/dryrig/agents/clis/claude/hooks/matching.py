"""Whether the CLI starts a hook for an event: its matcher and its `if`."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Mapping
from typing import Any

from dryrig.agents.clis.claude.hooks.conditions import Rule
from dryrig.agents.clis.claude.hooks.events import EVENTS, EVENTS_OF_TYPE
from dryrig.agents.clis.claude.hooks.tools import ALIASES, SAMPLE_INPUTS, is_mcp
from dryrig.agents.hooks.js_regex import InvalidRegex, UnsupportedRegex, check_regex, search
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput, nearest, unknown
from dryrig.core.text import quote

_NAME_LIST = re.compile(r"[A-Za-z0-9_|, -]+")
# On these events a comma, a space or a hyphen makes the matcher a regular expression.
_NARROW_NAME_LIST = {"StopFailure": re.compile(r"[A-Za-z0-9_|]+"), "FileChanged": re.compile(r"[A-Za-z0-9_|]+")}
_TOOLS_IN_LOWER_CASE = {name.lower(): name for name in (*SAMPLE_INPUTS, *ALIASES)}
_RULE_SYNTAX = re.compile(r"([A-Z]\w*)\((.*[ *:/.].*|\*)\)")


def subject_of(payload: Mapping[str, Any]) -> str | None:
    """What matchers are compared with; None where they are ignored."""
    rules = EVENTS.get(payload.get("hook_event_name", ""))
    if rules is None or rules.subject is None or payload.get(rules.subject) is None:
        return None
    value = str(payload[rules.subject])
    return posixpath.basename(value) if rules.subject == "file_path" else value


def why_skipped(
    hook: Hook, payload: Mapping[str, Any], *, project: str | None = None, home: str | None = None
) -> str | None:
    """Why the CLI would not start `hook` for `payload`; None if it would. Paths in an `if` start at `project`."""
    event = payload.get("hook_event_name", hook.event)
    if event != hook.event or event not in EVENTS:
        return why_never(hook) if event == hook.event else f"the hook is for {hook.event}, not {event}"
    if fault := _type_fault(hook):
        return fault
    subject = subject_of({**payload, "hook_event_name": event})
    try:
        matched = not subject or _matches(hook.matcher, event, subject)
    except UnsupportedRegex as error:
        cause = f"the matcher {quote(hook.matcher or '')} cannot be weighed without the CLI ({error}); use run_agent"
        raise InvalidInput(cause, hook.place) from None
    if not matched:
        return why_never(hook) or f"the matcher {quote(hook.matcher or '')} does not match {quote(subject or '')}"
    if not hook.condition:
        return None
    if not EVENTS[event].about_tool:
        return why_never(hook)
    given = payload.get("tool_input")
    folders = project or str(payload.get("cwd", "/")), home or os.path.expanduser("~")
    if Rule.parse(hook.condition).matches(subject or "", given if isinstance(given, Mapping) else {}, *folders):
        return None
    return why_never(hook) or f"the `if` rule {quote(hook.condition)} does not match this {subject} call"


def why_never(hook: Hook) -> str | None:
    """Why no event at all can start `hook`, with the fix; None if one can."""
    if hook.event not in EVENTS:
        return unknown("hook event", hook.event, EVENTS)
    try:
        return _type_fault(hook) or _matcher_fault(hook) or _condition_fault(hook)
    except UnsupportedRegex:
        return None


def _type_fault(hook: Hook) -> str | None:
    if hook.event in EVENTS_OF_TYPE.get(hook.kind, EVENTS):
        return None
    return f"Claude Code runs no {hook.kind} hook on {hook.event}; use a command hook"


def _names(matcher: str, event: str) -> list[str] | None:
    """The names that `matcher` lists, or None if it is a regular expression."""
    if not _NARROW_NAME_LIST.get(event, _NAME_LIST).fullmatch(matcher):
        return None
    return [name.strip() for name in re.split("[|,]", matcher) if name.strip()]


def _matches(matcher: str | None, event: str, subject: str) -> bool:
    if not matcher or matcher == "*":
        return True
    spellings = [subject, *(old for old, new in ALIASES.items() if new == subject)]
    if (names := _names(matcher, event)) is not None:
        return any(name in spellings for name in names)
    try:
        return any(search(matcher, spelling) for spelling in spellings)
    except InvalidRegex:
        return False


def _matcher_fault(hook: Hook) -> str | None:
    matcher, rules = hook.matcher, EVENTS[hook.event]
    if not matcher or matcher == "*" or rules.subject is None:
        return None
    never = f"the matcher {quote(matcher)} never matches"
    names = _names(matcher, hook.event)
    if names is None:
        if rules.about_tool and (rule := _as_permission_rule(matcher)):
            return f'{never}: it sees only the tool\'s name; use the matcher "{rule}" and move the rule to `if`'
        try:
            check_regex(matcher)
        except InvalidRegex as error:
            fix = 'write ".*" for any text' if "repeat" in str(error) else "correct it, or list names as in A|B"
            return f"{never}: it is not a valid JavaScript regular expression ({error}); {fix}"
    if rules.subjects and not any(_matches(matcher, hook.event, subject) for subject in rules.subjects):
        return f"{never}: {hook.event} compares it with its {rules.subject}; use one of {', '.join(rules.subjects)}"
    if names == []:
        return f"{never}: it lists no name; leave it out to match everything"
    faults = [_tool_name_fault(name) for name in names or ()] if rules.about_tool else []
    return f"{never}: {faults[0]}" if faults and all(faults) else None


def _as_permission_rule(matcher: str) -> str | None:
    """The tool that a matcher such as `Bash(git *)` was meant for, unless it also works as a regular expression."""
    rules = [_RULE_SYNTAX.fullmatch(part) for part in re.split(r"(?<=\))\s*[|,]\s*", matcher)]
    tools = [rule[1] for rule in rules if rule and rule[1].lower() in _TOOLS_IN_LOWER_CASE]
    if len(tools) != len(rules) or any(_matches(matcher, "PreToolUse", tool) for tool in tools):
        return None
    return "|".join(dict.fromkeys(tools))


def _tool_name_fault(name: str) -> str | None:
    """Only certain faults count: the CLI has more tools than are listed here."""
    if " " in name:
        return f'a space does not separate names; write "{"|".join(name.split())}"'
    if is_mcp(name):
        whole = name.count("__") >= 2 and not name.endswith("__")
        return None if whole else f'a plain name must be a whole tool name; write "{name.rstrip("_")}__.*"'
    proper = _TOOLS_IN_LOWER_CASE.get(name.lower()) or (nearest(name, SAMPLE_INPUTS) if name[0].islower() else None)
    if proper and proper != name:
        return f'tool names are exact and case-sensitive; write "{proper}"'
    return None


def _condition_fault(hook: Hook) -> str | None:
    if not hook.condition:
        return None
    never = f"the `if` rule {quote(hook.condition)} never matches"
    if not EVENTS[hook.event].about_tool:
        return f"{never}: {hook.event} is not about one tool call; remove the `if` and test inside the hook"
    rule = Rule.parse(hook.condition)
    if re.search(r"\)\s*(\|\|?|,|&&| or )\s*[A-Z]\w*\(", hook.condition) or re.search("[|,]", rule.tool):
        return f"{never}: `if` takes exactly one rule; declare the hook once for each"
    if not re.fullmatch(r"[\w.-]+", rule.tool) or (is_mcp(rule.tool) and _tool_name_fault(rule.tool)):
        return f'{never}: it must start with one whole tool name, as in "Bash(git *)"; use the matcher for several'
    if fault := _tool_name_fault(rule.tool):
        return f"{never}: {fault}"
    if not rule.can_match:
        return f'{never}: the input of {rule.tool} is not compared; write "{rule.tool}" and test inside the hook'
    if not _matches(hook.matcher, hook.event, rule.tool):
        return f"{never}: the matcher {quote(hook.matcher or '')} lets no {rule.tool} call through; make them agree"
    return None
