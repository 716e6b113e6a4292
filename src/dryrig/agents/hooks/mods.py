"""What `run_hook` says about a plugin's mod, which it cannot run."""

from __future__ import annotations

from collections.abc import Collection

from msgspec.structs import replace

from dryrig.agents.plugin import Plugin
from dryrig.core.errors import RunError
from dryrig.core.hook_trace import HookTrace


def with_mods_left_out(trace: HookTrace, plugin: Plugin, events: Collection[str]) -> HookTrace:
    """Return the trace of a plugin's other hooks, in which no check passes because a mod on `events` did nothing.

    Raises RunError if no other hook ran, since the mod is then all that there is to test.
    """
    hooked = {event: mod.name for event in events for mod in plugin.mods if event in mod.hook_events}
    if not hooked:
        return trace
    event, name = next(iter(hooked.items()))
    reason = (
        f"the mod of {name} acts on {event}, and only the CLI itself can run a mod; "
        "use run_agent or an `agent:` case whose script causes the event, or list calls in a `permissions:` case"
    )
    if not any(firing.event in hooked for firing in trace.hooks):
        raise RunError(reason)
    return replace(trace, not_loaded=(*trace.not_loaded, reason), limits=trace.limits | {"feature:mods": reason})
