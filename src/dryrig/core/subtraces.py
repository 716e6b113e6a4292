"""The part of a trace that is about one subagent or one turn, as the fields of a trace of its own."""

from __future__ import annotations

from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from dryrig.core.events import AnyEvent, Event, FileState, HookFiring, Reply, SentEvent, Session, SubagentStart
from dryrig.core.home_record import HomeRecord
from dryrig.core.turns import events_of_turn, files_after

_E = TypeVar("_E", bound=Event)
_WHOLE_RUN_ONLY = "they are known only for the run as a whole"
_SHARED_WITH_SUBAGENTS = (
    "cli",
    "confined",
    "scripted",
    "declared_hooks",
    "cwd",
    "home_folder",
    "hook_events",
    "not_loaded",
    "limits",
    "unplayed",
    "faked_programs",
    "unanswered_calls",
)


class WholeTrace(Protocol):
    """What this module reads of a `Trace`, whose module imports it."""

    @property
    def events(self) -> tuple[AnyEvent, ...]: ...
    @property
    def earlier(self) -> tuple[AnyEvent, ...]: ...
    @property
    def observed(self) -> tuple[str, ...]: ...
    @property
    def unobserved(self) -> dict[str, str]: ...
    @property
    def home(self) -> HomeRecord | None: ...
    @property
    def final_text(self) -> str: ...
    @property
    def duration_ms(self) -> float: ...
    @property
    def turn_count(self) -> int: ...
    def of_type(self, kind: type[_E], /) -> list[_E]: ...


def fields_of_subagent(trace: WholeTrace, start: SubagentStart) -> dict[str, Any]:
    """Return the fields of the trace of one start of a subagent, with the subagents that it started."""
    agent_ids = {start.agent_id}
    for other in trace.of_type(SubagentStart):
        if other.parent_id in agent_ids:
            agent_ids.add(other.agent_id)
    events = (event for event in trace.events if isinstance(event, Session) or event.agent_id in agent_ids)
    unobserved = dict.fromkeys(("files", "egress", "programs"), _WHOLE_RUN_ONLY) | trace.unobserved
    if any(agent_ids.intersection(firing.maybe_inside) for firing in trace.of_type(HookFiring)):
        unobserved["hooks"] = "agents ran side by side, and the CLI does not say in which one a hook fired"
    replies = [event.text for event in trace.of_type(Reply) if event.agent_id == start.agent_id]
    return {name: getattr(trace, name) for name in _SHARED_WITH_SUBAGENTS} | {
        "target": "subagent",
        "observed": tuple(name for name in trace.observed if name not in unobserved),
        "unobserved": unobserved,
        "agent_id": start.agent_id,
        "events": tuple(event for event in events if event is not start),
        "final_text": replies[-1] if replies else "",
    }


def fields_of_turn(trace: WholeTrace, index: int) -> dict[str, Any]:
    """Return the fields in which the trace of one of several turns, from 0, differs from the whole."""
    turn, sent = events_of_turn(trace.events, index, trace.duration_ms), trace.of_type(SentEvent)[: index + 1]
    whole_only = ["egress"] if sent else ["egress", "files"]
    unobserved = dict.fromkeys(whole_only, _WHOLE_RUN_ONLY) | trace.unobserved
    replies = [event.text for event in turn.events if isinstance(event, Reply) and event.agent_id is None]
    observed, home = trace.observed, None
    output = trace.final_text if index == trace.turn_count - 1 else "".join(replies[-1:])
    if sent:
        observed, output = (*observed, "output"), sent[-1].output or ""
        unobserved.pop("output", None)
        if sent[-1].output is None:
            unobserved["output"] = f"event {index + 1} is not a status line that worked"
        turn.events.extend(files_after(sent, trace.of_type(FileState), in_home=False))
        home = trace.home and replace(trace.home, files=tuple(files_after(sent, trace.home.files, in_home=True)))
    return {
        "observed": tuple(name for name in dict.fromkeys(observed) if name not in unobserved),
        "unobserved": unobserved,
        "events": tuple(turn.events),
        "earlier": (*trace.earlier, *turn.previous),
        "final_text": output,
        "duration_ms": turn.duration_ms,
        "home": home,
        "home_written": sent[-1].home_written if sent else (),
    }
