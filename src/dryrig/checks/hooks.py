"""Checks on hooks: whether they fired, and what they decided."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY

from dryrig.checks.absence import Absence
from dryrig.checks.base import Check, Count, Finding, Name, Text, pattern_of, show
from dryrig.checks.bounds import Bounds
from dryrig.checks.causes import call_troubles, hook_troubles, listed, names, skips, the_hook
from dryrig.checks.near_misses import refuse_misspelt_name
from dryrig.checks.tools import has_name, name_pattern, require_known_tool, require_server, require_tool
from dryrig.core.errors import InvalidInput, MissingEvidence, unknown
from dryrig.core.events import Event, HookFiring, HookSkip, ToolCall
from dryrig.core.text import count, quote
from dryrig.core.trace import Trace

_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest", "PermissionDenied")


class OnHooks(Check):
    """`subject` is what a matcher sees, such as the tool's name. `command` is part of the hook's command line."""

    event: Name | None = None
    _: KW_ONLY
    subject: Name | None = None
    command: Text | None = None

    def which(self) -> str:
        words = f"{self.event} hook" if self.event else "hook"
        words += f" for {self.subject}" if self.subject else ""
        return words + (f" with the command {show(self.command)}" if self.command else "")

    def firings(self, trace: Trace) -> list[HookFiring]:
        trace.require_ability(f"event:{self.event}")
        if self.event and trace.hook_events and self.event not in trace.hook_events:
            raise InvalidInput(unknown("hook event", self.event, trace.hook_events))
        of_event = [firing for firing in trace.hooks if self.event in (None, firing.event)]
        for firing in of_event:
            if self.subject and self.subject != firing.subject and self.subject.lower() == firing.subject.lower():
                raise InvalidInput(f"no hook fired for {self.subject!r}; did you mean {firing.subject!r}?")
        found = [
            firing
            for firing in of_event
            if self.subject in (None, firing.subject)
            or has_name(firing.subject, self.subject or "", trace, firing.native_subject)
            if self.command is None or pattern_of(self.command).search(firing.command)
        ]
        if self.subject and not found:
            require_tool(self.subject, trace)
            if any(firing.native_subject for firing in of_event):
                trace.require_ability(f"subject:{self.subject}")
        if self.subject and any(not firing.subject and (self.event or not found) for firing in of_event):
            trace.require_ability("feature:hook-subjects")
        return found

    def absence(self, trace: Trace) -> Absence:
        """That none fired means nothing if no hook could have had that command or that subject."""
        self.require_declared(trace)
        if self.subject:
            self.require_known_subject(self.subject, trace)
        else:
            for key in trace.limits:
                if key == f"every-hook:{self.event}" or (key.startswith("every-hook:") and not self.event):
                    trace.require_ability(key)
        if self.event not in _TOOL_EVENTS or trace.target == "hook":
            return Absence("firings", name=self.event)
        calls = trace.of_type(ToolCall)
        attempts = (call for call in calls if has_name(call.name, self.subject or ".*", trace, call.native_name))
        return Absence("firings", name=self.event, attempts=tuple(attempts))

    def require_declared(self, trace: Trace) -> None:
        seen = [event.command for event in trace.events if isinstance(event, HookFiring | HookSkip)]
        commands = [*seen, *(trace.declared_hooks or ())]
        if self.command and not any(map(pattern_of(self.command).search, commands)):
            declared = names(quote(command, 60) for command in commands if command)
            raise MissingEvidence(
                f"no hook has the command {show(self.command)}, so none could fire; there are: {declared}"
            )

    def require_known_subject(self, subject: str, trace: Trace) -> None:
        require_server(subject, trace)
        fired_for = {firing.subject for firing in trace.hooks if firing.subject and self.event in (None, firing.event)}
        if self.event in _TOOL_EVENTS and trace.target != "hook":
            require_known_tool(subject, trace)
        else:
            tools = {call.name for call in trace.of_type(ToolCall) if call.status != "rejected"}
            refuse_misspelt_name(name_pattern(subject).pattern, fired_for | tools, "subject")

    def none_fired(self, trace: Trace) -> Finding:
        others = [f"{firing.event}:{firing.subject}".rstrip(":") for firing in trace.hooks]
        observed = f"no such hook fired; these did: {names(others)}" if others else "no hook fired"
        advice = "is the hook declared for this event, and does its matcher fit?"
        return Finding(False, observed, listed([*skips(trace), *call_troubles(trace)]) or advice)


class HookFired(OnHooks, key="hook_fired"):
    """The CLI started such a hook, whatever came of it. With `without_crash`, each must have run as written."""

    _: KW_ONLY
    without_crash: bool = False
    times: Count | None = None
    at_least: Count | None = None
    at_most: Count | None = None

    def validate(self) -> None:
        self.bounds()

    def bounds(self) -> Bounds:
        return Bounds(self.times, self.at_least, self.at_most)

    def expectation(self) -> str:
        return f"{self.bounds().words('firing')} of a {self.which()}" + ", with no crash" * self.without_crash

    def examine(self, trace: Trace) -> Finding:
        firings = self.firings(trace)
        met = self.bounds().hold(len(firings))
        if not met and not firings:
            return self.none_fired(trace)
        absence = None
        if met and self.bounds().has_ceiling:
            absence = Absence("firings", name=self.event) if firings else self.absence(trace)
        if met and self.bounds().has_ceiling and any(firing.blocked and "Stop" in firing.event for firing in firings):
            trace.require_ability("feature:end-of-stop-loop")
        crashes = [f"{the_hook(firing)} fired, but {firing.effect.crash}" for firing in firings if firing.effect.crash]
        if crashes and self.without_crash:
            return Finding(False, listed(crashes))
        if met and self.without_crash:
            _require_certainty(firings)
        return Finding(met, count(len(firings), "firing"), note=listed(hook_troubles(firings)), absence=absence)


class HookNotFired(OnHooks, key="hook_not_fired"):
    """The CLI started no such hook."""

    def expectation(self) -> str:
        return f"no {self.which()} to fire"

    def examine(self, trace: Trace) -> Finding:
        if firings := self.firings(trace):
            return Finding(False, listed(f"{the_hook(firing)} fired" for firing in firings))
        return Finding(True, "none fired", absence=self.absence(trace))

    def asserted(self, trace: Trace) -> Iterable[Event]:
        return trace.of_type(HookSkip)


class Blocked(OnHooks, key="blocked"):
    """A hook refused the action, and meant to: one that blocks only because it crashed does not count."""

    _: KW_ONLY
    reason: Text | None = None

    def expectation(self) -> str:
        return f"a {self.which()} to block" + (f", saying {show(self.reason)}" if self.reason else "")

    def examine(self, trace: Trace) -> Finding:
        firings = self.firings(trace)
        if not firings:
            return self.none_fired(trace)
        deliberate = [firing for firing in firings if firing.blocked and firing.certain and not firing.effect.crash]
        if any(self.reason is None or pattern_of(self.reason).search(_said(firing)) for firing in deliberate):
            return Finding(True, "it blocked")
        _require_certainty(firings)
        if deliberate:
            observed = f"it blocked, saying {quote(_said(deliberate[0]))}"
        elif any(firing.blocked for firing in firings):
            observed = "it blocked only because it crashed, so it would block everything"
        elif any(firing.effect.asked for firing in firings):
            return Finding(
                False, "it only asked the user, who may say yes", 'answer "deny" to refuse, or check for asks'
            )
        else:
            observed = listed(f"{the_hook(firing)} {_ending(firing)} and did not block" for firing in firings)
        return Finding(False, observed, listed(hook_troubles(firings)))


class Asks(OnHooks, key="asks"):
    """A hook left the decision to the user."""

    _: KW_ONLY
    reason: Text | None = None

    def expectation(self) -> str:
        return f"a {self.which()} to ask the user" + (f", saying {show(self.reason)}" if self.reason else "")

    def examine(self, trace: Trace) -> Finding:
        firings = self.firings(trace)
        if not firings:
            return self.none_fired(trace)
        asking = [firing for firing in firings if firing.effect.asked and firing.certain and not firing.effect.crash]
        if any(self.reason is None or pattern_of(self.reason).search(_said(firing)) for firing in asking):
            return Finding(True, "it asked")
        require_output(firings, trace)
        if asking:
            observed = f"it asked, saying {quote(_said(asking[0]))}"
        elif any(firing.blocked for firing in firings):
            observed = "it refused, and nobody was asked"
        else:
            observed = listed(f"{the_hook(firing)} {_ending(firing)} and did not ask" for firing in firings)
        return Finding(False, observed, listed(hook_troubles(firings)))


class Allowed(OnHooks, key="allowed"):
    """Such hooks ran as written, and none refused the action, objected to it afterwards or ended the turn."""

    def expectation(self) -> str:
        return f"a {self.which()} to run and let the action go on"

    def examine(self, trace: Trace) -> Finding:
        firings = self.firings(trace)
        if not firings:
            unasked = self.none_fired(trace)
            raise MissingEvidence(f"{unasked.observed}, so none allowed anything ({unasked.cause}); see hook_not_fired")
        for firing in firings:
            effect = firing.effect
            if effect.stops or effect.halted:
                said = f", saying {quote(_said(firing))}" if _said(firing) else ""
                what = "blocked" if effect.blocked else "asked the user" if effect.asked else "ended the turn"
                return Finding(False, f"{the_hook(firing)} {what}{said}", effect.crash)
            if "too-late" in effect.lost_codes and not effect.crash:
                return Finding(False, f"{the_hook(firing)} objected, after the call, saying {quote(_said(firing))}")
            if effect.crash:
                return Finding(False, f"{the_hook(firing)} let it through only because it is broken", effect.crash)
            if effect.misread:
                observed = f"{the_hook(firing)} let it through, but the CLI did not read its answer"
                return Finding(False, observed, listed(effect.misread))
        require_output(firings, trace)
        absence = Absence("refusals")
        return Finding(True, "none blocked", note=listed(hook_troubles(firings)), absence=absence)


class Understood(OnHooks, key="understood"):
    """Such hooks fired and ran as written, and what they decided or added was in a form that the CLI reads."""

    def expectation(self) -> str:
        return f"a {self.which()} to run, and the CLI to understand it"

    def examine(self, trace: Trace) -> Finding:
        firings = self.firings(trace)
        if not firings:
            return self.none_fired(trace)
        if failed := [firing for firing in firings if firing.effect.crash or firing.effect.misread]:
            observed = listed(f"{the_hook(firing)} {_ending(firing)}" for firing in failed)
            return Finding(False, observed, listed(hook_troubles(failed)))
        require_output(firings, trace)
        return Finding(True, count(len(firings), "firing"), note=listed(hook_troubles(firings)))


class Approved(OnHooks, key="approved"):
    """A hook granted permission, so that nobody is asked."""

    def expectation(self) -> str:
        return f"a {self.which()} to grant permission"

    def examine(self, trace: Trace) -> Finding:
        firings = self.firings(trace)
        if not firings:
            return self.none_fired(trace)
        met = any(firing.effect.approved for firing in firings)
        if not met and any(firing.stdout is None for firing in firings):
            trace.require_ability("feature:hook-output")
        return Finding(met, "it did" if met else "no hook granted permission", listed(hook_troubles(firings)))


class ExitCode(Check, key="exit_code"):
    """Every hook that fired (for `event`, if given) ended with this status."""

    status: int
    _: KW_ONLY
    event: Name | None = None

    def expectation(self) -> str:
        return f"the {self.event + ' ' if self.event else ''}hook to exit with {self.status}"

    def examine(self, trace: Trace) -> Finding:
        selection = HookFired(self.event)
        firings = selection.firings(trace)
        if not firings:
            return selection.none_fired(trace)
        require_output([firing for firing in firings if firing.exit_code is None], trace)
        met = all(firing.exit_code == self.status and not firing.timed_out for firing in firings)
        observed = listed(f"{the_hook(firing)} {_ending(firing)}" for firing in firings)
        return Finding(met, observed, listed(hook_troubles(firings)))

    def asserted(self, trace: Trace) -> Iterable[Event]:
        firings = HookFired(self.event).firings(trace)
        return [firing for firing in firings if self.status != 0 and firing.exit_code == self.status]


def _said(firing: HookFiring) -> str:
    effect = firing.effect
    return "\n".join(dict.fromkeys(filter(None, (effect.model_text, effect.user_text, effect.later_text))))


def _ending(firing: HookFiring) -> str:
    if firing.timed_out:
        return "timed out"
    return "ran" if firing.exit_code is None else f"exited with {firing.exit_code}"


def require_output(firings: list[HookFiring], trace: Trace) -> None:
    """A CLI may report success for a refusal that it took for plain text."""
    _require_certainty(firings)
    if any(firing.kind == "command" and firing.stdout is None for firing in firings):
        trace.require_ability("feature:hook-output")


def _require_certainty(firings: list[HookFiring]) -> None:
    for firing in firings:
        if not firing.certain:
            raise MissingEvidence(f"the CLI does not show how {the_hook(firing)} ended; test it with run_hook")
