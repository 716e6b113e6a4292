"""`interpret`, which returns the effect that a hook's exit status and output have in a CLI."""

from dryrig.agents.hooks.dialect import HookDialect, Payload
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput
from dryrig.core.events import HookEffect
from dryrig.core.typos import unknown


def interpret(
    dialect: HookDialect,
    hook: Hook,
    payload: Payload,
    *,
    exit_code: int | None,
    stdout: str,
    stderr: str,
    timed_out: bool = False,
) -> HookEffect:
    """Return the effect of a hook's output, as if it were the only hook on its event.

    `payload` may lack any field. An `exit_code` that is None or negative means that a signal ended the hook.
    """
    event = payload.get("hook_event_name") or hook.event
    if event not in dialect.events:
        raise InvalidInput(unknown("hook event", event, dialect.events))
    result = dialect.output(dialect.title, dialect.events, dialect.tools, hook, {**payload, "hook_event_name": event})
    result.run(exit_code, stdout, stderr, dialect.timeout_of(hook, event) if timed_out else None)
    return result.effect()
