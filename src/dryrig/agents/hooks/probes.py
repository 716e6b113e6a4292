"""What the audit needs to know about a CLI in order to drive hooks that nobody has written a test for."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    from dryrig.agents.plugin import Hook
    from dryrig.core.events import HookFiring

HookEvent = dict[str, Any]
# What a hook decides on in an event. `other` has text to vary, and `none` has not.
Target = Literal["command", "read", "write", "prompt", "other", "none"]


@dataclass(frozen=True, kw_only=True)
class Role:
    """What the hooks of one event can do."""

    # It stands before a tool call or a prompt, and can refuse it.
    guards: bool
    # It can send the agent back to work.
    holds_stop: bool
    # It comes after a tool call, and its reason reaches the model.
    reviews: bool
    # Its context is meant for the very next request.
    briefs: bool
    # The model can be told something from here at all.
    reaches_model: bool
    how_to_block: str
    how_to_add_context: str
    # Exit status 2 counts only with a reason on stderr.
    needs_reason: bool = False
    # The CLI sets no limit on how often a stop may be refused.
    loops_for_ever: bool = False
    # A file's change comes in a form of the CLI's own, which a hook may misread although it handles commands well.
    recasts_writes: bool = False


@dataclass(frozen=True)
class Misread:
    """A field or variable that a hook reads in vain, and the path of the field that holds what it wants."""

    name: str
    meant: tuple[str, ...]
    is_variable: bool = False
    # The remedy, where it is more than to read `meant`.
    fix: str = ""


class HookProbing(Protocol):
    def role(self, event: str) -> Role: ...

    def why_never(self, hook: Hook) -> str | None:
        """Why no event at all starts `hook`."""

    def ordinary_events(self, hook: Hook, words: Collection[str]) -> list[HookEvent]:
        """Everyday events that `hook` fires on, the most telling first. `words` are the strings in its source."""

    def target(self, event: HookEvent) -> Target: ...

    def with_text(self, hook: Hook, event: HookEvent, target: str | None, content: str | None) -> HookEvent | None:
        """`event` about another command, path or prompt, and with other content; None if `hook` would not fire."""

    def text_of(self, event: HookEvent) -> str:
        """The command, path or prompt that `event` is about."""

    def describe(self, event: HookEvent) -> str: ...

    def files_for(self, event: HookEvent) -> dict[str, str]:
        """The files that the project holds when `event` happens."""

    def shell_event(self, command: str) -> HookEvent:
        """The event that announces a shell command before it runs."""

    def repeated(self, event: HookEvent) -> HookEvent:
        """A stop, as it comes again after a hook has refused it."""

    def misreadings(self, payload: HookEvent, words: Collection[str]) -> list[tuple[str, str, HookEvent]]:
        """Payloads as authors wrongly imagine them, each with what is really so and the fix."""

    def misread_fields(self, hooks: Sequence[Hook], reads: Collection[tuple[str, ...]], text: str) -> list[Misread]:
        """Those of the paths that `text`, the source of `hooks`, reads and that their events never have."""

    def misread_variable(self, hook: Hook, name: str) -> Misread | None:
        """Set if the CLI does not give `hook` this variable, though its name suggests so."""

    def replay(
        self, firing: HookFiring, *, is_async: bool, entry: Mapping[str, Any] | None = None
    ) -> Mapping[str, Any] | None:
        """Arguments of run_agent under which the real CLI gets this recorded output, about a harmless call.

        `entry` is the hook's own, whose keys bear on how the output is read.
        """

    def reaching(self, hook: Hook) -> Mapping[str, Any] | None:
        """Arguments of run_agent that lead to the stop that `hook` is for."""
