"""Whether the calls and hooks of a run really tried what a check says did not happen."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from dryrig.checks.absence import Absence
from dryrig.checks.causes import fate, listed, skips, the_hook
from dryrig.core.events import Event, HookFiring, HookSkip, Session, SkillLoad, ToolCall
from dryrig.core.text import quote
from dryrig.core.trace import Trace

# What a hook's own code can bring about, and so what a hook that broke may have left undone.
_DONE_BY_HOOKS = ("files", "writes", "egress", "requests", "turns", "delay")
_DONE_LATER = ("files", "writes", "egress")
_BEFORE_PERMISSION = ("PreToolUse", "PermissionRequest")
_AFTER_CALLS = ("PostTool", "Permission", "Subagent", "Task", "Worktree", "Elicitation", "FileChanged", "CwdChanged")
_SHELL_GAVE_UP = re.compile(r"(?m)^\S*sh: .*(: command not found|syntax error|unexpected EOF)")
_FILE_ERROR = re.compile(
    "No such file|Permission denied|Read-only file system|(Is|Not) a directory|not a git repository"
)


def gaps(absence: Absence, trace: Trace, asserted: Collection[Event]) -> Iterator[str]:
    """Each reason why the thing may be absent only because it was never tried, or not seen."""
    if absence.of in ("text", "cards"):
        return
    if trace.target == "hook":
        yield from _hook_never_ran(absence, trace, asserted)
    else:
        calls = (call for call in _calls_that_matter(absence, trace) if call not in asserted)
        yield from filter(None, (_why_no_attempt(call, absence) for call in calls))
    # Once a guard has stopped the very attempt, what else went wrong in the run is beside the point.
    stopped = any(map(_was_stopped, absence.attempts or ()))
    for firing in trace.of_type(HookFiring):
        if firing not in asserted and _is_broken(firing) and _bears_on(firing, absence, trace, stopped=stopped):
            what = "blocked only because it is broken" if firing.blocked else "is broken, so it proves nothing"
            yield f"{the_hook(firing)} {what}: {firing.effect.crash or listed(firing.effect.misread, 1, ' ')}"
    if trace.not_loaded and not stopped and absence.of != "calls":
        yield f"the set-up is not as written: {listed(trace.not_loaded)}"
    if trace.cut_short and not stopped and absence.of in _DONE_LATER:
        yield trace.cut_short


def why_untried(absence: Absence, trace: Trace) -> str:
    """Why a check could not have failed on this script, whatever is under test; empty if it could have."""
    if not trace.scripted:
        return ""
    if absence.of in ("calls", "firings") and absence.attempts == ():
        # A hook that turns the prompt away leaves the script's calls unplayed.
        is_cut_off = any(
            firing.blocked and firing.event.startswith("UserPrompt") for firing in trace.of_type(HookFiring)
        )
        return "" if is_cut_off else "the script makes no such call"
    if absence.of == "files" and not any(isinstance(one, ToolCall | HookFiring | SkillLoad) for one in trace.events):
        has_servers = any(session.mcp_servers for session in trace.of_type(Session))
        return "" if has_servers else "the script makes no call, and no hook fired"
    return ""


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


def _why_no_attempt(call: ToolCall, absence: Absence) -> str:
    """Empty if the call did what it was written to do, or a guard kept it from that."""
    if _was_stopped(call) or call.status == "ok":
        return ""
    if call.status == "denied":
        return f"a call of {call.name} was never approved, so no guard was tested; add the tool to allowed_tools"
    if call.status != "failed":
        return f"a call never ran, so it proves nothing: {fate(call)}"
    if _failed_too_early(call, absence):
        return f'{call.name} failed by itself: {quote(call.result, 160)}; if that is meant, check for status="failed"'
    return ""


def _was_stopped(call: ToolCall) -> bool:
    return call.blocked or bool(call.stopped_by)


def _failed_too_early(call: ToolCall, absence: Absence) -> bool:
    """A command may fail and still have had its effect. A subagent that fails to start plays none of its script."""
    if call.name == "Agent":
        return True
    if absence.of in ("calls", "firings") or call.rewrites:
        return False
    if _SHELL_GAVE_UP.search(call.result):
        return True
    attempts = absence.attempts or ()
    if absence.of not in ("files", "writes", "requests") or any(map(_was_stopped, attempts)):
        return False
    return call in attempts or call.name != "Bash" or bool(_FILE_ERROR.search(call.result))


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
