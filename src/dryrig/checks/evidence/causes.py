"""Helpers that describe hooks, calls and the likely causes of a failure in the message of a check."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise

from dryrig.core.events import HookFiring, HookSkip, ModelRequest, Prompt, Reply, ToolCall
from dryrig.core.text import quote, shorten
from dryrig.core.trace import Trace

# A CLI asks about some calls, such as a write in its own folder, even if their tool is allowed.
APPROVAL_HINT = "is it in allowed_tools? If so, it may need on_permission: allow"

_STATUS_PHRASES = {
    "ok": "ran",
    "failed": "ran and failed",
    "blocked": "was blocked by a hook",
    "denied": "was denied permission",
    "rejected": "was rejected by the CLI",
    "unfinished": "never finished",
}


def listed(items: Iterable[str], most: int = 4, separator: str = "\n") -> str:
    """Join the first `most` distinct items, and say how many more there are."""
    distinct = list(dict.fromkeys(items))
    if len(distinct) > most:
        distinct[most:] = [f"and {len(distinct) - most} more"]
    return separator.join(distinct)


def names(items: Iterable[str]) -> str:
    return listed(items, 12, ", ") or "none"


def describe_firing(firing: HookFiring) -> str:
    if firing.kind == "mod":
        return f"the {firing.native_event} hook of the mod {shorten(firing.command, 60)}"
    command = f" [{shorten(firing.command, 60)}]" if firing.command else ""
    return f"the {firing.event} hook{command}"


def describe_call(call: ToolCall) -> str:
    result = f": {quote(call.result, 160)}" if call.result and call.status != "ok" else ""
    return f"{call.name} {_STATUS_PHRASES[call.status]}{result}"


def hook_problems(firings: Iterable[HookFiring]) -> list[str]:
    """Return a sentence for each crash, and for each output that had no effect."""
    return [
        f"{describe_firing(firing)}: {problem}"
        for firing in firings
        for problem in (firing.effect.crash, *firing.effect.lost)
        if problem
    ]


def skipped_hooks(trace: Trace) -> list[str]:
    return [f"the hook was not started: {skip.reason}" for skip in trace.of_type(HookSkip)]


def lacks_approval(call: ToolCall) -> bool:
    """Return whether a call was denied only because nothing approved it, and not by a rule."""
    return call.status == "denied" and not call.stopped_by


def call_problems(trace: Trace) -> list[str]:
    return [
        describe_call(call) + (f"; {APPROVAL_HINT}" if lacks_approval(call) else "")
        for call in trace.of_type(ToolCall)
        if call.status != "ok"
    ]


def unsent_prompts(trace: Trace) -> list[str]:
    """Return a sentence for each prompt that the CLI answered itself, as it does a command that fails to expand."""
    steps = [event for event in trace.events if isinstance(event, Prompt | ModelRequest | Reply)]
    return [
        f"the CLI answered {quote(prompt.text, 60)} without asking the model: {quote(reply.text, 400)}"
        for prompt, reply in pairwise(steps)
        if isinstance(prompt, Prompt) and isinstance(reply, Reply)
    ]


def likely_cause(trace: Trace) -> str:
    """Return everything in the run that its author probably did not intend."""
    hooks = [*hook_problems(trace.of_type(HookFiring)), *skipped_hooks(trace)]
    return listed([*unsent_prompts(trace), *hooks, *call_problems(trace)])
