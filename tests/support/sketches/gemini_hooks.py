"""A sketch of the hooks of Gemini CLI 0.72.0. It shows that the engine can describe a CLI unlike the built-in ones."""

import html
import re
from dataclasses import replace

from dryrig.agents.hooks import portable
from dryrig.agents.hooks.answers import AnswerKind, AnswerParser, Decision, DecisionKey
from dryrig.agents.hooks.dialect import HookDialect, LaunchRules
from dryrig.agents.hooks.events import EventKind, EventSpec, Halt
from dryrig.agents.hooks.interpretation import Interpretation
from dryrig.agents.hooks.tools import ToolMap, is_mcp
from dryrig.sandbox.home import ConfigFolder

_ANSWER = {
    "decision": str,
    "reason": str,
    "continue": bool,
    "stopReason": str,
    "systemMessage": str,
    "hookSpecificOutput": {"hookEventName": str, "additionalContext": str, "tool_input": dict},
}
_CALL = {"tool_name": "Bash", "tool_input": {}}
_GATE = {"can_block": True, "delivers_reason": True}


def _event(native_name, kind=EventKind.OTHER, fields=None, **abilities):
    fields = {"timestamp": "2026-01-01T00:00:00.000Z", **(fields or {})}
    return EventSpec(
        kind=kind, native_name=native_name, fields=fields, answer=_ANSWER, blocking_statuses=range(2, 256), **abilities
    )


EVENTS = {
    "SessionStart": _event(
        "",
        EventKind.SESSION_START,
        {"source": "startup"},
        subject="source",
        subjects=("startup", "resume"),
        delivers_context=True,
    ),
    "UserPromptSubmit": _event(
        "BeforeAgent", EventKind.PROMPT, {"prompt": "hello"}, text_field="prompt", can_block=True, delivers_context=True
    ),
    "PreToolUse": _event("BeforeTool", EventKind.BEFORE_TOOL, _CALL, subject="tool_name", on_halt=Halt.BLOCKS, **_GATE),
    "PostToolUse": _event(
        "AfterTool",
        EventKind.AFTER_TOOL,
        {**_CALL, "tool_response": {}},
        subject="tool_name",
        delivers_context=True,
        delivers_reason=True,
    ),
    "Stop": _event(
        "AfterAgent",
        EventKind.STOP,
        {"prompt": "hello", "last_assistant_message": "done", "stop_hook_active": False},
        native_fields={"last_assistant_message": "prompt_response"},
        text_field="last_assistant_message",
        **_GATE,
    ),
    "PreModelRequest": _event("BeforeModel", fields={"llm_request": {}}),
    "BeforeToolSelection": _event("", fields={"llm_request": {}}),
    "PostModelRequest": _event("AfterModel", fields={"llm_request": {}, "llm_response": {}}),
    "PreCompact": _event("PreCompress", EventKind.BEFORE_COMPACTION, {"trigger": "auto"}),
    "SessionEnd": _event("", fields={"reason": "other"}),
}


class GeminiTools(ToolMap):
    def native_call(self, tool, tool_input=None):
        name, native_input = super().native_call(tool, tool_input)
        if name == "replace":
            native_input.setdefault("instruction", "Make the change")
        return name.replace("__", "_", 2) if is_mcp(name) else name, native_input

    def response(self, tool, native_input, event):
        return event.get("tool_response", {"llmContent": "", "returnDisplay": ""})


class GeminiAnswerParser(AnswerParser):
    decisions = (
        DecisionKey("decision", "deny", Decision.BLOCK, ("reason",)),
        DecisionKey("decision", "block", Decision.BLOCK, ("reason",)),
        DecisionKey("decision", "ask", Decision.ASK, only_on=("PreToolUse",)),
    )
    context_paths = ("hookSpecificOutput.additionalContext",)
    new_input_paths = ("hookSpecificOutput.tool_input",)
    marker_keys = ("decision", "continue", "hookSpecificOutput")


class GeminiInterpretation(Interpretation):
    """Gemini reads one text: stdout, or else stderr. If that is JSON, the exit status does not count."""

    parser_type = GeminiAnswerParser
    needs_reason = True

    def read(self, exit_code, stdout, stderr):
        super().read(exit_code, stdout, stderr)
        answer = self.parser.parse(self.answer.text or stderr)
        if answer.kind is AnswerKind.JSON:
            self.answer, self.status_blocks = answer, False
            self.use_fields(answer.fields)
        elif self.status_blocks:
            self.answer, self.stderr = self.parser.parse(""), answer.text

    def add_context(self, text):
        super().add_context(html.escape(text, quote=False))


class GeminiDialect(HookDialect):
    def listed_names(self, event, matcher):
        """A tool's matcher is always a regular expression, and any other is one exact string."""
        return None if self.events[event].about_tool else [matcher]

    def command_line(self, hook, env, site):
        return ["bash", "-c", re.sub(r"\$\{extensionPath\}", lambda found: site.plugin_root or found[0], hook.command)]


HOOKS = GeminiDialect(
    title="Gemini CLI",
    events=EVENTS,
    missing_events={"SubagentStop": "use Stop", "PostToolUseFailure": "use PostToolUse", "PermissionRequest": ""},
    tools=GeminiTools(
        specs={
            "Bash": replace(portable.TOOLS["Bash"], native_name="run_shell_command"),
            "Write": replace(portable.TOOLS["Write"], native_name="write_file"),
            "Edit": replace(portable.TOOLS["Edit"], native_name="replace"),
            "Read": replace(portable.TOOLS["Read"], native_name="read_file"),
            "Skill": replace(portable.TOOLS["Skill"], native_name="activate_skill", native_keys={"skill": "name"}),
            "Agent": replace(
                portable.TOOLS["Agent"], native_name="invoke_agent", native_keys={"subagent_type": "agent_name"}
            ),
        }
    ),
    config_folder=ConfigFolder(".gemini", ("*.jsonl",)),
    launch=LaunchRules(variables={"GEMINI_PROJECT_DIR": "{project}", "CLAUDE_PROJECT_DIR": "{project}"}),
    output=GeminiInterpretation,
    timeout_unit=0.001,
)
