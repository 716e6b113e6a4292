"""`interpret`, which returns the effect that a hook's exit status and output have in a CLI."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.hooks.interpretation import Interpretation
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput
from dryrig.core.events import HookEffect
from dryrig.core.typos import unknown


def interpret(
    dialect: HookDialect,
    hook: Hook,
    payload: Mapping[str, Any],
    *,
    exit_code: int | None,
    stdout: str,
    stderr: str,
    timed_out: bool = False,
) -> HookEffect:
    """Return the effect of one hook's output, as if it were the only hook on its event.

    Args:
        dialect: The CLI's hook dialect.
        hook: The hook that ran.
        payload: The event that it ran on. Any field may be missing.
        exit_code: The hook's exit status. None or negative means that a signal ended it.
        stdout: What it printed on stdout.
        stderr: What it printed on stderr.
        timed_out: Whether the CLI stopped waiting for it.

    Raises:
        InvalidInput: The CLI has no such event.
    """
    event = payload.get("hook_event_name") or hook.event
    if event not in dialect.events:
        raise InvalidInput(unknown("hook event", event, dialect.events))
    result = Interpretation(
        title=dialect.title,
        events=dialect.events,
        tools=dialect.tools,
        output=dialect.output,
        hook=hook,
        event=event,
        payload=payload,
        time_limit=dialect.timeout_of(hook, event),
        timed_out=timed_out,
    )
    result.read(exit_code, stdout, stderr)
    for step in dialect.output.steps:
        step(result)
        if result.is_final:
            break
    return result.effect()
