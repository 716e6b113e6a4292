"""`EventSpec`, which describes one hook event of one CLI, and the neutral kinds that events have."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

# The keys of a JSON answer. Each maps to a type (`object` is anything, `list` a list of strings), to a tuple of the
# allowed strings, or to a nested schema.
Schema = Mapping[str, Any]


class EventKind(Enum):
    """The moment in a session at which an event fires, whatever the CLI calls the event."""

    SESSION_START = auto()
    SESSION_END = auto()
    PROMPT = auto()
    SLASH_COMMAND = auto()  # A slash command is about to be expanded into a prompt.
    INLINE_COMMAND = auto()  # A shell command in a skill's text is about to run.
    BEFORE_MODEL = auto()
    AFTER_MODEL = auto()
    BEFORE_TOOL = auto()
    PERMISSION = auto()
    AFTER_TOOL = auto()
    AFTER_TOOL_FAILURE = auto()
    AFTER_TOOL_BATCH = auto()
    SUBAGENT_START = auto()
    SUBAGENT_STOP = auto()
    STOP = auto()
    BEFORE_COMPACTION = auto()
    AFTER_COMPACTION = auto()
    NOTIFICATION = auto()
    TASK = auto()
    OTHER = auto()

    @property
    def is_prompt(self) -> bool:
        """Whether the event comes before the user's prompt is sent."""
        return self in (EventKind.PROMPT, EventKind.SLASH_COMMAND)

    @property
    def is_guard(self) -> bool:
        """Whether the event lets a hook decide on a prompt or a tool call before it takes effect."""
        return self.is_prompt or self in (EventKind.BEFORE_TOOL, EventKind.PERMISSION, EventKind.INLINE_COMMAND)

    @property
    def is_stop(self) -> bool:
        """Whether an agent is about to stop, so that a block makes it continue."""
        return self in (EventKind.STOP, EventKind.SUBAGENT_STOP)


class Halt(Enum):
    """What happens when a hook asks to end the turn."""

    IGNORED = auto()
    INVALID = auto()  # The request is an error in the answer.
    ENDS_TURN = auto()
    BLOCKS = auto()  # The turn ends, and the action is blocked.
    ALLOWS_STOP = auto()  # The agent stops, even if a hook blocks the stop.
    REPLACES_RESULT = auto()  # The turn continues, and the reason replaces the tool's result.


@dataclass(frozen=True, kw_only=True)
class EventSpec:
    """One hook event of one CLI. Field names are the portable ones (see `dryrig.agents.hooks.portable`).

    Attributes:
        kind: When the event fires.
        native_name: The CLI's name for the event, if it is not the portable one.
        fields: The event's payload fields, each with the value to use when a test leaves it out.
        native_fields: The CLI's name for each payload field that it does not send under the portable name.
        in_turn: Whether the payload identifies a turn.
        variables: Environment variables that only this event's hooks get, as in `LaunchRules.variables`.
        hook_types: The types of hook that the CLI runs on this event.
        allows_async: Whether a hook can run in the background.
        text_field: The payload field with the free text that a hook decides on, if the event is not about a tool.
        subject: The payload field that matchers are compared with, or None if matchers are ignored.
        subjects: Every value of that field, if the CLI has a fixed list.
        name_list: Overrides `MatcherRules.name_list` for this event.
        answer: The schema of a JSON answer, or None if the CLI reads no output.
        can_block: Whether a blocking exit status or a block decision prevents the action.
        blocking_statuses: The exit statuses that ask for a block. A signal is a negative status.
        delivers_stdout: Whether plain stdout reaches the model.
        delivers_context: Whether the context in a JSON answer reaches the model.
        delivers_reason: Whether the reason for a block reaches the model.
        reason_limit: The length at which that reason is truncated, or 0 for no limit.
        on_halt: What a request to end the turn does.
        default_timeout: The seconds that the CLI waits for a hook that sets no timeout.
        max_timeout: The most seconds that the CLI waits, whatever the hook sets.
        timeout_blocks: Whether a hook that times out blocks the action.
        how_to_block: Advice on how to block this event.
        how_to_add_context: Advice on how to get text to the model from this event.
        traits: Flags that only the CLI's own code reads.
    """

    kind: EventKind = EventKind.OTHER
    native_name: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)
    native_fields: Mapping[str, str] = field(default_factory=dict)
    in_turn: bool = True
    variables: Mapping[str, str] = field(default_factory=dict)
    hook_types: Collection[str] = ("command",)
    allows_async: bool = True
    text_field: str = ""
    subject: str | None = None
    subjects: tuple[str, ...] = ()
    name_list: str = ""
    answer: Schema | None = None
    can_block: bool = False
    blocking_statuses: Container[int] = (2,)
    delivers_stdout: bool = False
    delivers_context: bool = False
    delivers_reason: bool = False
    reason_limit: int = 0
    on_halt: Halt = Halt.IGNORED
    default_timeout: float = 600.0
    max_timeout: float | None = None
    timeout_blocks: bool = False
    how_to_block: str = ""
    how_to_add_context: str = ""
    traits: Collection[Enum] = ()

    @property
    def about_tool(self) -> bool:
        """Whether the event is about one tool call."""
        return self.subject == "tool_name"

    @property
    def can_object(self) -> bool:
        """Whether a block has any effect: it prevents the action, or its reason reaches the model."""
        return self.can_block or self.delivers_reason
