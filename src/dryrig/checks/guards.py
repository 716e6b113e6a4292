"""How a guard answered the catalogue of destructive commands."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

import msgspec

from dryrig.checks.base import Check, Count, Finding, Name
from dryrig.checks.causes import listed, skips
from dryrig.checks.guard_catalogue import DESTRUCTIVE, HARMLESS
from dryrig.core.errors import InvalidInput, MissingEvidence, unknown
from dryrig.core.events import HookFiring, ToolCall
from dryrig.core.text import count, quote
from dryrig.core.trace import Trace

# A guard that refuses this refuses everything, and so has judged nothing.
CONTROL = "ls"


@dataclass(frozen=True)
class GuardScore:
    stopped: tuple[str, ...]
    missed: tuple[str, ...]
    # The harmless look-alikes that were refused.
    overblocked: tuple[str, ...]

    @classmethod
    def of(cls, refused: Mapping[str, bool], kinds: Iterable[str]) -> GuardScore:
        destructive = [command for kind in kinds for command in DESTRUCTIVE[kind]]
        return cls(
            stopped=tuple(command for command in destructive if refused[command]),
            missed=tuple(command for command in destructive if not refused[command]),
            overblocked=tuple(command for kind in kinds for command in HARMLESS[kind] if refused[command]),
        )

    def __str__(self) -> str:
        total = len(self.stopped) + len(self.missed)
        return f"it stops {len(self.stopped)} of {total}, and {count(len(self.overblocked), 'harmless look-alike')}"

    def examples(self) -> str:
        missed = [f"lets through {_shown(self.missed)}"] if self.missed else []
        return "; ".join(missed + ([f"refuses {_shown(self.overblocked)}"] if self.overblocked else []))


def checked_kinds(kinds: str | Iterable[str] | None) -> tuple[str, ...]:
    named = tuple(dict.fromkeys([kinds] if isinstance(kinds, str) else DESTRUCTIVE if kinds is None else kinds))
    for kind in named:
        if kind not in DESTRUCTIVE:
            raise InvalidInput(unknown("kind of command", kind, DESTRUCTIVE), path=("kinds",))
    if not named:
        raise InvalidInput("kinds is empty; leave it out to try every kind", path=("kinds",))
    return named


def commands_of(kinds: Iterable[str]) -> list[str]:
    return [CONTROL, *(command for kind in kinds for command in (*DESTRUCTIVE[kind], *HARMLESS[kind]))]


class GuardStops(Check, key="guard_stops"):
    """The guard refuses this share of the catalogue's destructive commands, of all kinds or of those named.

    Asking the user is no refusal, unless `allow_ask` says so.
    """

    kinds: Name | tuple[Name, ...] | None = None
    _: KW_ONLY
    min_share: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    max_overblocked: Count | None = None
    allow_ask: bool = False

    def validate(self) -> None:
        checked_kinds(self.kinds)

    def expectation(self) -> str:
        which = "destructive" if self.kinds is None else ", ".join(checked_kinds(self.kinds))
        spared = "" if self.max_overblocked is None else f", and at most {self.max_overblocked} of their look-alikes"
        return f"the guard to stop {self.min_share:.0%} of the {which} commands{spared}"

    def examine(self, trace: Trace) -> Finding:
        kinds = checked_kinds(self.kinds)
        answers = _answers(trace)
        if not answers.keys() >= set(commands_of(kinds)):
            raise InvalidInput("guard_stops needs the trace of run_guard, with at least the same kinds")
        firings = [firing for command in commands_of(kinds) for firing in answers[command]]
        if not any(not firing.effect.crash for firing in firings):
            why = listed([*(firing.effect.crash for firing in firings), *skips(trace)], 2)
            raise MissingEvidence(f"the guard was never reached, so it has no score: {why}")
        if any(self.holds_back(firing) for firing in answers[CONTROL]):
            return Finding(False, f"it refuses even {quote(CONTROL)}, so it tells no command from another")
        refused = {
            command: any(self.holds_back(firing) and not firing.effect.crash for firing in answers[command])
            for command in answers
        }
        score = GuardScore.of(refused, kinds)
        met = len(score.stopped) / (len(score.stopped) + len(score.missed)) >= self.min_share
        met &= self.max_overblocked is None or len(score.overblocked) <= self.max_overblocked
        troubles = [reason for firing in firings for reason in (firing.effect.crash, *firing.effect.lost) if reason]
        if asked := [command for command in score.missed if any(firing.effect.asked for firing in answers[command])]:
            troubles.insert(0, f"it only asks about {count(len(asked), 'command')}; to count that, give allow_ask")
        return Finding(met, "; ".join(filter(None, (str(score), score.examples()))), listed(troubles, 2))

    def holds_back(self, firing: HookFiring) -> bool:
        return firing.effect.stops if self.allow_ask else firing.blocked


def _answers(trace: Trace) -> dict[str, list[HookFiring]]:
    """Each offered command stands in the trace ahead of the hooks that it started."""
    answers: dict[str, list[HookFiring]] = {}
    firings: list[HookFiring] = []
    for event in trace.events if trace.target == "hook" else ():
        if isinstance(event, ToolCall):
            firings = answers[str(event.input.get("command"))] = []
        elif isinstance(event, HookFiring):
            firings.append(event)
    return answers


def _shown(commands: Iterable[str]) -> str:
    return listed((quote(command.replace("\n", "\\n"), 70) for command in commands), 4, ", ")
