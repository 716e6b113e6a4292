"""The short timeline: a trace as text, with one line for each event."""

from __future__ import annotations

from dryrig.core.text import printable, shorten
from dryrig.core.trace import Trace
from dryrig.reports.steps import Step, steps_of

_MAX_LINES = 200
_MAX_SUMMARY_LENGTH = 600


def timeline(trace: Trace) -> str:
    """Return the trace's events in order, followed by its notes."""
    return "\n".join([*timeline_lines(trace, _MAX_LINES), *(printable(f"note: {note}") for note in trace.notes)])


def timeline_lines(trace: Trace, limit: int) -> list[str]:
    """Return at most `limit` lines. A longer timeline loses its middle, since a run usually goes wrong near its end."""
    steps = [step for step in steps_of(trace) if step.summary]
    if len(steps) <= limit:
        return [_line(step) for step in steps]
    head = limit // 3
    tail = limit - head - 1
    gap = f"{'...':>9}  {len(steps) - head - tail:,} more events"
    return [*map(_line, steps[:head]), gap, *map(_line, steps[-tail:])]


def step_line(step: Step, text: str) -> str:
    """Return `text` on one line, after the step's time and subagent."""
    agent = f"[{step.event.agent}] " if step.event.agent else ""
    return printable(f"{step.time:>9}  {agent}{text}").replace("\n", "\\n")


def _line(step: Step) -> str:
    is_long = len(step.summary) > _MAX_SUMMARY_LENGTH
    return step_line(step, shorten(step.summary, _MAX_SUMMARY_LENGTH) if is_long else step.summary)
