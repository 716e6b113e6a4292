"""Decides whether a CLI starts a hook for an event, from the hook's type, its matcher and its `if`."""

from __future__ import annotations

import os
import posixpath
import re
from typing import Any

from dryrig.agents.hooks.dialect import HookDialect, Payload
from dryrig.agents.hooks.js_regex import InvalidRegex, UnsupportedRegex
from dryrig.agents.hooks.tools import is_mcp
from dryrig.agents.plugin import Hook
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput
from dryrig.core.events import as_sentence
from dryrig.core.text import quote
from dryrig.core.typos import unknown
from dryrig.rules.startup import NEVER_FIRES

_MATCH_ALL = (None, "", "*")


def never_fires(cause: str, fix: str) -> Diagnostic:
    """Return the diagnostic for a hook that cannot start, with exactly this fix."""
    return NEVER_FIRES.report(cause).replace(fix=fix)


def missing_event(dialect: HookDialect, event: str) -> Diagnostic:
    """Return the diagnostic for one of the dialect's `missing_events`."""
    return never_fires(f"{dialect.title} has no {event} event", dialect.missing_events[event])


def missing_tool(dialect: HookDialect, tool: str) -> Diagnostic:
    """Return the diagnostic for one of the dialect's missing tools."""
    return never_fires(f"{dialect.title} has no {tool} tool", dialect.tools.missing[tool])


def missing_tools(dialect: HookDialect, hook: Hook) -> list[str]:
    """Return the tools that a hook's matcher names and the CLI lacks."""
    spec = dialect.events.get(hook.event)
    if spec is None or not spec.about_tool:
        return []
    # Variants of Edit are nearly always listed beside Edit itself, which covers them.
    names = re.findall(r"\w+", hook.matcher or "")
    return [name for name in names if name in dialect.tools.missing and not name.endswith("Edit")]


def subject_of(dialect: HookDialect, payload: Payload) -> str:
    """Return the subject of a payload, such as its tool, under the name that traces use. "" if it has none."""
    spec = dialect.events.get(payload.get("hook_event_name", ""))
    subject = _native_subject(dialect, payload.get("hook_event_name", ""), payload) or ""
    if spec and spec.about_tool:
        return dialect.tools.portable_name(subject, payload.get("tool_input"))
    if spec and spec.subject == "agent_type":
        return next((name for name, native in dialect.tools.agent_types.items() if native == subject), subject)
    return subject


def _native_subject(dialect: HookDialect, event: str, payload: Payload) -> str | None:
    """Return what the CLI compares matchers with, or None if it ignores them."""
    spec = dialect.events.get(event)
    if spec is None or spec.subject is None or payload.get(spec.subject) is None:
        return None
    subject = str(payload[spec.subject])
    if spec.about_tool:
        return dialect.tools.native_call(subject)[0]
    if spec.subject == "agent_type":
        return dialect.tools.agent_types.get(subject, subject)
    return posixpath.basename(subject) if spec.subject == "file_path" else subject


def listed_names(dialect: HookDialect, event: str, matcher: str) -> list[str] | None:
    """Return the names that a matcher lists, or None if it is a regular expression."""
    if not re.fullmatch(dialect.events[event].name_list or dialect.matchers.name_list, matcher):
        return None
    return [name.strip() for name in re.split("[|,]", matcher) if name.strip()]


def matches(dialect: HookDialect, event: str, matcher: str | None, subject: str) -> bool:
    """Return whether a matcher matches a native subject. Raises UnsupportedRegex if only the CLI can tell."""
    if matcher is None or matcher in _MATCH_ALL:
        return True
    spellings = dialect.tools.spellings(subject)
    if (names := listed_names(dialect, event, matcher)) is not None:
        return any(name in spellings for name in names)
    try:
        return any(dialect.matchers.search(matcher, spelling) for spelling in spellings)
    except InvalidRegex:
        return False


def why_skipped(
    dialect: HookDialect, hook: Hook, payload: Payload, *, project: str | None = None, home: str | None = None
) -> str | None:
    """Return why the CLI would not start `hook` for `payload`, or None if it would.

    Args:
        dialect: The CLI's hook dialect.
        hook: The hook.
        payload: A payload, or an event as a test writes it. Any field may be missing.
        project: The folder at which the paths in an `if` start. By default it is the payload's `cwd`.
        home: The folder that `~` means in an `if`.

    Raises:
        InvalidInput: Only the CLI itself can evaluate the matcher.
    """
    event = payload.get("hook_event_name", hook.event)
    if event != hook.event:
        return f"the hook is for {hook.event}, not {event}"
    if problem := _diagnose_entry(dialect, hook):
        return as_sentence(problem)
    spec, conditions = dialect.events[event], dialect.matchers.conditions
    if spec.about_tool and payload.get("tool_name") in dialect.tools.missing:
        return as_sentence(missing_tool(dialect, payload["tool_name"]))
    subject, matcher = _native_subject(dialect, event, payload) or "", quote(hook.matcher or "")
    try:
        is_match = not subject or matches(dialect, event, hook.matcher, subject)
    except UnsupportedRegex as error:
        message = f"the matcher {matcher} cannot be evaluated without the CLI ({error}); use run_agent"
        raise InvalidInput(message, hook.place) from None
    if not is_match:
        reason = f"the matcher {matcher} does not match {quote(subject)}"
    elif not hook.condition or conditions is None:
        return None
    else:
        project, home = project or str(payload.get("cwd", "/")), home or os.path.expanduser("~")
        if spec.about_tool and conditions.matches(dialect, hook.condition, payload, project, home):
            return None
        reason = f"the `if` rule {quote(hook.condition)} does not match this {subject} call"
    problem = diagnose_hook(dialect, hook)
    return as_sentence(problem) if problem else reason


def diagnose_hook(dialect: HookDialect, hook: Hook) -> Diagnostic | None:
    """Return why no event at all can start `hook`, or None if one can."""
    if problem := _diagnose_entry(dialect, hook):
        return problem
    conditions = dialect.matchers.conditions
    try:
        if problem := _diagnose_matcher(dialect, hook):
            return problem.replace(message=f"the matcher {quote(hook.matcher or '')} never matches: {problem.message}")
        if hook.condition and conditions and (problem := conditions.diagnose(dialect, hook)):
            return problem.replace(message=f"the `if` rule {quote(hook.condition)} never matches: {problem.message}")
    except UnsupportedRegex:
        pass
    return None


def _diagnose_entry(dialect: HookDialect, hook: Hook) -> Diagnostic | None:
    if hook.event in dialect.missing_events:
        return missing_event(dialect, hook.event)
    if hook.event not in dialect.events:
        return never_fires(unknown("hook event", hook.event, dialect.events), "")
    if hook.kind not in dialect.events[hook.event].hook_types:
        runs_elsewhere = any(hook.kind in spec.hook_types for spec in dialect.events.values())
        where = f" on {hook.event}" if runs_elsewhere else ""
        return never_fires(f"{dialect.title} runs no {hook.kind} hook{where}", "use a command hook")
    if hook.owner and not dialect.matchers.reads_front_matter:
        return never_fires(f"{dialect.title} reads no hooks from front matter", "move it to hooks/hooks.json")
    return None


def _diagnose_matcher(dialect: HookDialect, hook: Hook) -> Diagnostic | None:
    matcher, spec, rules = hook.matcher or "", dialect.events[hook.event], dialect.matchers
    if matcher in _MATCH_ALL or spec.subject is None:
        return None
    if problem := rules.diagnose(dialect, hook):
        return problem
    if listed_names(dialect, hook.event, matcher) is None:
        try:
            rules.search(matcher, "")
        except InvalidRegex as error:
            return never_fires(f"it is not a valid {rules.regex_syntax} regular expression ({error})", error.fix)
    if spec.subjects and not any(matches(dialect, hook.event, matcher, subject) for subject in spec.subjects):
        return never_fires(
            f"{hook.event} compares it with its {spec.subject}", f"use one of {', '.join(spec.subjects)}"
        )
    return None


def sample_event(dialect: HookDialect, hook: Hook) -> dict[str, Any] | None:
    """Return an event that `hook` fires on, as an argument for `run_hook`, or None if none is found."""
    if _diagnose_entry(dialect, hook):
        return None
    spec, conditions = dialect.events[hook.event], dialect.matchers.conditions
    event: dict[str, Any] = {"hook_event_name": hook.event}
    if spec.subject is None or (hook.matcher in _MATCH_ALL and not (hook.condition and conditions)):
        return None if why_skipped(dialect, hook, event) else event
    names = re.findall(r"[\w:.-]+", (hook.matcher or "").replace(".*", "example"))
    if spec.about_tool:
        tools = dialect.tools
        names = [*tools.specs, *(name for name in names if is_mcp(name) or name[0].isupper()), *tools.other_tools]
    for subject in spec.subjects or names:
        candidate = {**event, spec.subject: subject}
        if hook.condition and conditions and (tool_input := conditions.sample_input(dialect, hook.condition, subject)):
            candidate["tool_input"] = tool_input
        if not why_skipped(dialect, hook, candidate):
            return candidate
    return None
