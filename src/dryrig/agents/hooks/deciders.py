"""Which hooks or mods decided a tool call's permission, going by their effects."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from dryrig.core.events import Decision, HookFiring, Permission, ToolCall

# The events on which a hook has a say in whether a call runs.
GUARD_EVENTS = ("PreToolUse", "PermissionRequest")


def guards_a_call(firing: HookFiring) -> bool:
    """Return whether a hook has a say in whether its call runs, as a mod's also has on the start of a subagent."""
    return firing.event in GUARD_EVENTS or firing.native_event == "agent.spawn"


def decided_by_hooks(decision: Decision, firings: Sequence[HookFiring]) -> Permission | None:
    """Return the permission that those of a call's `firings` gave it whose effect is `decision`, if any."""
    deciding = [firing for firing in firings if _decision_of(firing) == decision]
    if not deciding:
        return None
    deliberate = [firing for firing in deciding if not firing.effect.crash]
    first, *_ = deciding = deliberate or deciding
    return Permission(
        decision,
        "mod" if first.kind == "mod" else "hook",
        name=" and ".join(dict.fromkeys(firing.command for firing in deciding if firing.command)),
        reason=first.effect.user_text or first.effect.model_text,
        crash=_crash_among(deciding),
    )


def with_crash(permission: Permission, firings: Sequence[HookFiring]) -> Permission:
    """Return the permission with any crash among a call's `firings`. No hook could have changed a denial."""
    return permission if permission.decision == "deny" else replace(permission, crash=_crash_among(firings))


def with_later_crash(call: ToolCall, crashed: Sequence[HookFiring]) -> ToolCall:
    """Return the call with a crash of its tool's guards that came to light only after its permission was read."""
    crash = _crash_among([firing for firing in crashed if guards_a_call(firing) and firing.subject == call.name])
    found = call.permission
    if not crash or found.crash or (found.decision == "deny" and found.by != "hook"):
        return call
    return replace(call, permission=replace(found, crash=crash))


def _decision_of(firing: HookFiring) -> Decision | None:
    if firing.effect.blocked:
        return "deny"
    if firing.effect.asked:
        return "ask"
    return "allow" if firing.effect.approved else None


def _crash_among(firings: Sequence[HookFiring]) -> str:
    return next((f"{firing.command}: {firing.effect.crash}" for firing in firings if firing.effect.crash), "")
