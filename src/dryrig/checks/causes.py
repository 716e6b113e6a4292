"""The likely causes of a failure, read from the trace."""

from __future__ import annotations

from collections.abc import Iterable

from dryrig.core.events import HookFiring, HookSkip, ToolCall
from dryrig.core.text import quote, shorten
from dryrig.core.trace import Trace

_MOST = 4

_FATES = {
    "ok": "ran",
    "failed": "ran and failed",
    "blocked": "was blocked by a hook",
    "denied": "was denied permission",
    "rejected": "was rejected by the CLI",
    "unfinished": "never finished",
}


def listed(items: Iterable[str], most: int = _MOST, separator: str = "\n") -> str:
    distinct = list(dict.fromkeys(items))
    more = [f"and {len(distinct) - most} more"] if len(distinct) > most else []
    return separator.join([*distinct[:most], *more])


def names(items: Iterable[str]) -> str:
    return listed(items, 12, ", ") or "none"


def the_hook(firing: HookFiring) -> str:
    return f"the {firing.event} hook" + (f" [{shorten(firing.command, 60)}]" if firing.command else "")


def hook_troubles(firings: Iterable[HookFiring]) -> list[str]:
    troubles = []
    for firing in firings:
        reasons = [firing.effect.crash] * bool(firing.effect.crash) + list(firing.effect.lost)
        troubles += [f"{the_hook(firing)}: {reason}" for reason in reasons]
    return troubles


def skips(trace: Trace) -> list[str]:
    return [f"the hook was not started: {skip.reason}" for skip in trace.of_type(HookSkip)]


def fate(call: ToolCall) -> str:
    said = f": {quote(call.result, 160)}" if call.result and call.status != "ok" else ""
    return f"{call.name} {_FATES[call.status]}{said}"


def call_troubles(trace: Trace) -> list[str]:
    return [
        fate(call) + ("; is it in allowed_tools?" if call.status == "denied" else "")
        for call in trace.of_type(ToolCall)
        if call.status != "ok"
    ]


def likely_cause(trace: Trace) -> str:
    """Everything in the run that went otherwise than its author is likely to have meant."""
    return listed([*skips(trace), *hook_troubles(trace.of_type(HookFiring)), *call_troubles(trace)])
