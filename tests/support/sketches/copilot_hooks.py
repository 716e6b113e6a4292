"""A sketch of the hooks of GitHub Copilot CLI 1.0.102, for entries with PascalCase event names."""

import shlex
from dataclasses import replace

from dryrig.agents.hooks import portable
from dryrig.agents.hooks.answers import AnswerKind, AnswerParser, Decision, DecisionKey
from dryrig.agents.hooks.dialect import HookDialect, LaunchRules
from dryrig.agents.hooks.events import EventKind, EventSpec
from dryrig.agents.hooks.interpretation import Interpretation
from dryrig.agents.hooks.tools import ToolMap, is_mcp
from dryrig.sandbox.home import ConfigFolder

_ANY_FAILURE = set(range(-64, 256)) - {0}
_CALL = {"tool_name": "Bash", "tool_input": {}}
_CONTEXT = {"additionalContext": str}
_BLOCK = {"decision": str, "reason": str}
_VERDICT = {"permissionDecision": str, "permissionDecisionReason": str, **_CONTEXT}
_GATE = {"subject": "tool_name", "can_block": True, "delivers_reason": True, "blocking_statuses": _ANY_FAILURE}


def _event(kind, fields, answer, *, blocking_statuses=(), **abilities):
    return EventSpec(
        kind=kind,
        fields={"timestamp": "2026-01-01T00:00:00.000Z", **fields},
        answer=answer,
        allows_async=False,
        blocking_statuses=blocking_statuses,
        delivers_context="additionalContext" in answer,
        **abilities,
    )


EVENTS = {
    "SessionStart": _event(EventKind.SESSION_START, {"source": "new"}, _CONTEXT),
    "UserPromptSubmit": _event(
        EventKind.PROMPT, {"prompt": "hello"}, _CONTEXT | _BLOCK, text_field="prompt", can_block=True
    ),
    "PreToolUse": _event(
        EventKind.BEFORE_TOOL,
        _CALL,
        {
            **_VERDICT,
            "modifiedArgs": dict,
            "hookSpecificOutput": {"hookEventName": str, **_VERDICT, "updatedInput": dict},
        },
        **_GATE,
    ),
    "PermissionRequest": _event(
        EventKind.PERMISSION,
        _CALL,
        {"behavior": str},
        native_fields={"tool_name": "toolName", "tool_input": "toolInput"},
        **_GATE,
    ),
    "PostToolUse": _event(
        EventKind.AFTER_TOOL,
        {**_CALL, "tool_response": {}},
        _CONTEXT | _BLOCK,
        native_fields={"tool_response": "tool_result"},
        subject="tool_name",
        delivers_reason=True,
    ),
    "PostToolUseFailure": _event(EventKind.AFTER_TOOL_FAILURE, _CALL, _CONTEXT, subject="tool_name"),
    "SubagentStart": _event(EventKind.SUBAGENT_START, {}, _CONTEXT),
    "SubagentStop": _event(EventKind.SUBAGENT_STOP, {}, {}),
    "Stop": _event(
        EventKind.STOP, {"transcript_path": "", "stop_hook_active": False}, _BLOCK, can_block=True, delivers_reason=True
    ),
    "SessionEnd": _event(EventKind.OTHER, {}, {}),
}


class CopilotTools(ToolMap):
    def native_call(self, tool, tool_input=None):
        name, native_input = super().native_call(tool, tool_input)
        return name.removeprefix("mcp__").replace("__", "-", 1) if is_mcp(name) else name, native_input

    def changed_file(self, native_input):
        return native_input.get("path")

    def response(self, tool, native_input, event):
        return event.get("tool_response", {"text_result_for_llm": ""})


class CopilotAnswerParser(AnswerParser):
    decisions = (
        DecisionKey("permissionDecision", "deny", Decision.BLOCK, ("permissionDecisionReason",)),
        DecisionKey(
            "hookSpecificOutput.permissionDecision",
            "deny",
            Decision.BLOCK,
            ("hookSpecificOutput.permissionDecisionReason",),
        ),
        DecisionKey("hookSpecificOutput.permissionDecision", "ask", Decision.ASK),
        DecisionKey("hookSpecificOutput.permissionDecision", "allow", Decision.APPROVE),
        DecisionKey("behavior", "deny", Decision.BLOCK),
        DecisionKey("behavior", "allow", Decision.APPROVE),
        DecisionKey("decision", "block", Decision.BLOCK, ("reason",)),
    )
    context_paths = ("additionalContext", "hookSpecificOutput.additionalContext")
    new_input_paths = ("modifiedArgs", "hookSpecificOutput.updatedInput")
    marker_keys = ("permissionDecision", "hookSpecificOutput", "decision", "behavior", "additionalContext")


class CopilotInterpretation(Interpretation):
    parser_type = CopilotAnswerParser

    def apply_decision(self):
        """A blocking exit status passes on no reason. Plain stdout denies a permission request."""
        if self.status_blocks or (self.spec.kind is EventKind.PERMISSION and self.answer.kind is AnswerKind.TEXT):
            self.block("")
        else:
            super().apply_decision()


class CopilotDialect(HookDialect):
    def search(self, pattern, name):
        return super().search(f"^(?:{pattern})$", name)

    def command_line(self, hook, env, site):
        """A plugin's hooks run in the plugin's folder, and `args` is ignored."""
        change_folder = f"cd {shlex.quote(site.plugin_root)} || exit\n" if site.plugin_root else ""
        return ["bash", "-c", change_folder + hook.command]


_PATH = {"file_path": "path"}
HOOKS = CopilotDialect(
    title="Copilot CLI",
    events=EVENTS,
    missing_events={"PostToolBatch": "use PostToolUse"},
    tools=CopilotTools(
        specs={
            "Bash": portable.TOOLS["Bash"],
            "Write": replace(portable.TOOLS["Write"], native_keys={**_PATH, "content": "file_text"}),
            "Edit": replace(
                portable.TOOLS["Edit"], native_keys={**_PATH, "old_string": "old_str", "new_string": "new_str"}
            ),
            "Read": replace(portable.TOOLS["Read"], native_keys=_PATH),
            "Skill": replace(portable.TOOLS["Skill"], native_name="skill"),
            "Agent": replace(portable.TOOLS["Agent"], native_keys={"subagent_type": "agent_type"}),
        },
        former_names={"Task": "Agent"},
    ),
    config_folder=ConfigFolder(".copilot", ("session-state",)),
    launch=LaunchRules(
        variables={"COPILOT_CLI": "1", "CLAUDE_PROJECT_DIR": "{project}"},
        plugin_variables={"CLAUDE_PLUGIN_ROOT": "{plugin_root}", "CLAUDE_PLUGIN_DATA": "{plugin_data}"},
    ),
    output=CopilotInterpretation,
    header=("session_id", "cwd"),
    transcript_path="session-state/{session}/events.jsonl",
    last_context_wins=(EventKind.PROMPT,),
    limits_stop_loops=True,
)
