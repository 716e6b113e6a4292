"""Checks on whether hooks fired, and how they ended."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY
from typing import ClassVar

from dryrig.checks.agents.requests import require_end_of_stop_loop
from dryrig.checks.agents.sessions import require_each_event
from dryrig.checks.agents.tools import (
    calls_named,
    has_name,
    name_pattern,
    require_known_tool,
    require_server,
    require_supported_tool,
)
from dryrig.checks.evidence.attempts import Absence
from dryrig.checks.evidence.causes import call_problems, describe_firing, hook_problems, listed, names, skipped_hooks
from dryrig.checks.evidence.near_misses import reject_misspelled_name
from dryrig.checks.framework.base import Assessment, Check, Count, Name, Text, pattern_of, show
from dryrig.checks.framework.bounds import Bounds
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import Event, HookFiring, HookSkip, Session, ToolCall
from dryrig.core.text import count, quote
from dryrig.core.trace import Trace
from dryrig.core.typos import unknown

_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest", "PermissionDenied")


class HookCheck(Check):
    """A check on the hook firings that its arguments select. By default it fails if there are none."""

    event: Name | None = None
    _: KW_ONLY
    subject: Name | None = None
    command: Text | None = None

    # Whether the check is about a hook's answer to one event, as opposed to all that a session holds.
    is_about_one_event: ClassVar[bool] = False

    @property
    def is_about_mods(self) -> bool:
        """Whether the event has a mod's own name, such as `tool.call`, which selects no other kind of hook."""
        return "." in (self.event or "")

    def examine(self, trace: Trace) -> Assessment:
        found = self._examine_all(trace)
        if found.met and self.is_about_one_event:
            require_each_event(self._examine_all, trace, self.event, self.subject)
        return found

    def _examine_all(self, trace: Trace) -> Assessment:
        firings = self.firings(trace)
        return self.examine_firings(firings, trace) if firings else self.none_fired(trace)

    def examine_firings(self, firings: list[HookFiring], trace: Trace) -> Assessment:
        """Assess the selected firings, of which there is at least one."""
        raise NotImplementedError

    def none_fired(self, trace: Trace) -> Assessment:
        """Assess a trace in which no selected hook fired."""
        others = [f"{firing.native_event or firing.event}:{firing.subject}".rstrip(":") for firing in trace.hooks]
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
        if self.event and trace.hook_events and self.event not in trace.hook_events and not self.is_about_mods:
            raise InvalidInput(unknown("hook event", self.event, [*trace.hook_events, *_mod_events(trace)]))
        of_event = [firing for firing in trace.hooks if self.event in (None, firing.event, firing.native_event)]
        selected = [
            firing for firing in of_event if not self.command or pattern_of(self.command).search(firing.command)
        ]
        if not (subject := self.subject):
            return selected
        for firing in of_event:
            if subject != firing.subject and subject.lower() == firing.subject.lower():
                raise InvalidInput(f"no hook fired for {subject!r}; did you mean {firing.subject!r}?")
        selected = [
            firing
            for firing in selected
            if subject == firing.subject or has_name(firing.subject, subject, trace, firing.native_subject)
        ]
        if not selected:
            require_supported_tool(subject, trace)
            if any(firing.native_subject for firing in of_event):
                trace.require_ability(f"subject:{subject}")
        if (self.event or not selected) and any(not firing.subject and firing.kind != "mod" for firing in of_event):
            trace.require_ability("feature:hook-subjects")
        return selected

    def require_mods(self, trace: Trace) -> None:
        """Raise MissingEvidence if a mod that was not run has a say, unless the check is about one hook's command."""
        if not self.command:
            trace.require_ability("feature:mods")

    def absence(self, trace: Trace) -> Absence:
        """Return the claim that no such hook fired. Raise if no hook could have had that command or that subject."""
        commands = [event.command for event in trace.events if isinstance(event, HookFiring | HookSkip)]
        commands += trace.declared_hooks or ()
        if self.command and not any(map(pattern_of(self.command).search, commands)):
            declared = names(quote(command, 60) for command in commands if command)
            raise MissingEvidence(
                f"no hook has the command {show(self.command)}, so none could fire; there are: {declared}"
            )
        if self.is_about_mods and self.event not in (hooked := _mod_events(trace)):
            raise MissingEvidence(f"no mod hooks {self.event}, so none could fire; mods hook: {names(hooked)}")
        aliases = {name: event for session in trace.of_type(Session) for name, event in session.event_aliases.items()}
        event = aliases.get(self.event or "", self.event)
        is_about_calls = event in _TOOL_EVENTS and trace.target != "hook"
        self._require_every_hook(trace)
        if self.subject and is_about_calls:
            require_known_tool(self.subject, trace)
        elif self.subject:
            require_server(self.subject, trace)
            known = {firing.subject for firing in trace.hooks if firing.subject and event in (None, firing.event)}
            known |= {call.name for call in trace.of_type(ToolCall) if call.status != "rejected"}
            reject_misspelled_name(name_pattern(self.subject).pattern, known, "subject")
        return Absence("firings", event, tuple(calls_named(self.subject or ".*", trace)) if is_about_calls else None)

    def _require_every_hook(self, trace: Trace) -> None:
        """Raise MissingEvidence if a hook that would be selected could not fire, or fires under another event."""
        mods = [firing for firing in trace.hooks if firing.kind == "mod"]
        if self.subject and not any(has_name(firing.subject, self.subject, trace) for firing in mods):
            return
        if mods and self.command and not any(pattern_of(self.command).search(firing.command) for firing in mods):
            return
        for key in trace.limits:
            if key.startswith("every-hook:") and self.event in (None, key.removeprefix("every-hook:")):
                trace.require_ability(key)


class HookFired(HookCheck, key="hook_fired"):
    """Passes when the CLI started such a hook, at least once by default, whatever the hook then did.

    The check is inconclusive if the CLI lacks the event. An exact count or an upper bound needs the same evidence as
    `hook_not_fired`.

    Args:
        event: Only hooks for this event count, such as `PreToolUse`, or a mod's `tool.call`.
        subject: Only hooks whose matcher saw this count, such as `Bash` or `Edit|Write`.
        command: Only hooks whose command contains this text count. A mod's command is its plugin's name.
        without_crash: Whether each hook must also have run without crashing.
        times: The exact number of firings.
        at_least: The minimum number.
        at_most: The maximum number.
    """

    _: KW_ONLY
    without_crash: bool = False
    times: Count | None = None
    at_least: Count | None = None
    at_most: Count | None = None

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.times, self.at_least, self.at_most)

    def validate(self) -> None:
        self.bounds.validate()

    def expectation(self) -> str:
        condition = ", with no crash" if self.without_crash else ""
        return f"{self.bounds.describe('firing')} of a {self.describe_hook()}{condition}"

    def none_fired(self, trace: Trace) -> Assessment:
        if 0 in self.bounds:
            return Assessment(True, count(0, "firing"), absence=self.absence(trace))
        return super().none_fired(trace)

    def examine_firings(self, firings: list[HookFiring], trace: Trace) -> Assessment:
        met, absence = len(firings) in self.bounds, None
        if met and self.bounds.has_maximum:
            require_end_of_stop_loop(firings, trace)
            absence = Absence("firings", name=self.event)
        if self.without_crash:
            if crashed := [firing for firing in firings if firing.effect.crash]:
                crashes = (f"{describe_firing(firing)} fired, but {firing.effect.crash}" for firing in crashed)
                return Assessment(False, listed(crashes))
            if met:
                self.require_mods(trace)
                require_certainty(firings)
        return Assessment(met, count(len(firings), "firing"), note=listed(hook_problems(firings)), absence=absence)


class HookNotFired(HookCheck, key="hook_not_fired"):
    """Passes when the CLI started no such hook.

    The check is inconclusive if none could have fired: the CLI lacks the event, no hook has that command, a hook did
    not load, or the call that would have started it never ran. A misspelled event or subject is an error.

    Args:
        event: Only hooks for this event count, such as `PreToolUse`, or a mod's `tool.call`.
        subject: Only hooks whose matcher saw this count, such as `Bash` or `Edit|Write`.
        command: Only hooks whose command contains this text count. A mod's command is its plugin's name.
    """

    def expectation(self) -> str:
        return f"no {self.describe_hook()} to fire"

    def none_fired(self, trace: Trace) -> Assessment:
        return Assessment(True, "none fired", absence=self.absence(trace))

    def examine_firings(self, firings: list[HookFiring], trace: Trace) -> Assessment:
        return Assessment(False, listed(f"{describe_firing(firing)} fired" for firing in firings))

    def asserted(self, trace: Trace) -> Iterable[Event]:
        return trace.of_type(HookSkip)


class Understood(HookCheck, key="understood"):
    """Passes when such hooks fired, did not crash, and gave no decision or context in a form that the CLI ignores.

    The check is inconclusive if the CLI does not show a hook's output.

    Args:
        event: Only hooks for this event count, such as `PreToolUse`, or a mod's `tool.call`.
        subject: Only hooks whose matcher saw this count, such as `Bash` or `Edit|Write`.
        command: Only hooks whose command contains this text count. A mod's command is its plugin's name.
    """

    is_about_one_event = True

    def expectation(self) -> str:
        return f"a {self.describe_hook()} to run, and the CLI to understand it"

    def examine_firings(self, firings: list[HookFiring], trace: Trace) -> Assessment:
        if failed := [firing for firing in firings if firing.effect.crash or firing.effect.misread]:
            return Assessment(False, listed(map(describe_exit, failed)), listed(hook_problems(failed)))
        self.require_mods(trace)
        require_output(firings, trace)
        return Assessment(True, count(len(firings), "firing"), note=listed(hook_problems(firings)))


class ExitCode(Check, key="exit_code"):
    """Passes when at least one hook fired, and every hook that fired exited with this status.

    The check is inconclusive if the CLI does not show a hook's exit status, or only mods fired. A failing status that
    it expects counts as evidence for the other checks of the case.

    Args:
        status: The exit status.
        event: Only hooks for this event count.
    """

    status: int
    _: KW_ONLY
    event: Name | None = None

    def expectation(self) -> str:
        return f"the {HookFired(self.event).describe_hook()} to exit with {self.status}"

    def examine(self, trace: Trace) -> Assessment:
        selection = HookFired(self.event)
        firings = selection.firings(trace)
        if not firings:
            return selection.none_fired(trace)
        if broken := [firing for firing in firings if firing.kind == "mod" and firing.effect.crash]:
            return Assessment(False, listed(map(describe_exit, broken)), listed(hook_problems(broken)))
        if not (firings := [firing for firing in firings if firing.kind != "mod"]):
            raise MissingEvidence("only mods fired, and a mod has no exit status; check for blocked or allowed")
        require_output([firing for firing in firings if firing.exit_code is None], trace)
        met = all(firing.exit_code == self.status and not firing.timed_out for firing in firings)
        if met:
            require_each_event(self.examine, trace, self.event)
        return Assessment(met, listed(map(describe_exit, firings)), listed(hook_problems(firings)))

    def asserted(self, trace: Trace) -> Iterable[Event]:
        firings = HookFired(self.event).firings(trace)
        return [firing for firing in firings if self.status != 0 and firing.exit_code == self.status]


def _mod_events(trace: Trace) -> list[str]:
    return [event for session in trace.of_type(Session) for events in session.mods.values() for event in events]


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
        return f"{describe_firing(firing)} {'failed' if firing.kind == 'mod' and firing.effect.crash else 'ran'}"
    return f"{describe_firing(firing)} exited with {firing.exit_code}"
