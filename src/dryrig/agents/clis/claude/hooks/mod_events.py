"""The events that a mod can hook, and the hook events that they correspond to."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from dryrig.agents.clis.claude.hooks.event_specs import EVENTS

# Firings carry the hook event's name, so that one check covers a guard whichever way it is written.
HOOK_EVENTS = {
    **dict.fromkeys(("tool.call", "tool.check", "tool.run"), "PreToolUse"),
    "prompt.submit": "UserPromptSubmit",
    "command.run": "UserPromptExpansion",
    "agent.spawn": "SubagentStart",
    "session.start": "SessionStart",
    "session.compact": "PreCompact",
    "session.end": "SessionEnd",
    "turn.complete": "Stop",
    **{f"classic.{event}": event for event in EVENTS},
}
# A hook on these also sees how the call ended, and can change the result.
AROUND_CALL = ("tool.call", "tool.run")
AFTER_CALL = ("PostToolUse", "PostToolUseFailure")
_OTHER_EVENTS = """
    tool.judge tool.describe tool.offer agent.offer agent.report prompt.section prompt.context prompt.compose
    prompt.attachment prompt.mention command.describe config.set skill.prompt attribution.text vcs.detect vcs.diff
    vcs.isolate vcs.list vcs.status vcs.release session.receive session.append session.send session.load
    session.measure session.stop session.state turn.start turn.step
"""
# What a session raises by itself. The rest are the interface's events, and the calls of other mods.
SESSION_EVENTS = (*HOOK_EVENTS, *_OTHER_EVENTS.split())
# Claude Code loads a mod only if each event is a string literal in the call that registers its hook.
_REGISTRATION = re.compile(r"""(?:[(\n]|\*/)[ \t]*+["'`](\*|!?[a-z]+\.[A-Za-z*]+)["'`]\s*+[,/]""")


def events_matching(patterns: Iterable[str]) -> tuple[str, ...]:
    """Return the session's events that names, globs such as `tool.*` and negations such as `!turn.step` select."""
    listed = list(patterns)
    return tuple(
        event
        for event in SESSION_EVENTS
        if any(fnmatchcase(event, pattern.removeprefix("!")) != pattern.startswith("!") for pattern in listed)
    )


def events_in(source: str) -> tuple[str, ...]:
    """Return the session's events that a mod's source may hook."""
    return events_matching(_REGISTRATION.findall(source))


def hook_events_of(events: Iterable[str]) -> frozenset[str]:
    """Return the hook events whose outcome a mod on these events can change."""
    listed = set(events)
    names = {HOOK_EVENTS[event] for event in listed & HOOK_EVENTS.keys()}
    return frozenset(names.union(AFTER_CALL) if listed.intersection(AROUND_CALL) else names)
