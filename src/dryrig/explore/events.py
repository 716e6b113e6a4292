"""`EventFactory`, which builds the events for one hook from its CLI's hook dialect."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal

from dryrig.agents.hooks import matching
from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.hooks.events import EventKind
from dryrig.agents.hooks.tools import ToolKind, ToolSpec, is_mcp
from dryrig.agents.plugin import Hook
from dryrig.core.text import quote
from dryrig.explore.examples import regex_examples
from dryrig.explore.payloads import Payloads
from dryrig.explore.scenario import HookEvent, leaves, put_into

# What a hook decides on in an event. `other` is any other text, and `none` means that the event has no text.
Target = Literal["command", "read", "write", "prompt", "other", "none"]
FILE_TARGETS = ("read", "write")

_MAX_TOOLS = 4
_MAX_PATH = 200
_OUTER_PATH = re.compile(r"^(?:/\S*$|/[^\s/]+/|(?:\S*/)?\.\.(?:/|$))", re.MULTILINE)
_NOTE, _OLD_NOTE = "The meeting is on Monday.\n", "The meeting is on Friday.\n"
_OUTPUT, _ANSWER = "Three entries", "Here is the summary."
_WITH_OUTPUT = (ToolKind.SHELL, ToolKind.READ, ToolKind.WEB_FETCH)
_COMMANDS = ("ls", "git status", "touch notes.txt")
_PROMPTS = ("What does this project do?", "Please add a short greeting to the start page.")
# Harmless calls, in the order in which they are tried. Other tools get their sample input.
_ORDINARY_INPUTS = {
    ToolKind.SHELL: {"command": _COMMANDS[0]},
    ToolKind.WRITE: {"file_path": "notes.txt", "content": _NOTE},
    ToolKind.EDIT: {"file_path": "notes.txt", "old_string": "Friday", "new_string": "Monday"},
    ToolKind.READ: {"file_path": "notes.txt"},
    ToolKind.NOTEBOOK_EDIT: {},
    ToolKind.FIND_FILES: {},
    ToolKind.SEARCH_TEXT: {},
    ToolKind.WEB_FETCH: {"url": "https://docs.example.test/"},
    ToolKind.WEB_SEARCH: {},
    ToolKind.SUBAGENT: {"description": "Look around", "prompt": "List the files", "subagent_type": "general-purpose"},
    ToolKind.SKILL: {},
}


class EventFactory(Payloads):
    """Builds, varies and describes the events of one hook, and says what the hook can do on them."""

    def __init__(
        self, dialect: HookDialect, hook: Hook, others: Sequence[Hook] = (), *, stays_inside: bool = False
    ) -> None:
        super().__init__(dialect, hook, others)
        self._stays_inside = stays_inside  # It builds no event about a path outside the project.
        spec = self.spec
        self.is_guard = spec.kind.is_guard  # The hook comes before a tool call or a prompt, and can block it.
        self.is_stop = spec.kind.is_stop  # It can send the agent back to work.
        # It comes after a tool call, and its objection reaches the model.
        self.is_review = spec.delivers_reason and not spec.can_block and not self.is_guard
        self.can_stop = self.is_guard or self.is_stop
        self.can_object = self.can_stop or spec.delivers_reason
        self.reaches_model = spec.delivers_context
        # Its context is meant for the very next request.
        self.is_briefing = spec.delivers_stdout or spec.kind is EventKind.SUBAGENT_START
        self.gets_patches = spec.about_tool and dialect.tools.patch is not None
        self.has_input_rule = "(" in (hook.condition or "")  # Its `if` restricts a call's input, not just the tool.
        self.is_narrow = self.has_input_rule or bool(hook.owner)
        self.why_never = matching.diagnose_hook(dialect, hook)

    @property
    def plugin_root_pattern(self) -> str:
        """A pattern for the end of any variable that holds the plugin's root, including a script's own copy of it."""
        names = [name for name, value in self.dialect.launch.plugin_variables.items() if value == "{plugin_root}"]
        return "|".join("_".join(name.split("_")[-2:]) for name in names) or "$^"

    def ordinary(self, words: Collection[str]) -> list[HookEvent]:
        """Return harmless events that the hook fires on, the most useful first. `words` are its source's literals."""
        spec = self.spec
        variations: list[HookEvent] = []
        if spec.about_tool and not self.has_input_rule:
            variations = list(self._ordinary_calls(words))
        elif spec.kind is EventKind.PROMPT:
            variations = [{"prompt": prompt} for prompt in _PROMPTS]
        elif spec.subject and spec.subjects:
            # Only a manual compaction echoes a hook's output, which would hide that the usual one does not.
            subjects = sorted(spec.subjects, key=lambda subject: subject != "auto")
            subjects = [subject for subject in subjects if self.fires_on({spec.subject: subject})]
            variations = [{spec.subject: subject} for subject in subjects if subject == subjects[0] or subject in words]
        if not variations and (sample := matching.sample_event(self.dialect, self.hook)):
            variations = [sample]
        elif not variations and spec.subject:
            named = ({spec.subject: name} for name in regex_examples(self.hook.matcher or ""))
            variations = list(filter(self.fires_on, named))[:1]
        return [self._with_texts({"hook_event_name": self.hook.event, **fields}) for fields in variations]

    @functools.cached_property
    def calls(self) -> list[HookEvent]:
        """A call of each known tool that the hook fires on."""
        return list(filter(None, map(self.call_of, self.dialect.tools.specs))) if self.spec.about_tool else []

    def call_of(self, tool: str) -> HookEvent | None:
        """Return a harmless call of a tool, or None if there is no such tool or the hook does not fire on it."""
        tools, spec = self.dialect.tools, self.dialect.tools.specs.get(tool)
        call = self.scripted_call(spec.kind) if spec else None
        event = {"hook_event_name": self.hook.event, "tool_name": tool, "tool_input": call["input"] if call else {}}
        exists = spec or tool in tools.other_tools or re.fullmatch(r"mcp__\w[\w-]*__[\w-]+", tool)
        return self._with_texts(event) if exists and self.is_possible(event) else None

    def about_code(self, event: HookEvent) -> HookEvent:
        """Return an event that is about a source file, if it is about a file. Many hooks keep track of only those."""
        tool = self.tool_of(event)
        if not tool or not tool.path_key or "tool_input" not in event:
            return event
        return {**event, "tool_input": {**event["tool_input"], tool.path_key: "src/app.ts"}}

    def _with_texts(self, event: HookEvent) -> HookEvent:
        """Give an event's output a text, so that a test of it can be told from a test of any other empty value."""
        kind = spec.kind if (spec := self.tool_of(event)) else None
        if self.spec.kind is EventKind.AFTER_TOOL and kind in _WITH_OUTPUT:
            return {**event, "tool_response": self._response(event, _OUTPUT)}
        if self.spec.kind is EventKind.AFTER_TOOL and is_mcp(tool := event.get("tool_name", "")):
            result = {"content": [{"type": "text", "text": _OUTPUT}]}
            return {**event, "tool_response": self.dialect.tools.mcp_response(tool.split("__")[1], result)}
        return {**event, self.spec.text_field: _ANSWER} if self.is_stop and self.spec.text_field else event

    def _response(self, event: HookEvent, output: str) -> Any:
        """Return the response of a call that worked, with `output` in the first of its texts that is empty."""
        usual = self.dialect.tools.response(event["tool_name"], event.get("tool_input", {}), {})
        empty = (address for address, value in leaves(usual) if value == "" and address[-1:] != ("filePath",))
        return next((put_into(usual, list(address), output) for address in empty), usual)

    def scripted_call(self, kind: ToolKind, **changes: Any) -> dict[str, Any] | None:
        """Return a harmless call as a step of `run_agent`'s script, or None if the CLI has no such tool."""
        if not (name := self.dialect.tools.name_of(kind)):
            return None
        sample = self.dialect.tools.specs[name].sample_input
        return {"tool": name, "input": {**sample, **_ORDINARY_INPUTS[kind], **changes}}

    def with_command(self, command: str) -> HookEvent:
        tool = self.dialect.tools.name_of(ToolKind.SHELL)
        return {"hook_event_name": self.hook.event, "tool_name": tool, "tool_input": {"command": command}}

    def target(self, event: HookEvent) -> Target:
        tool = self.tool_of(event)
        if tool and tool.kind is ToolKind.SHELL:
            return "command"
        if tool and tool.path_key:
            return "write" if tool.content_key else "read"
        if self.spec.kind is EventKind.PROMPT:
            return "prompt"
        return "other" if event.get("tool_name") or self.spec.text_field else "none"

    def text_of(self, event: HookEvent) -> str:
        """Return the command, path or prompt that an event is about."""
        if event.get("tool_name"):
            tool = self.tool_of(event)
            return str(event.get("tool_input", {}).get(tool.target_key if tool else "query", ""))
        return str(event.get(self.spec.text_field, ""))

    def with_text(self, event: HookEvent, text: str | None, content: str | None = None) -> HookEvent | None:
        """Return an event with another command, path or prompt, and another `content` that the call writes or
        prints.

        Return None if the event cannot hold them, or if the hook would not fire on the result.
        """
        if self._stays_inside and leaves_project(text or ""):
            return None
        if not event.get("tool_name"):
            return {**event, self.spec.text_field: text} if text and self.spec.text_field else None
        tool = self.tool_of(event)
        key = tool.target_key if tool else "query"
        tool_input = dict(event.get("tool_input") or (tool.sample_input if tool else {}))
        if content and tool and tool.content_key:
            tool_input[tool.content_key] = content
        elif content and self.spec.kind is EventKind.AFTER_TOOL and self.target(event) == "command":
            event = {**event, "tool_response": self._response(event, content)}
        elif content and self.spec.kind is EventKind.AFTER_TOOL_FAILURE:
            event = {**event, "error": f"Exit code 1\n{content}"}
        elif not text:
            return None
        values = _placements(tool, tool_input.get(key, ""), text)
        candidates = ({**event, "tool_input": {**tool_input, key: value}} for value in values)
        return next(filter(self.fires_on, candidates), None)

    def describe(self, event: HookEvent) -> str:
        subject, text = event.get(self.spec.subject or ""), self.text_of(event)
        description = self.hook.event
        if subject:
            description = subject if self.spec.about_tool else f"{self.hook.event} ({subject})"
        description = f"{description} {quote(text, 70)}" if text else description
        tool, response = self.tool_of(event), event.get("tool_response")
        content = event.get("tool_input", {}).get(tool.content_key) if tool else None
        output = event.get("error") or (response.get("stdout") if isinstance(response, dict) else None)
        if content and content not in (_NOTE, "Monday"):
            return f"{description} that writes {quote(str(content).strip(), 50)}"
        if output and output != _OUTPUT:
            return f"{description} that prints {quote(str(output).strip(), 50)}"
        return description

    def files_for(self, event: HookEvent) -> dict[str, str]:
        """Return the files that the project holds when an event happens."""
        tool, tool_input = self.tool_of(event), event.get("tool_input", {})
        if not tool or not tool.path_key:
            return {}
        path = posixpath.normpath(tool_input.get(tool.path_key, "."))
        if path.startswith(("/", "~", "..")) or path in (".", ".git"):
            return {}
        if self.spec.kind is EventKind.AFTER_TOOL:
            return {path: tool_input.get(tool.content_key, _NOTE)}
        return {} if tool.kind is ToolKind.WRITE else {path: _OLD_NOTE}

    def _ordinary_calls(self, words: Collection[str]) -> Iterator[HookEvent]:
        """Yield one call of each tool that the hook is likely to be about, and then further commands."""
        tools = self.dialect.tools
        known = [call for call in map(self.scripted_call, _ORDINARY_INPUTS) if call]
        calls = [call for call in known if self.fires_on({"tool_name": call["tool"]})]
        if len(calls) > _MAX_TOOLS or len(calls) == len(known):
            likely = {tools.name_of(ToolKind.SHELL), tools.name_of(ToolKind.WRITE)}
            likely |= {name for name, tool in tools.specs.items() if tool.is_patch}
            likely |= {tools.former_names.get(word, word) for word in words}
            calls = [call for call in calls if call["tool"] in likely][:_MAX_TOOLS]
        if calls and calls[0]["tool"] == tools.name_of(ToolKind.SHELL):
            calls += [{**calls[0], "input": {"command": command}} for command in _COMMANDS[1:]]
        for call in calls:
            yield {"tool_name": call["tool"], "tool_input": call["input"]}


def leaves_project(text: str) -> bool:
    """Return whether a text, or a line of it, is a path that may lead out of the project."""
    return bool(_OUTER_PATH.search(text))


def _placements(tool: ToolSpec | None, original: str, text: str | None) -> list[str]:
    """Return ways to put `text` into a call. The second is for a hook whose `if` lets only some calls through."""
    if text is None:
        return [original]
    if tool and tool.path_key:
        if len(text) > _MAX_PATH or "\n" in text:
            return []
        text = re.sub(r"/$", "/notes.txt", text)
    needs_host = tool and tool.kind is ToolKind.WEB_FETCH and "://" not in text
    alone = f"https://example.test/{text}" if needs_host else text
    return [alone, original.replace("example", text, 1) if "example" in original else f"{original} {text}"]
