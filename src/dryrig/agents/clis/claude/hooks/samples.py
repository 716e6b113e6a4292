"""Finding an event that a given hook fires on."""

from __future__ import annotations

import re
from typing import Any

from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.clis.claude.hooks.matching import why_skipped
from dryrig.agents.clis.claude.hooks.tools import PATH_KEYS, SAMPLE_INPUTS, is_mcp
from dryrig.agents.plugin import Hook


def sample_event(hook: Hook) -> dict[str, Any] | None:
    rules = EVENTS[hook.event]
    event: dict[str, Any] = {"hook_event_name": hook.event}
    if rules.subject is None or (hook.matcher in (None, "", "*") and not hook.condition):
        return None if why_skipped(hook, event) else event
    named = re.findall(r"[\w:.-]+", (hook.matcher or "").replace(".*", "example"))
    if rules.about_tool:
        named = [*SAMPLE_INPUTS, *(name for name in named if is_mcp(name) or name[:1].isupper())]
    for subject in rules.subjects or named:
        candidate = {**event, rules.subject: subject}
        if found := re.fullmatch(r"\w+\((.+)\)", hook.condition or ""):
            example = re.sub(r"\*+", "example", found[1].replace(":*", " *").replace("**/", ""))
            candidate["tool_input"] = {PATH_KEYS.get(subject, "command"): example}
        if not why_skipped(hook, candidate):
            return candidate
    return None
