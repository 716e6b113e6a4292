"""The base class of the checks on hooks, which selects firings by event, subject and command."""

from __future__ import annotations

from dataclasses import KW_ONLY

from dryrig.checks.agents.tool_names import (
    calls_named,
    has_name,
    name_pattern,
    require_known_tool,
    require_server,
    require_supported_tool,
)
from dryrig.checks.evidence.absence import Absence
from dryrig.checks.evidence.causes import call_problems, describe_firing, listed, names, skipped_hooks
from dryrig.checks.evidence.near_misses import reject_misspelled_name
from dryrig.checks.framework.base import Assessment, Check, Name, Text, pattern_of, show
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import HookFiring, HookSkip, ToolCall
from dryrig.core.text import quote
from dryrig.core.trace import Trace
from dryrig.core.typos import unknown

_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest", "PermissionDenied")


class HookCheck(Check):
    """A check on the hook firings that its arguments select. By default it fails if there are none."""

    event: Name | None = None
    _: KW_ONLY
    subject: Name | None = None
    command: Text | None = None

    def examine(self, trace: Trace) -> Assessment:
        firings = self.firings(trace)
        return self.examine_firings(firings, trace) if firings else self.none_fired(trace)

    def examine_firings(self, firings: list[HookFiring], trace: Trace) -> Assessment:
        """Assess the selected firings, of which there is at least one."""
        raise NotImplementedError

    def none_fired(self, trace: Trace) -> Assessment:
        """Assess a trace in which no selected hook fired."""
        others = [f"{firing.event}:{firing.subject}".rstrip(":") for firing in trace.hooks]
        observed = f"no such hook fired; these did: {names(others)}" if others else "no hook fired"
        advice = "is the hook declared for this event, and does its matcher fit?"
        return Assessment(False, observed, listed([*skipped_hooks(trace), *call_problems(trace)]) or advice)

    def describe_hook(self) -> str:
        words = f"{self.event} hook" if self.event else "hook"
        if self.subject:
            words += f" for {self.subject}"
        if self.command:
            words += f" with the command {show(self.command)}"
        return words

    def firings(self, trace: Trace) -> list[HookFiring]:
        """Return the selected firings. Raise if the selection is misspelled, or the CLI cannot show it."""
        trace.require_ability(f"event:{self.event}")
        if self.event and trace.hook_events and self.event not in trace.hook_events:
            raise InvalidInput(unknown("hook event", self.event, trace.hook_events))
        of_event = [firing for firing in trace.hooks if self.event in (None, firing.event)]
        subject = self.subject
        if not subject:
            return list(filter(self._has_command, of_event))
        for firing in of_event:
            if subject != firing.subject and subject.lower() == firing.subject.lower():
                raise InvalidInput(f"no hook fired for {subject!r}; did you mean {firing.subject!r}?")
        selected = [
            firing
            for firing in of_event
            if subject == firing.subject or has_name(firing.subject, subject, trace, firing.native_subject)
            if self._has_command(firing)
        ]
        if not selected:
            require_supported_tool(subject, trace)
            if any(firing.native_subject for firing in of_event):
                trace.require_ability(f"subject:{subject}")
        if (self.event or not selected) and any(not firing.subject for firing in of_event):
            trace.require_ability("feature:hook-subjects")
        return selected

    def _has_command(self, hook: HookFiring) -> bool:
        return self.command is None or bool(pattern_of(self.command).search(hook.command))

    def absence(self, trace: Trace) -> Absence:
        """Return the claim that no such hook fired. Raise if no hook could have had that command or that subject."""
        if self.command:
            _require_declared(self.command, trace)
        if self.subject:
            self._require_known_subject(self.subject, trace)
        elif self.event:
            trace.require_ability(f"every-hook:{self.event}")
        else:
            for key in trace.limits:
                if key.startswith("every-hook:"):
                    trace.require_ability(key)
        if self.event not in _TOOL_EVENTS or trace.target == "hook":
            return Absence("firings", name=self.event)
        return Absence("firings", name=self.event, attempts=tuple(calls_named(self.subject or ".*", trace)))

    def _require_known_subject(self, subject: str, trace: Trace) -> None:
        if self.event in _TOOL_EVENTS and trace.target != "hook":
            require_known_tool(subject, trace)
            return
        require_server(subject, trace)
        known = {firing.subject for firing in trace.hooks if firing.subject and self.event in (None, firing.event)}
        known |= {call.name for call in trace.of_type(ToolCall) if call.status != "rejected"}
        reject_misspelled_name(name_pattern(subject).pattern, known, "subject")


def _require_declared(command: Text, trace: Trace) -> None:
    commands = [event.command for event in trace.events if isinstance(event, HookFiring | HookSkip)]
    commands += trace.declared_hooks or ()
    if not any(map(pattern_of(command).search, commands)):
        declared = names(quote(other, 60) for other in commands if other)
        raise MissingEvidence(f"no hook has the command {show(command)}, so none could fire; there are: {declared}")


def require_certainty(firings: list[HookFiring]) -> None:
    """Raise MissingEvidence if the CLI does not show how one of the hooks ended."""
    for firing in firings:
        if not firing.certain:
            raise MissingEvidence(f"the CLI does not show how {describe_firing(firing)} ended; test it with run_hook")


def require_output(firings: list[HookFiring], trace: Trace) -> None:
    """Raise MissingEvidence if a hook's output is unknown. A CLI may report a misread refusal as a success."""
    require_certainty(firings)
    if any(firing.kind == "command" and firing.stdout is None for firing in firings):
        trace.require_ability("feature:hook-output")


def describe_exit(firing: HookFiring) -> str:
    if firing.timed_out:
        return f"{describe_firing(firing)} timed out"
    if firing.exit_code is None:
        return f"{describe_firing(firing)} ran"
    return f"{describe_firing(firing)} exited with {firing.exit_code}"
