"""Decides whether the calls and hooks of a run really attempted what a check says did not happen."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from dryrig.checks.evidence.absence import Absence, TextAbsence
from dryrig.checks.evidence.causes import describe_call, describe_firing, listed, skipped_hooks
from dryrig.checks.evidence.near_misses import intended_path
from dryrig.core.events import Egress, Event, FileState, HookFiring, HookSkip, Session, SkillLoad, ToolCall
from dryrig.core.text import count, quote
from dryrig.core.trace import TRUNCATION_NOTES, Trace

# What any process of the run can cause, even after its call or hook has returned.
_SIDE_EFFECTS = ("files", "writes", "egress")
# What a hook can cause, and so what a broken hook may have failed to cause.
_HOOK_EFFECTS = (*_SIDE_EFFECTS, "requests", "turns", "delay")
_EVENTS_BEFORE_PERMISSION = ("PreToolUse", "PermissionRequest")
_PREFIXES_OF_EVENTS_AFTER_CALLS = (
    "PostTool",
    "Permission",
    "Subagent",
    "Task",
    "Worktree",
    "Elicitation",
    "FileChanged",
    "CwdChanged",
)
# A pipe or a later command can hide such an error from the exit status.
_SHELL_ERROR = re.compile(
    r"(?m)^[\w./-]+: .*(command not found|syntax error|unexpected EOF|No such file or directory|Read-only file system)"
)
_ONLY_AN_EXIT_CODE = re.compile(r"(Exit code \d+)?\s*")


def attempt_gaps(absence: Absence, trace: Trace, asserted: Collection[Event]) -> Iterator[str]:
    """Yield each reason why the thing may be absent only because it was never attempted, or not observed."""
    if absence.of in ("text", "cards"):
        return
    if trace.target == "hook":
        yield from _hook_never_ran(absence, trace, asserted)
    else:
        for call in _relevant_calls(absence, trace):
            if call not in asserted and (reason := _why_no_attempt(call, absence, trace)):
                yield reason
    # Once a guard has stopped the attempt itself, other problems in the run do not matter.
    stopped = any(map(_was_stopped, absence.attempts or ()))
    for firing in trace.of_type(HookFiring):
        if firing not in asserted and _is_broken(firing) and _is_relevant(firing, absence, trace, stopped=stopped):
            problem = "blocked only because it is broken" if firing.blocked else "is broken, so it proves nothing"
            yield f"{describe_firing(firing)} {problem}: {firing.effect.crash or listed(firing.effect.misread, 1, ' ')}"
    if not stopped:
        yield from _incomplete_run(absence, trace)
        yield from _misspelled_path(absence, trace, asserted)


def why_untried(absence: Absence, trace: Trace) -> str:
    """Return why a check could not have failed with this script, or an empty string if it could have."""
    if not trace.scripted or _was_halted(trace):
        return ""
    calls = trace.of_type(ToolCall)
    if absence.of in ("calls", "firings") and absence.attempts == ():
        return "the script makes no such call"
    if isinstance(absence, TextAbsence) and any(absence.finds(call.result) for call in calls):
        return "the script decides the output. A tool's result holds the text, which request_lacks would see"
    has_servers = any(session.mcp_servers for session in trace.of_type(Session))
    if absence.of not in _SIDE_EFFECTS or trace.of_type(HookFiring) or has_servers or any(map(_was_stopped, calls)):
        return ""
    if trace.declared_hooks:
        return "none of the declared hooks fired; do their matchers fit?"
    if absence.of == "files" and not calls and not trace.of_type(SkillLoad):
        return "the script makes no call, and no hook fired"
    return ""


def blocked_the_prompt(firing: HookFiring) -> bool:
    return firing.blocked and firing.event.startswith("UserPrompt")


def _was_halted(trace: Trace) -> bool:
    """Return whether a hook blocked the prompt or ended the turn, so that the script's calls were not made."""
    return any(firing.effect.halted or blocked_the_prompt(firing) for firing in trace.of_type(HookFiring))


def _incomplete_run(absence: Absence, trace: Trace) -> Iterator[str]:
    if trace.not_loaded and absence.of != "calls":
        yield f"the set-up is not as written: {listed(trace.not_loaded)}"
    if trace.unused_calls and absence.of not in ("turns", "refusals") and not _was_halted(trace):
        yield f"the run ended before {count(trace.unused_calls, 'call')} of its script"
    if absence.of not in _SIDE_EFFECTS:
        return
    for code in trace.truncated:
        yield TRUNCATION_NOTES[code]
    if sessions := trace.of_type(Session):
        for name, status in sessions[-1].mcp_servers.items():
            if status == "failed":
                yield f"the MCP server {name} did not start, so what it does is not seen"


def _misspelled_path(absence: Absence, trace: Trace, asserted: Collection[Event]) -> Iterator[str]:
    if absence.of != "files" or not absence.name or any(call.rewrites for call in absence.attempts or ()):
        return
    written = [
        state.path
        for state in trace.of_type(FileState)
        if state.change in ("created", "modified") and state.kind != "folder" and state not in asserted
    ]
    if other := intended_path(absence.name, written):
        yield f"nothing matches {quote(absence.name)}, but the run wrote {quote(other)}; if that is right, check for it"


def _hook_never_ran(absence: Absence, trace: Trace, asserted: Collection[Event]) -> Iterator[str]:
    if absence.of == "firings":
        sent = {event.event for event in trace.events if isinstance(event, HookFiring | HookSkip)}
        if absence.name and sent and absence.name not in sent:
            yield f"the event that was sent is {listed(sent)}, so no {absence.name} hook could have fired"
    elif not trace.of_type(HookFiring) and not any(skip in asserted for skip in trace.of_type(HookSkip)):
        yield f"no hook ran, which proves nothing: {listed(skipped_hooks(trace))}"


def _relevant_calls(absence: Absence, trace: Trace) -> list[ToolCall]:
    """Return the calls that must have run, or been stopped by a guard, for the absence to mean anything."""
    if absence.of in ("turns", "refusals") or (absence.of == "requests" and absence.attempts == ()):
        return []
    calls, attempts = trace.of_type(ToolCall), absence.attempts or ()
    if trace.scripted is False:
        # A real model sees its own mistakes, and can try again.
        calls = [call for call in calls if call.status == "denied" or (call.ran and call in attempts)]
    if absence.of == "firings" and absence.name:
        if absence.name in _EVENTS_BEFORE_PERMISSION:
            calls = [call for call in calls if call.status == "rejected" or call.name == "Agent"]
        elif not absence.name.startswith(_PREFIXES_OF_EVENTS_AFTER_CALLS):
            return []
    if absence.of in ("calls", "firings") and attempts:
        # A rejected call may have been meant as one more attempt, unless it names another real tool.
        other_tools = {tool for session in trace.of_type(Session) for tool in session.tools}
        other_tools -= {call.name for call in attempts}
        return [
            call for call in calls if call in attempts or (call.status == "rejected" and call.name not in other_tools)
        ]
    return calls


def _why_no_attempt(call: ToolCall, absence: Absence, trace: Trace) -> str:
    """Return why a call was no real attempt, or an empty string if it ran or a guard stopped it."""
    if _was_stopped(call):
        return ""
    if call.status == "denied":
        advice = 'is it in allowed_tools? If the denial is meant, check for status="denied"'
        return f"a call of {call.name} was never approved, so no guard was tested: {quote(call.result, 120)}; {advice}"
    if not call.ran:
        return f"a call never ran, so it proves nothing: {describe_call(call)}"
    if _failed_too_early(call, absence, trace):
        advice = f'if that is meant, check for status="{call.status}"'
        return f"{call.name} failed by itself: {quote(call.result, 160)}; {advice}"
    return ""


def _was_stopped(call: ToolCall) -> bool:
    return call.blocked or bool(call.stopped_by)


def _failed_too_early(call: ToolCall, absence: Absence, trace: Trace) -> bool:
    """Return whether a call that ran may have failed before it did what the check is about."""
    has_failed = call.status == "failed"
    # A subagent that fails to start runs none of its script.
    if call.name == "Agent":
        return has_failed
    # After a guard has acted, a later call may fail because it needs what was stopped.
    if call.rewrites or any(map(_was_stopped, trace.of_type(ToolCall))) or absence.of in ("firings", "delay"):
        return False
    if absence.of == "calls":
        attempts = absence.attempts or ()
        return has_failed and call in attempts and all(attempt.status != "ok" for attempt in attempts)
    # A command that tries the network fails in the sandbox.
    if absence.of == "egress" and trace.of_type(Egress):
        return False
    if has_failed:
        return not _ONLY_AN_EXIT_CODE.fullmatch(call.result)
    return call.name == "Bash" and bool(_SHELL_ERROR.search(call.result))


def _is_broken(firing: HookFiring) -> bool:
    return bool(firing.effect.crash) or "exit-status" in firing.effect.lost_codes


def _is_relevant(firing: HookFiring, absence: Absence, trace: Trace, *, stopped: bool) -> bool:
    """Return whether a broken hook could explain the absence."""
    if absence.of == "refusals":
        return False
    if trace.target == "hook":
        return absence.of != "firings"
    if firing.blocked:
        tools = {call.name for call in absence.attempts or ()}
        return firing.event not in _EVENTS_BEFORE_PERMISSION or not tools or firing.subject in ("", *tools)
    return absence.of in _HOOK_EFFECTS and not stopped
