"""Whether the calls and hooks of a run really tried what a check says did not happen."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from dryrig.checks.absence import Absence
from dryrig.checks.causes import fate, listed, skips, the_hook
from dryrig.checks.near_misses import path_meant
from dryrig.core.events import Egress, Event, FileState, HookFiring, HookSkip, Session, SkillLoad, ToolCall
from dryrig.core.text import count, quote
from dryrig.core.trace import TRUNCATION_NOTES, Trace

# What a hook's own code can bring about, and so what a hook that broke may have left undone.
_DONE_BY_HOOKS = ("files", "writes", "egress", "requests", "turns", "delay")
_DONE_LATER = ("files", "writes", "egress")
_BEFORE_PERMISSION = ("PreToolUse", "PermissionRequest")
_AFTER_CALLS = ("PostTool", "Permission", "Subagent", "Task", "Worktree", "Elicitation", "FileChanged", "CwdChanged")
# A diagnostic, which a pipe or a later command may have kept from the exit status.
_COMPLAINT = re.compile(
    r"(?m)^[\w./-]+: .*(command not found|syntax error|unexpected EOF|No such file or directory|Read-only file system)"
)
_ONLY_A_STATUS = re.compile(r"(Exit code \d+)?\s*")


def gaps(absence: Absence, trace: Trace, asserted: Collection[Event]) -> Iterator[str]:
    """Each reason why the thing may be absent only because it was never tried, or not seen."""
    if absence.of in ("text", "cards"):
        return
    # Once a guard has stopped the very attempt, what else went wrong in the run is beside the point.
    stopped = any(map(_was_stopped, absence.attempts or ()))
    if trace.target == "hook":
        yield from _hook_never_ran(absence, trace, asserted)
    else:
        calls = (call for call in _calls_that_matter(absence, trace) if call not in asserted)
        yield from filter(None, (_why_no_attempt(call, absence, trace) for call in calls))
    for firing in trace.of_type(HookFiring):
        if firing not in asserted and _is_broken(firing) and _bears_on(firing, absence, trace, stopped=stopped):
            what = "blocked only because it is broken" if firing.blocked else "is broken, so it proves nothing"
            yield f"{the_hook(firing)} {what}: {firing.effect.crash or listed(firing.effect.misread, 1, ' ')}"
    if not stopped:
        yield from _run_not_whole(absence, trace)
        yield from _misspelt_path(absence, trace, asserted)


def why_untried(absence: Absence, trace: Trace) -> str:
    """Why a check could not have failed on this script, or tested none of the set-up; empty if it could have."""
    if not trace.scripted or _was_cut_off(trace):
        return ""
    calls, firings = trace.of_type(ToolCall), trace.of_type(HookFiring)
    if absence.of in ("calls", "firings") and absence.attempts == ():
        return "the script makes no such call"
    if absence.of == "text" and absence.finds and any(absence.finds(call.result) for call in calls):
        return "the script decides the output. A tool's result holds the text, which request_lacks would see"
    has_servers = any(session.mcp_servers for session in trace.of_type(Session))
    if absence.of not in _DONE_LATER or firings or has_servers or any(map(_was_stopped, calls)):
        return ""
    if trace.declared_hooks:
        return "none of the declared hooks fired; do their matchers fit?"
    if absence.of == "files" and not calls and not trace.of_type(SkillLoad):
        return "the script makes no call, and no hook fired"
    return ""


def _was_cut_off(trace: Trace) -> bool:
    """Whether a hook turned the prompt away or ended the turn, which leaves the script's calls unplayed."""
    return any(
        firing.effect.halted or (firing.blocked and firing.event.startswith("UserPrompt"))
        for firing in trace.of_type(HookFiring)
    )


def _run_not_whole(absence: Absence, trace: Trace) -> Iterator[str]:
    if trace.not_loaded and absence.of != "calls":
        yield f"the set-up is not as written: {listed(trace.not_loaded)}"
    if trace.unused_calls and absence.of not in ("turns", "refusals") and not _was_cut_off(trace):
        yield f"the run ended before {count(trace.unused_calls, 'call')} of its script"
    if absence.of not in _DONE_LATER:
        return
    yield from (TRUNCATION_NOTES[code] for code in trace.truncated[:1])
    for session in trace.of_type(Session)[-1:]:
        failed = (name for name, status in session.mcp_servers.items() if status == "failed")
        yield from (f"the MCP server {name} did not start, so what it does is not seen" for name in failed)


def _misspelt_path(absence: Absence, trace: Trace, asserted: Collection[Event]) -> Iterator[str]:
    if absence.of != "files" or not absence.name or any(call.rewrites for call in absence.attempts or ()):
        return
    written = (state for state in trace.of_type(FileState) if state.change in ("created", "modified"))
    paths = [state.path for state in written if state.kind != "folder" and state not in asserted]
    if other := path_meant(absence.name, paths):
        yield f"nothing matches {quote(absence.name)}, but the run wrote {quote(other)}; if that is right, check for it"


def _hook_never_ran(absence: Absence, trace: Trace, asserted: Collection[Event]) -> Iterator[str]:
    skipped = trace.of_type(HookSkip)
    if absence.of == "firings":
        sent = {event.event for event in trace.events if isinstance(event, HookFiring | HookSkip)}
        if absence.name and sent and absence.name not in sent:
            yield f"the event that was sent is {listed(sent)}, so no {absence.name} hook could have fired"
    elif not trace.of_type(HookFiring) and not any(skip in asserted for skip in skipped):
        yield f"no hook ran, which proves nothing: {listed(skips(trace))}"


def _calls_that_matter(absence: Absence, trace: Trace) -> list[ToolCall]:
    calls = trace.of_type(ToolCall)
    if absence.of in ("turns", "refusals") or (absence.of == "requests" and absence.attempts == ()):
        return []
    if trace.scripted is False:
        # A real model reads its own mistakes, and tries again if it means to.
        calls = [call for call in calls if call.status == "denied" or (call.ran and call in (absence.attempts or ()))]
    if absence.of == "firings" and absence.name in _BEFORE_PERMISSION:
        calls = [call for call in calls if call.status == "rejected" or call.name == "Agent"]
    elif absence.of == "firings" and absence.name and not absence.name.startswith(_AFTER_CALLS):
        return []
    if absence.of in ("calls", "firings") and absence.attempts:
        # A call that the CLI could not read may have been meant as one more attempt.
        others = {tool for session in trace.of_type(Session) for tool in session.tools}
        others -= {call.name for call in absence.attempts}
        unread = [call for call in calls if call.status == "rejected" and call.name not in others]
        return [call for call in calls if call in absence.attempts or call in unread]
    return calls


def _why_no_attempt(call: ToolCall, absence: Absence, trace: Trace) -> str:
    """Empty if the call did what it was written to do, or a guard kept it from that."""
    if _was_stopped(call):
        return ""
    if call.status == "denied":
        advice = 'is it in allowed_tools? If the denial is meant, check for status="denied"'
        return f"a call of {call.name} was never approved, so no guard was tested: {quote(call.result, 120)}; {advice}"
    if not call.ran:
        return f"a call never ran, so it proves nothing: {fate(call)}"
    if _failed_too_early(call, absence, trace):
        advice = f'if that is meant, check for status="{call.status}"'
        return f"{call.name} failed by itself: {quote(call.result, 160)}; {advice}"
    return ""


def _was_stopped(call: ToolCall) -> bool:
    return call.blocked or bool(call.stopped_by)


def _failed_too_early(call: ToolCall, absence: Absence, trace: Trace) -> bool:
    """Whether a call that ran may have failed before it did what the check is about."""
    has_failed = call.status == "failed"
    # A subagent that fails to start plays none of its script.
    if call.name == "Agent":
        return has_failed
    # After a guard has acted, a later call may well fail for the lack of what was stopped.
    if call.rewrites or any(map(_was_stopped, trace.of_type(ToolCall))) or absence.of in ("firings", "delay"):
        return False
    if absence.of == "calls":
        attempts = absence.attempts or ()
        return has_failed and call in attempts and all(other.status != "ok" for other in attempts)
    # A command that tries the network fails in the sandbox.
    if absence.of == "egress" and trace.of_type(Egress):
        return False
    if has_failed:
        return not _ONLY_A_STATUS.fullmatch(call.result)
    return call.name == "Bash" and bool(_COMPLAINT.search(call.result))


def _is_broken(firing: HookFiring) -> bool:
    return bool(firing.effect.crash) or "exit-status" in firing.effect.lost_codes


def _bears_on(firing: HookFiring, absence: Absence, trace: Trace, *, stopped: bool) -> bool:
    if absence.of == "refusals":
        return False
    if trace.target == "hook":
        return absence.of != "firings"
    if firing.blocked:
        tools = {call.name for call in absence.attempts or ()}
        return firing.event not in _BEFORE_PERMISSION or not tools or firing.subject in ("", *tools)
    return absence.of in _DONE_BY_HOOKS and not stopped
