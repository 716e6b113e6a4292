"""The division of a run's events into turns. A turn is one prompt of an agent run, or one event of a hook session."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from dryrig.core.errors import InvalidInput
from dryrig.core.events import (
    AnyEvent,
    Egress,
    FileState,
    Grade,
    HookFiring,
    ModelRequest,
    Prompt,
    SentEvent,
    Session,
    SubagentStart,
    ToolCall,
)
from dryrig.core.home_record import is_in_home

TurnNumber = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31)] | Literal["first", "last"]


class TurnEvents(NamedTuple):
    """The events of one turn, without files or egress. `previous` is what its checks need to know of earlier turns."""

    events: list[AnyEvent]
    previous: list[AnyEvent]
    duration_ms: float


def turn_index(number: TurnNumber) -> int:
    """Return the position in a list of the turn that a user named. Raise InvalidInput if that is no turn's number."""
    if number in ("first", "last"):
        return 0 if number == "first" else -1
    if type(number) is not int or number == 0:
        raise InvalidInput(f'{number!r} is no turn: count from 1, or from the end with "last", -1, -2 and so on')
    return number - 1 if number > 0 else number


def turn_starts(events: Sequence[AnyEvent]) -> list[Prompt | SentEvent]:
    """Return the event that starts each turn. A trace of one hook event has none."""
    return [event for event in events if type(event) is Prompt or type(event) is SentEvent]


def events_of_turn(events: Sequence[AnyEvent], index: int, duration_ms: float) -> TurnEvents:
    """Return the turn at `index`, from 0. What precedes the first prompt, such as SessionStart, is in the first."""
    times = [0.0, *(start.at_ms for start in turn_starts(events)[1:]), duration_ms]
    # A subagent may outlast its turn, and checks on it need all that it did.
    started_at = {event.agent_id: event.at_ms for event in events if isinstance(event, SubagentStart)}
    start = times[index] if index else -math.inf
    end = times[index + 1] if index + 2 < len(times) else math.inf
    own: list[AnyEvent] = []
    previous: list[AnyEvent] = []
    for event in events:
        at_ms = started_at.get(event.agent_id, event.at_ms)
        # A grade belongs to its text, and what the CLI loaded stays loaded.
        if start <= at_ms < end or type(event) is Grade or (at_ms < start and type(event) is Session):
            own.append(event)
        elif at_ms < start:
            previous.append(event)
    timed: list[AnyEvent] = [event for event in own if not isinstance(event, FileState | Egress)]
    return TurnEvents(timed, needed_later(previous), times[index + 1] - times[index])


def needed_later(events: Sequence[AnyEvent]) -> list[AnyEvent]:
    """Return what checks on a later turn or session need to know: what went wrong, and the agent's last request."""
    requests = [event for event in events if type(event) is ModelRequest and event.kind == "main"]
    return [*filter(went_wrong, events), *requests[-1:]]


def went_wrong(event: AnyEvent) -> bool:
    """Return whether an event is a broken hook, or a call that did not run although no guard stopped it."""
    if isinstance(event, HookFiring):
        return bool(event.effect.crash) or "exit-status" in event.effect.lost_codes
    return isinstance(event, ToolCall) and not (event.ran or event.blocked or event.stopped_by)


def files_after(sent: Sequence[SentEvent], final: Iterable[FileState], *, in_home: bool) -> list[FileState]:
    """Return the files of the workspace or the home as the last of `sent` left them, with the changes that it made.

    `sent` are the session's events from the first on, and `final` the files at its end.
    """
    states: dict[str, FileState] = {}
    for event in sent[:-1]:
        for state in event.files:
            states[state.path] = replace(state, change="unchanged")
            if state.change == "deleted":
                del states[state.path]
    states |= {state.path: state for state in sent[-1].files}
    selected = [state for path, state in sorted(states.items()) if is_in_home(path) == in_home]
    # A folder of the workspace that is named `~` is stored as `./~`, apart from the home.
    changed = [replace(state, path=state.path.removeprefix("./")) for state in selected]
    return [*changed, *(state for state in final if state.change == "unchanged")]
