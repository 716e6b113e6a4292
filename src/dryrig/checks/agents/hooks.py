"""Checks on whether hooks fired, and how they ended."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY

from dryrig.checks.agents.hook_selection import HookCheck, describe_exit, require_certainty, require_output
from dryrig.checks.agents.requests import require_end_of_stop_loop
from dryrig.checks.evidence.absence import Absence
from dryrig.checks.evidence.causes import describe_firing, hook_problems, listed
from dryrig.checks.framework.base import Assessment, Check, Count, Name
from dryrig.checks.framework.bounds import Bounds
from dryrig.core.events import Event, HookFiring, HookSkip
from dryrig.core.text import count
from dryrig.core.trace import Trace


class HookFired(HookCheck, key="hook_fired"):
    """Passes when the CLI started such a hook, at least once by default, whatever the hook then did.

    The check is inconclusive if the CLI lacks the event. An exact count or an upper bound needs the same evidence as
    `hook_not_fired`.

    Args:
        event: Only hooks for this event count, such as `PreToolUse`.
        subject: Only hooks whose matcher saw this count, such as `Bash` or `Edit|Write`.
        command: Only hooks whose command contains this text count.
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
                require_certainty(firings)
        return Assessment(met, count(len(firings), "firing"), note=listed(hook_problems(firings)), absence=absence)


class HookNotFired(HookCheck, key="hook_not_fired"):
    """Passes when the CLI started no such hook.

    The check is inconclusive if none could have fired: the CLI lacks the event, no hook has that command, a hook did
    not load, or the call that would have started it never ran. A misspelled event or subject is an error.

    Args:
        event: Only hooks for this event count, such as `PreToolUse`.
        subject: Only hooks whose matcher saw this count, such as `Bash` or `Edit|Write`.
        command: Only hooks whose command contains this text count.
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
        event: Only hooks for this event count, such as `PreToolUse`.
        subject: Only hooks whose matcher saw this count, such as `Bash` or `Edit|Write`.
        command: Only hooks whose command contains this text count.
    """

    def expectation(self) -> str:
        return f"a {self.describe_hook()} to run, and the CLI to understand it"

    def examine_firings(self, firings: list[HookFiring], trace: Trace) -> Assessment:
        if failed := [firing for firing in firings if firing.effect.crash or firing.effect.misread]:
            return Assessment(False, listed(map(describe_exit, failed)), listed(hook_problems(failed)))
        require_output(firings, trace)
        return Assessment(True, count(len(firings), "firing"), note=listed(hook_problems(firings)))


class ExitCode(Check, key="exit_code"):
    """Passes when at least one hook fired, and every hook that fired exited with this status.

    The check is inconclusive if the CLI does not show a hook's exit status. A failing status that it expects counts
    as evidence for the other checks of the case.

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
        require_output([firing for firing in firings if firing.exit_code is None], trace)
        met = all(firing.exit_code == self.status and not firing.timed_out for firing in firings)
        return Assessment(met, listed(map(describe_exit, firings)), listed(hook_problems(firings)))

    def asserted(self, trace: Trace) -> Iterable[Event]:
        firings = HookFired(self.event).firings(trace)
        return [firing for firing in firings if self.status != 0 and firing.exit_code == self.status]
