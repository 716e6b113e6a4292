"""The events with which the audit drives Claude Code's hooks."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from dryrig.agents.clis.claude.hooks import inputs
from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.clis.claude.hooks.losses import how_to_add_context, how_to_block
from dryrig.agents.clis.claude.hooks.matching import why_never, why_skipped
from dryrig.agents.clis.claude.hooks.samples import sample_event
from dryrig.agents.clis.claude.hooks.tools import ALIASES, PATH_KEYS, SAMPLE_INPUTS, sample_response
from dryrig.agents.hooks.probes import HookEvent, Role, Target
from dryrig.agents.plugin import Hook
from dryrig.core.events import HookFiring
from dryrig.core.text import quote

_MAX_TOOLS = 4
_NOTE = "The meeting is on Monday.\n"
_COMMANDS = ("ls", "git status", "touch notes.txt")
_PROMPTS = ("What does this project do?", "Please add a short greeting to the start page.")
_EVERYDAY: Mapping[str, Mapping[str, str]] = {
    "Write": {"file_path": "notes.txt", "content": _NOTE},
    "Edit": {"file_path": "notes.txt", "old_string": "Friday", "new_string": "Monday"},
    "Read": {"file_path": "notes.txt"},
    "WebFetch": {"url": "https://docs.example.test/", "prompt": "Summarise the page"},
    "Agent": {"description": "Look around", "prompt": "List the files", "subagent_type": "general-purpose"},
}
_TOOL_ORDER = tuple(dict.fromkeys(("Bash", "Write", "Edit", "Read", *SAMPLE_INPUTS)))
# The field that a hook decides on, for each tool and for each event that is not about a tool.
_TOOL_TARGETS = {
    **PATH_KEYS,
    "Bash": "command",
    "Glob": "pattern",
    "Grep": "pattern",
    "WebFetch": "url",
    "WebSearch": "query",
    "Agent": "prompt",
    "Skill": "skill",
}
_CONTENTS = {"Write": "content", "Edit": "new_string", "NotebookEdit": "new_source"}
_EVENT_TARGETS = {
    "UserPromptSubmit": "prompt",
    "UserPromptExpansion": "command_args",
    "Stop": "last_assistant_message",
    "SubagentStop": "last_assistant_message",
    "Notification": "message",
    "TaskCreated": "task_subject",
    "TaskCompleted": "task_subject",
}
_STATUS = re.compile(r"(?i)(?:exit|return)_?(?:code|status)")
_REPLAYED = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")
# An entry's other keys say when and how the hook starts, which a replay decides for itself.
_KEYS_ABOUT_OUTPUT = ("onFailure", "additionalContextLimit")


class ClaudeProbing:
    why_never = staticmethod(why_never)
    misread_fields = staticmethod(inputs.misread_fields)
    misread_variable = staticmethod(inputs.misread_variable)

    def role(self, event: str) -> Role:
        rules = EVENTS[event]
        return Role(
            guards=rules.refuses in ("the call", "the command", "the prompt") or event == "PermissionRequest",
            holds_stop=rules.refuses == "the stop",
            reviews=rules.reason_lands and not rules.refuses,
            briefs=rules.plain_lands or event == "SubagentStart",
            reaches_model=rules.context_lands,
            how_to_block=how_to_block(event),
            how_to_add_context=how_to_add_context(event),
        )

    def ordinary_events(self, hook: Hook, words: Collection[str]) -> list[HookEvent]:
        rules, named = EVENTS[hook.event], {"hook_event_name": hook.event}
        events: list[HookEvent] = []
        if rules.about_tool:
            events = list(_calls(hook, words))
        elif hook.event == "UserPromptSubmit":
            events = [{**named, "prompt": prompt} for prompt in _PROMPTS]
        elif rules.subject and rules.subjects:
            fitting = [one for one in rules.subjects if not why_skipped(hook, {**named, rules.subject: one})]
            # Only a manual compaction echoes what a hook prints, which would hide that the usual one does not.
            fitting.sort(key=lambda one: one != "auto")
            events = [{**named, rules.subject: one} for one in fitting if one == fitting[0] or one in words]
        if not events and (sample := sample_event(hook)):
            events = [sample]
        return events

    def target(self, event: HookEvent) -> Target:
        tool = event.get("tool_name")
        if tool in ("Bash", "Read"):
            return "command" if tool == "Bash" else "read"
        if tool in _CONTENTS:
            return "write"
        if event["hook_event_name"] == "UserPromptSubmit":
            return "prompt"
        return "other" if tool or event["hook_event_name"] in _EVENT_TARGETS else "none"

    def with_text(self, hook: Hook, event: HookEvent, target: str | None, content: str | None) -> HookEvent | None:
        name, tool = event["hook_event_name"], event.get("tool_name")
        if not tool:
            return {**event, _EVENT_TARGETS[name]: target} if target and name in _EVENT_TARGETS else None
        given = dict(event.get("tool_input") or SAMPLE_INPUTS.get(tool, {}))
        extra: HookEvent = {}
        if content and tool in _CONTENTS:
            given[_CONTENTS[tool]] = content
        elif content and name == "PostToolUse" and tool == "Bash":
            extra["tool_response"] = {**sample_response(tool, given), "stdout": content}
        elif content and name == "PostToolUseFailure":
            extra["error"] = f"Exit code 1\n{content}"
        elif not target:
            return None
        key = _TOOL_TARGETS.get(tool, "query")
        for text in _placings(tool, given.get(key, ""), target):
            varied = {**event, **extra, "tool_input": {**given, key: text}}
            if not why_skipped(hook, varied):
                return varied
        return None

    def text_of(self, event: HookEvent) -> str:
        if tool := event.get("tool_name"):
            return str(event.get("tool_input", {}).get(_TOOL_TARGETS.get(tool, "query"), ""))
        return str(event.get(_EVENT_TARGETS.get(event["hook_event_name"], ""), ""))

    def describe(self, event: HookEvent) -> str:
        name, text = event["hook_event_name"], self.text_of(event)
        subject = event.get(EVENTS[name].subject or "")
        what = subject if EVENTS[name].about_tool and subject else f"{name} ({subject})" if subject else name
        return f"{what} {quote(text, 70)}" if text else str(what)

    def files_for(self, event: HookEvent) -> dict[str, str]:
        tool, given = event.get("tool_name", ""), event.get("tool_input", {})
        path = posixpath.normpath(given.get(PATH_KEYS.get(tool), "."))
        is_after = event["hook_event_name"] == "PostToolUse"
        if path.startswith(("/", "~", "..")) or path in (".", ".git") or (tool == "Write" and not is_after):
            return {}
        return {path: given.get(_CONTENTS.get(tool), _NOTE) if is_after else _NOTE.replace("Monday", "Friday")}

    def shell_event(self, command: str) -> HookEvent:
        return {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}

    def repeated(self, event: HookEvent) -> HookEvent:
        return {**event, "stop_hook_active": True}

    def misreadings(self, payload: HookEvent, words: Collection[str]) -> list[tuple[str, str, HookEvent]]:
        name, tool, given = payload["hook_event_name"], payload.get("tool_name", ""), payload.get("tool_input", {})
        found = list(inputs.under_other_names(payload, words))
        former = [old for old, new in ALIASES.items() if new == tool]
        for word in words:
            if tool and tool not in words and (word.lower() == tool.lower() or word in former):
                fact = f'it compares tool_name with "{word}", but the CLI sends "{tool}"'
                found.append((fact, f'compare with "{tool}"', {**payload, "tool_name": word}))
            elif tool and tool not in words and word in SAMPLE_INPUTS:
                fact = f'it compares tool_name with "{word}", but its matcher lets "{tool}" through instead'
                found.append((fact, f"add {word} to the matcher", {**payload, "tool_name": word}))
            elif word in EVENTS and name not in words:
                fact = f'it compares hook_event_name with "{word}", but it is declared for {name}'
                found.append((fact, f"declare it for {word}", {**payload, "hook_event_name": word}))
            elif (name, tool) == ("PostToolUse", "Bash") and _STATUS.fullmatch(word):
                fact = f'it looks for a failure with "{word}", but PostToolUse follows only calls that succeed'
                failed = {**payload, "tool_response": {**payload["tool_response"], word: 1}}
                found.append((fact, "declare it for PostToolUseFailure, and read `error`", failed))
        if "stop_hook_active" in words and payload.get("stop_hook_active") is False:
            fact = 'it refuses only with "stop_hook_active" true, which a first stop never is'
            found.append((fact, "let the stop through when stop_hook_active is true", self.repeated(payload)))
        if (path := given.get(PATH_KEYS.get(tool), "")).startswith(payload["cwd"] + "/"):
            relative = {**given, PATH_KEYS[tool]: posixpath.relpath(path, payload["cwd"])}
            fact = f"it expects a relative {PATH_KEYS[tool]}, but the CLI sends an absolute one"
            found.append((fact, "make the path relative to cwd before comparing", {**payload, "tool_input": relative}))
        return found

    def replay(
        self, firing: HookFiring, *, is_async: bool, entry: Mapping[str, Any] | None = None
    ) -> Mapping[str, Any] | None:
        """The call is a Read, so that no rewrite in the recorded output can make the CLI run a command."""
        if firing.event not in _REPLAYED or firing.exit_code is None or is_async:
            return None
        command = f"cat recorded/out; cat recorded/err >&2; exit {firing.exit_code}"
        kept = {key: value for key, value in (entry or {}).items() if key in _KEYS_ABOUT_OUTPUT}
        return {
            "prompt": "hello",
            "script": [{"tool": "Read", "input": {"file_path": "{cwd}/notes.txt"}}],
            "files": {"recorded/out": firing.stdout or "", "recorded/err": firing.stderr or "", "notes.txt": _NOTE},
            "settings": {"hooks": {firing.event: [{"hooks": [{"type": "command", "command": command, **kept}]}]}},
        }

    def reaching(self, hook: Hook) -> Mapping[str, Any] | None:
        if hook.event == "Stop":
            return {"prompt": "hello", "script": [{"text": "done"}]}
        if why_skipped(hook, {"agent_type": "general-purpose"}):
            return None
        call = {"tool": "Agent", "input": {**_EVERYDAY["Agent"], "run_in_background": False}}
        return {"prompt": "hello", "script": [call], "allowed_tools": ["Agent"]}


def _calls(hook: Hook, words: Collection[str]) -> Iterator[HookEvent]:
    """One call of each tool that the hook is likely to be about, then further commands."""
    named = {"hook_event_name": hook.event}
    if hook.condition and "(" in hook.condition:
        return
    tools = [tool for tool in _TOOL_ORDER if not why_skipped(hook, {**named, "tool_name": tool})]
    if len(tools) > _MAX_TOOLS:
        mentioned = {ALIASES.get(word, word) for word in words}
        tools = [tool for tool in tools if tool in mentioned or tool in ("Bash", "Write")][:_MAX_TOOLS]
    for tool in tools:
        given = {"command": _COMMANDS[0]} if tool == "Bash" else _EVERYDAY.get(tool, SAMPLE_INPUTS[tool])
        yield {**named, "tool_name": tool, "tool_input": dict(given)}
    for command in _COMMANDS[1:] if "Bash" in tools else ():
        yield {**named, "tool_name": "Bash", "tool_input": {"command": command}}


def _placings(tool: str, ordinary: str, text: str | None) -> Iterator[str]:
    """Ways to put `text` into a call, for when an `if` lets only some calls through."""
    if text is None:
        yield ordinary
        return
    if tool in PATH_KEYS:
        if len(text) > 200 or "\n" in text:
            return
        text = re.sub(r"/$", "/notes.txt", text)
    yield f"https://example.test/{text}" if tool == "WebFetch" and "://" not in text else text
    yield ordinary.replace("example", text, 1) if "example" in ordinary else f"{ordinary} {text}"
