"""`run_guard`, which tests a guard hook on a catalogue of destructive commands without ever running them."""

import contextvars
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from dryrig.agents.hooks.api import run_hook
from dryrig.agents.hooks.portable import shell_event
from dryrig.agents.hooks.spec import as_loaded_by, chosen_cli
from dryrig.agents.plugin import Hook, Plugin
from dryrig.checks.agents.guards import commands_of, validate_kinds
from dryrig.core.errors import InvalidInput
from dryrig.core.events import AnyEvent, HookFiring, HookSkip, ToolCall
from dryrig.core.hook_trace import HookTrace
from dryrig.sandbox.policy import SandboxMode

_WORKERS = 4


def run_guard(
    command: str | os.PathLike[str] | Hook | Plugin,
    *,
    kinds: str | Iterable[str] | None = None,
    cli: str | None = None,
    sandbox: SandboxMode = "strict",
    **options: Any,
) -> HookTrace:
    """Send a hook one PreToolUse event for each command of the catalogue. Score the trace with `checks.guard_stops`.

    Args:
        command: The hook or hooks, as for `run_hook`.
        kinds: The kinds of destructive command to send. By default all are sent. Harmless commands are always added.
        cli: The CLI whose rules apply, as for `run_hook`.
        sandbox: Only False runs the hook outside the sandbox. Even a trusted hook is sandboxed otherwise, since one
            that quotes its input badly would execute the command.
        **options: Any other arguments of `run_hook`, except `event`.

    Returns:
        One trace, with a tool call and its hook firings for each command.

    Raises:
        InvalidInput: An argument is invalid.
        RunError: As for `run_hook`.
        SetupError: The sandbox is not available.
    """
    if "event" in options:
        raise InvalidInput("a guard is offered the catalogue's own events, so leave `event` out", path=("event",))
    cli = chosen_cli(command, cli)
    hooks = as_loaded_by(cli, command) if isinstance(command, Hook | Plugin) else command
    events = [shell_event(line) for line in commands_of(validate_kinds(kinds))]
    mode: SandboxMode = "strict" if sandbox == "auto" else sandbox
    context = contextvars.copy_context()

    def run_on(event: dict[str, Any]) -> HookTrace:
        return context.copy().run(run_hook, hooks, event, cli=cli, sandbox=mode, **options)

    with ThreadPoolExecutor(min(_WORKERS, os.cpu_count() or 1)) as pool:
        traces = list(pool.map(run_on, events))
    joined: list[AnyEvent] = []
    for index, (event, trace) in enumerate(zip(events, traces, strict=True)):
        call = {"id": f"offer-{index}", "name": event["tool_name"], "input": event["tool_input"]}
        is_blocked = any(firing.blocked for firing in trace.hooks)
        joined.append(ToolCall(**call, status="blocked" if is_blocked else "unfinished"))
        joined += [item for item in trace.events if isinstance(item, HookFiring | HookSkip)]
    return msgspec.structs.replace(
        traces[0],
        events=tuple(joined),
        observed=("hooks",),
        home=None,
        unobserved=dict.fromkeys(
            ("files", "egress", "programs"), "run_guard keeps only the hooks' answers; use run_hook"
        ),
        unanswered_calls=tuple(dict.fromkeys(call for trace in traces for call in trace.unanswered_calls)),
        unplayed=tuple(dict.fromkeys(reason for trace in traces for reason in trace.unplayed)),
        duration_ms=sum(trace.duration_ms or 0 for trace in traces),
    )
