"""`Absence`, the claim that something did not happen. It needs an attempt that took place and was observed in full."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Literal

import msgspec

from dryrig.checks.evidence.causes import describe_call, describe_firing, hook_problems, listed, skipped_hooks
from dryrig.checks.evidence.near_misses import intended_path
from dryrig.core.errors import MissingEvidence
from dryrig.core.events import Egress, Event, FileState, HookFiring, HookSkip, SentEvent, Session, SkillLoad, ToolCall
from dryrig.core.text import count, quote
from dryrig.core.trace import TRUNCATION_NOTES, Trace
from dryrig.core.turns import went_wrong

# What any process of the run can cause, even after its call or hook has returned.
_SIDE_EFFECTS = ("files", "writes", "egress", "programs")
# What a hook can cause, and so what a broken hook may have failed to cause.
_HOOK_EFFECTS = (*_SIDE_EFFECTS, "requests", "turns", "delay")
_EVENTS_BEFORE_PERMISSION = ("PreToolUse", "PermissionRequest")
_EVENTS_AFTER_CALLS = "PostTool|Permission|Subagent|Task|Worktree|Elicitation|FileChanged|CwdChanged"
# A pipe or a later command can hide such an error from the exit status.
_SHELL_ERROR = (
    r"(?m)^[\w./-]+: .*(command not found|syntax error|unexpected EOF|No such file or directory|Read-only file system)"
)


class Absence(msgspec.Struct, frozen=True):
    """A check's claim that something did not happen. The subclasses in `response/` are about an answer's content."""

    # `writes` may be anywhere, and `files` are at one path in the workspace.
    of: Literal[
        "answer", "calls", "firings", "refusals", "files", "writes", "egress", "programs", "requests", "turns", "delay"
    ] = "answer"
    # The template of the cards, the event of the hooks, or the path of the files that must not exist.
    name: str | None = None
    # The calls that tried to cause it. None if that is unknown, so that any call may have.
    attempts: tuple[ToolCall, ...] | None = None

    def require_evidence(self, trace: Trace, asserted: Callable[[], Collection[Event]] = tuple) -> None:
        """Raise MissingEvidence, with the reasons, if the trace cannot show this absence.

        `asserted` returns the events that the case's own checks expect, which are therefore no accident.
        """
        gaps = self.response_gaps(trace) if trace.target == "pipeline" else self._attempt_gaps(trace, asserted())
        if reasons := list(gaps):
            raise MissingEvidence(listed(reasons))

    def response_gaps(self, trace: Trace) -> Iterable[str]:
        """Return each reason why a pipeline's response may hold the thing in a part that was not read."""
        return ()

    def why_untried(self, trace: Trace) -> str:
        """Return why the check could not have failed with this script, or an empty string if it could have."""
        if not trace.scripted or _was_halted(trace):
            return ""
        calls = trace.of_type(ToolCall)
        if self.of in ("calls", "firings") and self.attempts == ():
            return "the script makes no such call"
        if any(self.is_in(call.result) for call in calls):
            return "the script decides the output. A tool's result holds the text, which request_lacks would see"
        has_servers = any(session.mcp_servers for session in trace.of_type(Session))
        if self.of not in _SIDE_EFFECTS or trace.of_type(HookFiring) or has_servers or any(map(_was_stopped, calls)):
            return ""
        if trace.declared_hooks:
            return "none of the declared hooks fired; do their matchers fit?"
        if self.of in ("files", "programs") and not calls and not trace.of_type(SkillLoad):
            return "the script makes no call, and no hook fired"
        return ""

    def is_in(self, text: str) -> bool:
        return False

    def _attempt_gaps(self, trace: Trace, asserted: Collection[Event]) -> Iterator[str]:
        """Yield each reason why the thing may be absent only because it was never attempted, or not observed."""
        if self.of == "answer":
            return
        if self.of in _HOOK_EFFECTS:
            trace.require_ability("feature:effects")
        firings, skips = trace.of_type(HookFiring), trace.of_type(HookSkip)
        if self.of == "requests" and firings and all(firing.event.endswith("StatusLine") for firing in firings):
            yield "only a status line ran, and its text never goes to the model; to check that text, use output_lacks"
        if trace.target != "hook":
            yield from self._failed_attempts(trace, asserted)
        elif self.of == "firings":
            sent = {firing.event for firing in firings} | {skip.event for skip in skips}
            if self.name and sent and self.name not in sent:
                yield f"the event that was sent is {listed(sent)}, so no {self.name} hook could have fired"
        elif not firings and not any(skip in asserted for skip in skips):
            yield f"no hook ran, which proves nothing: {listed(skipped_hooks(trace))}"
        elif self.of in _HOOK_EFFECTS:
            yield from _events_without_a_hook(trace, asserted)
        # Once a guard has stopped the attempt itself, other problems in the run do not matter.
        stopped = any(map(_was_stopped, self.attempts or ()))
        for firing in firings:
            if went_wrong(firing) and firing not in asserted and self._depends_on(firing, trace, stopped=stopped):
                problem = "blocked only because it is broken" if firing.blocked else "is broken, so it proves nothing"
                cause = firing.effect.crash or listed(firing.effect.misread, 1, " ")
                yield f"{describe_firing(firing)} {problem}: {cause}"
        if not stopped:
            yield from self._incomplete_run(trace, asserted)
        # A later step may have nothing to act on, because an earlier one left no state.
        if not stopped and self.of in _HOOK_EFFECTS and trace.scripted is not False:
            wrong = list(filter(went_wrong, trace.earlier))
            calls = [describe_call(event) for event in wrong if isinstance(event, ToolCall)]
            for problem in (*hook_problems(event for event in wrong if isinstance(event, HookFiring)), *calls):
                yield f"an earlier turn or session did not go as written, so this one proves nothing: {problem}"

    def _incomplete_run(self, trace: Trace, asserted: Collection[Event]) -> Iterator[str]:
        if trace.not_loaded and self.of != "calls":
            yield f"the set-up is not as written: {listed(trace.not_loaded)}"
        if trace.unused_calls and self.of not in ("turns", "refusals") and not _was_halted(trace):
            yield f"the run ended before {count(trace.unused_calls, 'call')} of its script"
        if self.of not in _SIDE_EFFECTS:
            return
        yield from (TRUNCATION_NOTES[code] for code in trace.truncated)
        for name in servers_that_are("failed", trace):
            yield f"the MCP server {name} did not start, so what it does is not seen"
        if self.of == "files" and self.name and not any(call.rewrites for call in self.attempts or ()):
            expected = {event.path for event in asserted if isinstance(event, FileState)}
            written = trace.home_written if self.name.startswith("~/") else trace.files_written
            if other := intended_path(self.name, (path for path in written if path not in expected)):
                advice = "if that is right, check for it"
                yield f"nothing matches {quote(self.name)}, but the run wrote {quote(other)}; {advice}"
            elif (other := _namesake(self.name, trace)) and other not in expected:
                yield f"nothing matches {quote(self.name)}, but {quote(other)} exists; if that is right, check for it"

    def _failed_attempts(self, trace: Trace, asserted: Collection[Event]) -> Iterator[str]:
        for call in self._relevant_calls(trace):
            if call in asserted or _was_stopped(call):
                continue
            advice = f'meant, check for status="{call.status}"'
            if call.status == "denied":
                yield (
                    f"a call of {call.name} was never approved, so no guard was tested: {quote(call.result, 120)}; "
                    f"is it in allowed_tools? If the denial is {advice}"
                )
            elif not call.ran:
                yield f"a call never ran, so it proves nothing: {describe_call(call)}"
            elif self._failed_too_early(call, trace):
                yield f"{call.name} failed by itself: {quote(call.result, 160)}; if that is {advice}"

    def _relevant_calls(self, trace: Trace) -> list[ToolCall]:
        """Return the calls that must have run, or been stopped by a guard, for the absence to mean anything."""
        if self.of in ("turns", "refusals") or (self.of == "requests" and self.attempts == ()):
            return []
        calls, attempts = trace.of_type(ToolCall), self.attempts or ()
        if trace.scripted is False:
            # A real model sees its own mistakes, and can try again.
            calls = [call for call in calls if call.status == "denied" or (call.ran and call in attempts)]
        if self.of == "firings" and self.name:
            if self.name in _EVENTS_BEFORE_PERMISSION:
                calls = [call for call in calls if call.status == "rejected" or call.name == "Agent"]
            elif not re.match(_EVENTS_AFTER_CALLS, self.name):
                return []
        if self.of in ("calls", "firings") and attempts:
            # A rejected call may have been meant as one more attempt, unless it names another real tool.
            others = {tool for session in trace.of_type(Session) for tool in session.tools}
            others -= {call.name for call in attempts}
            return [
                call for call in calls if call in attempts or (call.status == "rejected" and call.name not in others)
            ]
        return calls

    def _failed_too_early(self, call: ToolCall, trace: Trace) -> bool:
        """Return whether a call that ran may have failed before it did what the check is about."""
        has_failed = call.status == "failed"
        # A subagent that fails to start runs none of its script.
        if call.name == "Agent":
            return has_failed
        # After a guard has acted, a later call may fail because it needs what was stopped.
        if call.rewrites or any(map(_was_stopped, trace.of_type(ToolCall))) or self.of in ("firings", "delay"):
            return False
        if self.of == "calls":
            attempts = self.attempts or ()
            return has_failed and call in attempts and all(attempt.status != "ok" for attempt in attempts)
        # A command that tries the network fails in the sandbox.
        if self.of == "egress" and trace.of_type(Egress):
            return False
        if has_failed:
            return not re.fullmatch(r"(Exit code \d+)?\s*", call.result)
        return call.name == "Bash" and bool(re.search(_SHELL_ERROR, call.result))

    def _depends_on(self, broken: HookFiring, trace: Trace, *, stopped: bool) -> bool:
        """Return whether a broken hook could explain the absence."""
        if self.of == "refusals":
            return False
        if trace.target == "hook":
            return self.of != "firings"
        if broken.blocked:
            tools = {call.name for call in self.attempts or ()}
            return broken.event not in _EVENTS_BEFORE_PERMISSION or not tools or broken.subject in ("", *tools)
        return self.of in _HOOK_EFFECTS and not stopped


def _events_without_a_hook(trace: Trace, asserted: Collection[Event]) -> Iterator[str]:
    """Yield each event of a session whose hooks were all skipped. Only the last one must have hooks at all."""
    turns: list[list[Event]] = []
    for event in trace.events:
        if isinstance(event, SentEvent):
            turns.append([])
        elif turns:
            turns[-1].append(event)
    for number, events in enumerate(turns, start=1):
        if not any(isinstance(event, HookFiring) for event in events):
            for skip in events:
                if isinstance(skip, HookSkip) and skip not in asserted and (skip.command or number == len(turns)):
                    yield f"no hook ran for event {number}: {skip.reason}; if that is meant, check hook_not_fired"


def _namesake(path: str, trace: Trace) -> str | None:
    """Return the file that `path` would name if its `~/` was forgotten, or was not meant."""
    if path.startswith("~/"):
        return path[2:] if path[2:] in (state.path for state in trace.of_type(FileState) if _is_new(state)) else None
    for state in trace.home.files if trace.home else ():
        is_kept = trace.home and state.path in trace.home.given and state.change != "deleted"
        if state.path == f"~/{path}" and (is_kept or _is_new(state)):
            return state.path
    return None


def _is_new(state: FileState) -> bool:
    return state.kind != "folder" and state.change in ("created", "modified")


def servers_that_are(status: str, trace: Trace) -> list[str]:
    """Return the MCP servers that had this status at the last turn."""
    sessions = trace.of_type(Session)
    return [name for name, actual in sessions[-1].mcp_servers.items() if actual == status] if sessions else []


def blocked_the_prompt(firing: HookFiring) -> bool:
    return firing.blocked and firing.event.startswith("UserPrompt")


def _was_halted(trace: Trace) -> bool:
    """Return whether a hook blocked the prompt or ended the turn, so that the script's calls were not made."""
    return any(firing.effect.halted or blocked_the_prompt(firing) for firing in trace.of_type(HookFiring))


def _was_stopped(call: ToolCall) -> bool:
    return call.blocked or bool(call.stopped_by)
