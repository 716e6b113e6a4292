"""The events with which the audit drives Codex's hooks. They are written as for Claude Code, and translated."""

from __future__ import annotations

import dataclasses
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dryrig.agents.clis.claude.hooks import inputs
from dryrig.agents.clis.claude.hooks.probing import ClaudeProbing
from dryrig.agents.clis.codex.hooks import payloads, tools
from dryrig.agents.clis.codex.hooks.events import EVENTS
from dryrig.agents.clis.codex.hooks.losses import how_to_add_context, how_to_block
from dryrig.agents.clis.codex.hooks.matching import why_never, why_skipped
from dryrig.agents.hooks.probes import HookEvent, Misread, Role
from dryrig.agents.plugin import Hook
from dryrig.core.events import HookFiring

_EVERYDAY_TOOLS = ("Bash", "Write", "Edit", "Agent")
_EDIT_FIELDS = ("file_path", "content", "new_string", "old_string", "edits")
_KNOWS_PATCHES = re.compile(r"apply_patch|Begin Patch|(?:Add|Update|Delete|\)|\*) File\b")
_READ_THE_PATCH = 'read the paths from the "*** Add File:" and "*** Update File:" lines of tool_input.command'
_IN_PLACE_OF = {
    "CLAUDE_PROJECT_DIR": ("$PWD",),
    "CLAUDE_CODE_SESSION_ID": ("session_id",),
    "CLAUDE_ENV_FILE": (),
}


class CodexProbing(ClaudeProbing):
    why_never = staticmethod(why_never)

    def role(self, event: str) -> Role:
        rules = EVENTS[event]
        return Role(
            guards=rules.refuses in ("the call", "the prompt"),
            holds_stop=rules.refuses == "the stop",
            reviews=rules.reason_lands and not rules.refuses,
            briefs=rules.plain_lands,
            reaches_model=rules.context_lands,
            how_to_block=how_to_block(event),
            how_to_add_context=how_to_add_context(event),
            needs_reason=bool(rules.refuses or rules.reason_lands),
            loops_for_ever=rules.refuses == "the stop",
            recasts_writes=rules.about_tool,
        )

    def ordinary_events(self, hook: Hook, words: Collection[str]) -> list[HookEvent]:
        if why_never(hook):
            return []
        rules, named = EVENTS[hook.event], {"hook_event_name": hook.event}
        subjects = rules.subjects or re.findall(r"[\w:.-]+", (hook.matcher or "").replace(".*", "example"))
        fitting = [one for one in subjects if rules.subject and not why_skipped(hook, {**named, rules.subject: one})]
        if rules.about_tool:
            seen = [tool for tool in _EVERYDAY_TOOLS if not why_skipped(hook, {**named, "tool_name": tool})]
            if seen:
                return super().ordinary_events(Hook(event=hook.event, command="", matcher="|".join(seen[:3])), words)
        elif hook.event == "UserPromptSubmit":
            return super().ordinary_events(_unfiltered(hook), words)
        if not fitting:
            return [named] if rules.subject is None or hook.matcher in (None, "", "*") else []
        return [{**named, str(rules.subject): one} for one in fitting if one == fitting[0] or one in words]

    def with_text(self, hook: Hook, event: HookEvent, target: str | None, content: str | None) -> HookEvent | None:
        varied = super().with_text(_unfiltered(hook), event, target, content)
        return varied if varied and not why_skipped(hook, varied) else None

    def describe(self, event: HookEvent) -> str:
        name = event["hook_event_name"]
        return str(name) if name.endswith("ModelRequest") else super().describe(event)

    def misreadings(self, payload: HookEvent, words: Collection[str]) -> list[tuple[str, str, HookEvent]]:
        given = payload.get("tool_input", {})
        files = tools.patched_files(given.get("command")) if payload.get("tool_name") == tools.PATCH else []
        if not files:
            return super().misreadings(payload, words)
        text = "\n".join(line[1:] for line in given["command"].split("\n") if line.startswith("+"))
        imagined = {"file_path": posixpath.join(payload["cwd"], files[0][1]), "content": text, "new_string": text}
        fact = "it expects Write or Edit with a file_path, but Codex sends apply_patch with only the patch"
        tool = tools.trace_name(tools.PATCH, given)
        return [(fact, _READ_THE_PATCH, {**payload, "tool_name": tool, "tool_input": imagined})]

    @staticmethod
    def misread_fields(hooks: Sequence[Hook], reads: Collection[tuple[str, ...]], text: str) -> list[Misread]:
        live = [hook for hook in hooks if not why_never(hook)]
        real = {name for hook in live for name in payloads.possible_fields(hook.event)}
        shared = [_unfiltered(hook) for hook in live if not hook.event.endswith("ModelRequest")]
        doubtful = [path for path in reads if path[0] not in real]
        found = [one for one in inputs.misread_fields(shared, doubtful, text) if set(one.meant[:1]) <= real]
        sees_edits = any(
            EVENTS[hook.event].about_tool and not why_skipped(hook, {"tool_name": tools.PATCH}) for hook in live
        )
        wanted = [path[1] for path in reads if path[0] == "tool_input" and path[1:2] and path[1] in _EDIT_FIELDS]
        falls_back = re.search(r"""["'.{,] ?command\b""", text)
        if sees_edits and wanted and not _KNOWS_PATCHES.search(text) and not falls_back:
            found.append(Misread(f"tool_input.{wanted[0]}", ("tool_input", "command"), fix=_READ_THE_PATCH))
        return found

    @staticmethod
    def misread_variable(hook: Hook, name: str) -> Misread | None:
        if name in _IN_PLACE_OF or name.startswith("CLAUDE_PLUGIN_OPTION_"):
            fix = f"give it a default, as in ${{{name}:-{'$PWD' if name == 'CLAUDE_PROJECT_DIR' else '...'}}}"
            return Misread(name, _IN_PLACE_OF.get(name, ()), is_variable=True, fix=fix)
        if why_never(hook) or hook.event.endswith("ModelRequest"):
            return None
        found = inputs.misread_variable(hook, name)
        return dataclasses.replace(found, meant=("$PWD",)) if found and "$CLAUDE_PROJECT_DIR" in found.meant else found

    def replay(
        self, firing: HookFiring, *, is_async: bool, entry: Mapping[str, Any] | None = None
    ) -> Mapping[str, Any] | None:
        """The call must be a command, so a recorded rewrite, which Codex would run, is never replayed."""
        arguments = super().replay(firing, is_async=is_async, entry=entry)
        if arguments is None or re.search(r"updatedInput|\\u00[4-7]", firing.stdout or ""):
            return None
        return {**arguments, "script": [{"tool": "Bash", "input": {"command": "true"}}], "allowed_tools": ["Bash"]}

    def reaching(self, hook: Hook) -> Mapping[str, Any] | None:
        return None if why_skipped(hook, {"agent_type": "default"}) else super().reaching(_unfiltered(hook))


def _unfiltered(hook: Hook) -> Hook:
    return dataclasses.replace(hook, matcher=None, condition=None)
