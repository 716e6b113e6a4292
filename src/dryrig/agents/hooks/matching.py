"""Decides whether a CLI starts a hook for an event, from the hook's type, its matcher and its `if`."""

import contextlib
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


def never_fires(cause: str, fix: str, **data: str) -> Diagnostic:
    """Return the diagnostic for a hook that cannot start, with exactly this fix."""
    return NEVER_FIRES.report(cause).replace(fix=fix, data=data)


def missing_event(dialect: HookDialect, event: str) -> Diagnostic:
    return never_fires(f"{dialect.title} has no {event} event", dialect.missing_events[event])


def missing_tool(dialect: HookDialect, tool: str) -> Diagnostic:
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
    subject = _native_subject(dialect, payload.get("hook_event_name", ""), payload)
    if spec and spec.about_tool:
        return dialect.tools.portable_name(subject, payload.get("tool_input"))
    if spec and spec.subject == "agent_type":
        return next((name for name, native in dialect.tools.agent_types.items() if native == subject), subject)
    return subject


def _native_subject(dialect: HookDialect, event: str, payload: Payload) -> str:
    """Return what the CLI compares matchers with, or "" if it ignores them."""
    spec = dialect.events.get(event)
    if spec is None or spec.subject is None or payload.get(spec.subject) is None:
        return ""
    subject = str(payload[spec.subject])
    if spec.about_tool:
        return dialect.tools.native_call(subject)[0]
    if spec.subject == "agent_type":
        return dialect.tools.agent_types.get(subject, subject)
    return posixpath.basename(subject) if spec.subject == "file_path" else subject


def matches(dialect: HookDialect, event: str, matcher: str | None, subject: str) -> bool:
    """Return whether a matcher matches a native subject. Raises UnsupportedRegex if only the CLI can tell."""
    if matcher is None or matcher in _MATCH_ALL:
        return True
    spellings = dialect.tools.spellings(subject)
    if (names := dialect.listed_names(event, matcher)) is not None:
        return any(name in spellings for name in names)
    try:
        return any(dialect.search(matcher, spelling) for spelling in spellings)
    except InvalidRegex:
        return False


def why_skipped(dialect: HookDialect, hook: Hook, payload: Payload, *, project: str = "", home: str = "") -> str | None:
    """Return why the CLI would not start `hook`, or None if it would. Raise InvalidInput if only the CLI can tell.

    `payload` may lack any field. The paths in an `if` start at `project` and `home`.
    """
    event = payload.get("hook_event_name", hook.event)
    if event != hook.event:
        return f"the hook is for {hook.event}, not {event}"
    if problem := _diagnose_entry(dialect, hook):
        return as_sentence(problem)
    if dialect.events[event].about_tool and payload.get("tool_name") in dialect.tools.missing:
        return as_sentence(missing_tool(dialect, payload["tool_name"]))
    subject, matcher = _native_subject(dialect, event, payload), hook.matcher or ""
    try:
        is_match = not subject or matches(dialect, event, matcher, subject)
    except UnsupportedRegex as error:
        message = f"the matcher {quote(matcher)} cannot be evaluated without the CLI ({error}); use run_agent"
        raise InvalidInput(message, hook.place) from None
    if not is_match:
        reason = f"the matcher {quote(matcher)} does not match {quote(subject)}"
    elif not hook.condition or dialect.condition_holds(hook, payload, project or str(payload.get("cwd", "/")), home):
        return None
    else:
        reason = f"the `if` rule {quote(hook.condition)} does not match this {subject} call"
    problem = diagnose_hook(dialect, hook)
    return as_sentence(problem) if problem else reason


def diagnose_hook(dialect: HookDialect, hook: Hook) -> Diagnostic | None:
    """Return why no event at all can start `hook`, or None if one can."""
    if problem := _diagnose_entry(dialect, hook):
        return problem
    with contextlib.suppress(UnsupportedRegex):
        if problem := _diagnose_matcher(dialect, hook):
            return problem.replace(message=f"the matcher {quote(hook.matcher or '')} never matches: {problem.message}")
        if hook.condition and (problem := dialect.diagnose_condition(hook)):
            return problem.replace(message=f"the `if` rule {quote(hook.condition)} never matches: {problem.message}")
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
    if hook.owner and not dialect.reads_front_matter:
        return never_fires(f"{dialect.title} reads no hooks from front matter", "move it to hooks/hooks.json")
    return None


def _diagnose_matcher(dialect: HookDialect, hook: Hook) -> Diagnostic | None:
    matcher, spec = hook.matcher or "", dialect.events[hook.event]
    if matcher in _MATCH_ALL or spec.subject is None:
        return None
    if problem := dialect.diagnose_matcher(hook):
        return problem
    if dialect.listed_names(hook.event, matcher) is None:
        try:
            dialect.search(matcher, "")
        except InvalidRegex as error:
            return never_fires(f"it is not a valid {dialect.regex_syntax} regular expression ({error})", error.fix)
    if spec.subjects and not any(matches(dialect, hook.event, matcher, subject) for subject in spec.subjects):
        fix = f"use one of {', '.join(spec.subjects)}"
        return never_fires(f"{hook.event} compares it with its {spec.subject}", fix)
    return None


def sample_event(dialect: HookDialect, hook: Hook) -> dict[str, Any] | None:
    """Return an event that `hook` fires on, as an argument for `run_hook`, or None if none is found."""
    if _diagnose_entry(dialect, hook):
        return None
    spec, condition = dialect.events[hook.event], hook.condition if dialect.reads_conditions else None
    event: dict[str, Any] = {"hook_event_name": hook.event}
    if spec.subject is None or (hook.matcher in _MATCH_ALL and not condition):
        return None if why_skipped(dialect, hook, event) else event
    names = re.findall(r"[\w:.-]+", (hook.matcher or "").replace(".*", "example"))
    if spec.about_tool:
        tools = dialect.tools
        names = [*tools.specs, *(name for name in names if is_mcp(name) or name[0].isupper()), *tools.other_tools]
    for subject in spec.subjects or names:
        candidate = {**event, spec.subject: subject}
        if condition and (tool_input := dialect.input_for_condition(condition, subject)):
            candidate["tool_input"] = tool_input
        if not why_skipped(dialect, hook, candidate):
            return candidate
    return None
