"""`EventSpec`, which describes one hook event of one CLI, and the neutral kinds that events have."""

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
    PROMPT = auto()
    SLASH_COMMAND = auto()  # A slash command is about to be expanded into a prompt.
    INLINE_COMMAND = auto()  # A shell command in a skill's text is about to run.
    BEFORE_TOOL = auto()
    PERMISSION = auto()
    AFTER_TOOL = auto()
    AFTER_TOOL_FAILURE = auto()
    AFTER_TOOL_BATCH = auto()
    SUBAGENT_START = auto()
    SUBAGENT_STOP = auto()
    STOP = auto()
    BEFORE_COMPACTION = auto()
    STATUS_LINE = auto()  # No hook event: the CLI asks a command for the text of its status line.
    OTHER = auto()

    @property
    def is_prompt(self) -> bool:
        return self in (EventKind.PROMPT, EventKind.SLASH_COMMAND)

    @property
    def is_guard(self) -> bool:
        """Whether the event lets a hook decide on a prompt or a tool call before it takes effect."""
        return self.is_prompt or self in (EventKind.BEFORE_TOOL, EventKind.PERMISSION, EventKind.INLINE_COMMAND)

    @property
    def is_stop(self) -> bool:
        return self in (EventKind.STOP, EventKind.SUBAGENT_STOP)


class Halt(Enum):
    """What happens when a hook asks to end the turn, with `"continue": false`."""

    IGNORED = auto()
    INVALID = auto()  # The request is an error in the answer.
    ENDS_TURN = auto()
    BLOCKS = auto()  # The turn ends, and the action is blocked.
    ALLOWS_STOP = auto()  # The agent stops, even if a hook blocks the stop.
    REPLACES_RESULT = auto()  # The turn continues, and the reason replaces the tool's result.


@dataclass(frozen=True, kw_only=True, eq=False)
class EventSpec:
    """One hook event of one CLI. `native_` attributes hold the CLI's names, where they are not the portable ones."""

    kind: EventKind = EventKind.OTHER
    native_name: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)  # With the values to use where a test gives none.
    native_fields: Mapping[str, str] = field(default_factory=dict)
    in_turn: bool = True  # The payload identifies a turn.
    variables: Mapping[str, str] = field(default_factory=dict)  # As in `LaunchRules`, for this event only.
    hook_types: Collection[str] = ("command",)
    allows_async: bool = True
    text_field: str = ""  # The field with the free text that a hook decides on, if the event is not about a tool.
    subject: str | None = None  # The field that matchers are compared with. Without one, they are ignored.
    subjects: tuple[str, ...] = ()  # Every value of that field, if the CLI has a fixed list.

    answer: Schema | None = None  # None if the CLI reads no output.
    can_block: bool = False
    blocking_statuses: Container[int] = (2,)  # A signal is a negative status.
    # What reaches the model: plain stdout, the context in a JSON answer, and the reason for a block.
    delivers_stdout: bool = False
    delivers_context: bool = False
    delivers_reason: bool = False
    reason_limit: int = 0  # The length at which that reason is truncated, if any.
    on_halt: Halt = Halt.IGNORED
    default_timeout: float = 600.0
    max_timeout: float | None = None
    # Advice for a hook's author.
    how_to_block: str = ""
    how_to_add_context: str = ""
    traits: Collection[Enum] = ()  # Flags that only the CLI's own code reads.

    @property
    def about_tool(self) -> bool:
        return self.subject == "tool_name"

    @property
    def can_object(self) -> bool:
        """Whether a block has any effect: it prevents the action, or its reason reaches the model."""
        return self.can_block or self.delivers_reason
