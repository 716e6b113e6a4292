"""`Payloads`, which says what a CLI can really send to one hook: its events, their fields, and its variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from dryrig.agents.hooks import matching
from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.hooks.events import EventSpec
from dryrig.agents.hooks.payloads import check_event
from dryrig.agents.hooks.tools import ToolSpec, is_mcp
from dryrig.agents.plugin import Hook
from dryrig.agents.registry import CLIS
from dryrig.core.errors import InvalidInput
from dryrig.core.typos import words_of
from dryrig.explore.names import intended_name
from dryrig.explore.scenario import Address, HookEvent

# The CLI makes these up, so a scenario never gives them.
GENERATED = ("session_id", "transcript_path", "agent_transcript_path", "cwd", "tool_use_id", "prompt_id", "turn_id")


class Payloads:
    """The payloads of one hook. `others` are the further hooks of its plugin."""

    def __init__(self, dialect: HookDialect, hook: Hook, others: Sequence[Hook] = ()) -> None:
        self.dialect, self.hook, self._others = dialect, hook, [other for other in others if other is not hook]
        self.spec = dialect.events.get(hook.event, EventSpec())

    @property
    def payload_fields(self) -> set[str]:
        return self.dialect.possible_fields(self.hook.event) if self.hook.event in self.dialect.events else set()

    def tool_of(self, event: HookEvent) -> ToolSpec | None:
        return self.dialect.tools.specs.get(event.get("tool_name", ""))

    def fires_on(self, fields: HookEvent) -> bool:
        """Return whether the CLI would start the hook for its event with these fields."""
        return not matching.why_skipped(self.dialect, self.hook, {"hook_event_name": self.hook.event, **fields})

    def is_possible(self, event: HookEvent) -> bool:
        """Return whether the CLI can send this event to the hook."""
        tool, tool_input = self.tool_of(event), event.get("tool_input")
        if tool and isinstance(tool_input, dict):
            texts = (tool_input.get(key) for key in tool.sample_input)
            if not all(isinstance(text, str) and "\0" not in text for text in texts) or not tool_input[tool.target_key]:
                return False
        try:
            check_event(self.dialect, event)
            return self.fires_on(event)
        except InvalidInput:
            return False

    def may_send(self, event: HookEvent, path: Sequence[str]) -> bool:
        """Return whether an event like this one can have a field. It can wherever its form is not known."""
        tool = self.tool_of(event)
        if path[0] not in self.payload_fields:
            return False
        if path[0] == "tool_input" and tool and len(path) > 1:
            native = () if self.dialect.tools.patch and tool.is_patch else (*tool.sample_input, *tool.optional_keys)
            return path[1] in native
        if path[0] == "tool_response" and len(path) > 1:
            name = event.get("tool_name", "")
            response = self.dialect.tools.response(name, {}, {})
            return not response or (path[1] == "0" if is_mcp(name) else path[1] in response)
        return True

    def completed(self, event: HookEvent, payload: HookEvent) -> HookEvent:
        """Return an event with the fields that its payload was given by default, under their portable names."""
        tool = self.tool_of(event)
        defaults = {key: value for key, value in payload.items() if key not in GENERATED}
        return defaults | ({"tool_input": dict(tool.sample_input)} if tool else {}) | event

    def real_part(self, event: HookEvent) -> HookEvent:
        """Return the fields of someone else's event that this hook's events have too."""
        own = self.dialect.own_fields(self.hook.event)
        kept = {key: value for key, value in event.items() if key in own and key not in GENERATED}
        if (tool := self.tool_of(kept)) and isinstance(given := kept.get("tool_input"), dict):
            real = {key: value for key, value in given.items() if self.may_send(kept, ("tool_input", key))}
            kept["tool_input"] = {**tool.sample_input, **real}
        # Test suites often imagine a response.
        return {key: value for key, value in kept.items() if key != "tool_response"}

    def text_address(self, event: HookEvent) -> Address:
        """Return where an event has the command, path or prompt that it is about."""
        tool = self.tool_of(event)
        if event.get("tool_name"):
            return "event", "tool_input", tool.target_key if tool else "query"
        return "event", self.spec.text_field

    def kind_of_text(self, event: HookEvent, address: Address) -> Literal["line", "lines", "name"]:
        tool = self.tool_of(event)
        if address[0] == "tool_response" or (tool and address[-1] == tool.content_key):
            return "lines"
        return "name" if address[-1] in (self.spec.subject, "permission_mode", "subagent_type", "skill") else "line"

    def is_served_elsewhere(self, name: str) -> bool:
        """Return whether another hook is declared for a tool or event. A shared script has branches for those."""
        named = (word for hook in self._others for word in (hook.event, *(hook.matcher or "").split("|")))
        return name in named

    def is_set_by_cli(self, variable: str) -> bool:
        """Return whether a variable is one that the CLI sets, for this event or for others, and so no user does."""
        launch = self.dialect.launch
        by_event = (name for spec in self.dialect.events.values() for name in spec.variables)
        return variable in (*launch.variables, *launch.plugin_variables, *by_event)

    def field_for_variable(self, variable: str) -> str:
        """Return the dotted path of the field that a variable is named after, or "" if it is named after none."""
        all_words = words_of(variable)
        words = [word for word in all_words if word not in (*CLIS, "code", "hook", "user")]
        is_prefixed, name = bool(all_words) and all_words[0] in CLIS, "_".join(words)
        fields = {*self.dialect.own_fields(self.hook.event), "session_id", "transcript_path", "hook_event_name"}
        specs = self.dialect.tools.specs.items() if self.spec.about_tool else ()
        keys = {key for tool, spec in specs if self.fires_on({"tool_name": tool}) for key in spec.sample_input}
        choices: dict[str, Any] = {key: f"tool_input.{key}" for key in keys} | {field: field for field in fields}
        choices |= {f"{prefix}_{key}": f"tool_input.{key}" for key in keys for prefix in ("tool", "tool_input")}
        real = intended_name(name, choices)
        extra = {word.removesuffix("s") for word in words} - {word.removesuffix("s") for word in words_of(real)}
        # A further word, as in PROMPT_FILE, makes it an option of the hook's own.
        if real and not extra and (is_prefixed or len(words) >= len(words_of(real))):
            return str(choices[real])
        if words[:1] == ["tool"] and len(words) == 2 and is_prefixed and self.spec.about_tool:
            return "tool_response" if "tool_response" in fields else "tool_input"
        return ""
