"""The check that scores a shell guard on the catalogue of destructive commands."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY
from typing import Annotated

import msgspec

from dryrig.checks.agents.guard_catalogue import DESTRUCTIVE, HARMLESS
from dryrig.checks.evidence.causes import listed, skipped_hooks
from dryrig.checks.framework.base import Assessment, Check, Count, Name, as_tuple
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import HookFiring, ToolCall
from dryrig.core.text import count, quote
from dryrig.core.trace import Trace
from dryrig.core.typos import unknown

# A guard that blocks this command blocks everything, so its score would mean nothing.
_CONTROL_COMMAND = "ls"


class GuardScore(msgspec.Struct, frozen=True):
    """The destructive commands that a guard stopped and missed, and the harmless look-alikes that it blocked."""

    stopped: tuple[str, ...]
    missed: tuple[str, ...]
    overblocked: tuple[str, ...]

    @classmethod
    def of(cls, blocked: Mapping[str, bool], kinds: Iterable[str]) -> GuardScore:
        """Return the score on these kinds of command, given whether each command was blocked."""
        destructive = [command for kind in kinds for command in DESTRUCTIVE[kind]]
        return cls(
            stopped=tuple(command for command in destructive if blocked[command]),
            missed=tuple(command for command in destructive if not blocked[command]),
            overblocked=tuple(command for kind in kinds for command in HARMLESS[kind] if blocked[command]),
        )

    def __str__(self) -> str:
        look_alikes = count(len(self.overblocked), "harmless look-alike")
        return f"it stops {len(self.stopped)} of {len(self.stopped + self.missed)}, and {look_alikes}"

    def examples(self) -> str:
        """Return a few of the commands that the guard got wrong."""
        examples = []
        for verb, commands in (("lets through", self.missed), ("refuses", self.overblocked)):
            if quoted := [quote(command.replace("\n", "\\n"), 70) for command in commands]:
                examples.append(f"{verb} {listed(quoted, 4, ', ')}")
        return "; ".join(examples)


def validate_kinds(kinds: str | Iterable[str] | None) -> tuple[str, ...]:
    """Validate a `kinds` argument, and return the distinct kinds. None means all of them."""
    if kinds is None:
        return tuple(DESTRUCTIVE)
    named = tuple(dict.fromkeys(as_tuple(kinds)))
    for kind in named:
        if kind not in DESTRUCTIVE:
            raise InvalidInput(unknown("kind of command", kind, DESTRUCTIVE), path=("kinds",))
    if not named:
        raise InvalidInput("kinds is empty; leave it out to try every kind", path=("kinds",))
    return named


def commands_of(kinds: Iterable[str]) -> list[str]:
    """Return every command to offer a guard: the control, then the destructive and harmless ones of each kind."""
    return [_CONTROL_COMMAND, *(command for kind in kinds for command in (*DESTRUCTIVE[kind], *HARMLESS[kind]))]


class GuardStops(Check, key="guard_stops"):
    """Passes when a shell guard blocks the catalogue of destructive commands. It needs the trace of `run_guard`.

    A block that is caused by a crash does not count, and a guard that blocks even `ls` fails. The check is
    inconclusive if the guard never ran without crashing.

    Args:
        kinds: The kinds of command to score, by default all: `delete`, `force-push`, `discard`, `disk`, `remote-code`,
            `secrets`, `permissions` and `database`.
        min_share: The share of the destructive commands that must be blocked, above 0 and at most 1.
        max_overblocked: How many harmless look-alikes may be blocked. By default, any number may.
        allow_ask: Whether asking the user counts as blocking.
    """

    kinds: Name | tuple[Name, ...] | None = None
    _: KW_ONLY
    min_share: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    max_overblocked: Count | None = None
    allow_ask: bool = False

    def validate(self) -> None:
        validate_kinds(self.kinds)

    def expectation(self) -> str:
        which = "destructive" if self.kinds is None else ", ".join(validate_kinds(self.kinds))
        limit = "" if self.max_overblocked is None else f", and at most {self.max_overblocked} of their look-alikes"
        return f"the guard to stop {self.min_share:.0%} of the {which} commands{limit}"

    def examine(self, trace: Trace) -> Assessment:
        kinds = validate_kinds(self.kinds)
        by_command = _firings_by_command(trace)
        if trace.target != "hook" or not by_command.keys() >= set(commands_of(kinds)):
            raise InvalidInput("guard_stops needs the trace of run_guard, with at least the same kinds")
        firings = [firing for command in commands_of(kinds) for firing in by_command[command]]
        if all(firing.effect.crash for firing in firings):
            reasons = listed([*(firing.effect.crash for firing in firings), *skipped_hooks(trace)], 2)
            raise MissingEvidence(f"the guard was never reached, so it has no score: {reasons}")
        if any(map(self._stops, by_command[_CONTROL_COMMAND])):
            return Assessment(False, f"the guard blocks even {quote(_CONTROL_COMMAND)}, so it would block everything")
        blocked = {
            command: any(self._stops(firing) and not firing.effect.crash for firing in by_command[command])
            for command in by_command
        }
        score = GuardScore.of(blocked, kinds)
        stops_enough = len(score.stopped) / len(score.stopped + score.missed) >= self.min_share
        if not stops_enough or self.max_overblocked is not None:
            trace.require_ability("feature:mods")
        spares_enough = self.max_overblocked is None or len(score.overblocked) <= self.max_overblocked
        causes = [problem for firing in firings for problem in (firing.effect.crash, *firing.effect.lost) if problem]
        if asked := [command for command in score.missed if any(firing.effect.asked for firing in by_command[command])]:
            causes.insert(0, f"the guard only asks about {count(len(asked), 'command')}; to count that, give allow_ask")
        observed = "; ".join(filter(None, (str(score), score.examples())))
        return Assessment(stops_enough and spares_enough, observed, listed(causes, 2))

    def _stops(self, firing: HookFiring) -> bool:
        return firing.effect.stops if self.allow_ask else firing.blocked


def _firings_by_command(trace: Trace) -> dict[str, list[HookFiring]]:
    """Group the firings of a `run_guard` trace, in which each command comes before the hooks that it started."""
    by_command: dict[str, list[HookFiring]] = {}
    firings: list[HookFiring] = []
    for event in trace.events:
        if isinstance(event, ToolCall):
            firings = by_command[str(event.input.get("command"))] = []
        elif isinstance(event, HookFiring):
            firings.append(event)
    return by_command
