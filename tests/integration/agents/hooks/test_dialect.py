"""Hooks get the payloads and environments that were observed in Copilot CLI and Gemini CLI, from sketched dialects."""

import json

import pytest

from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.hooks.hook_runner import HookRunner
from dryrig.agents.plugin import Hook
from dryrig.sandbox.workspace import Workspace
from support.sketches.copilot_hooks import HOOKS as COPILOT
from support.sketches.gemini_hooks import HOOKS as GEMINI

WRITE = {"tool_name": "Write", "tool_input": {"file_path": "a", "content": "b"}}
COPILOT_WRITE = {"path": "a", "file_text": "b"}
GEMINI_WRITE = {**WRITE, "tool_name": "write_file"}


def fire(dialect, event, command, *, plugin_root=None, timeout=None, **fields):
    with Workspace(sandboxed=False) as workspace:
        site = HookSite(workspace=workspace, project_root="/repo", plugin_root=plugin_root, plugin_name="p", env={})
        runner = HookRunner(dialect, workspace, {"hook_event_name": event, **fields}, timeout=30)
        return runner.fire(Hook(event=event, command=command, timeout=timeout), site).firing


@pytest.mark.parametrize(
    ("event", "fields", "expected"),
    [
        ("SessionStart", {}, {"source": "new"}),
        ("PreToolUse", WRITE, {"tool_name": "Write", "tool_input": COPILOT_WRITE}),
        ("PermissionRequest", WRITE, {"toolName": "Write", "toolInput": COPILOT_WRITE}),
        (
            "PostToolUse",
            WRITE,
            {"tool_name": "Write", "tool_input": COPILOT_WRITE, "tool_result": {"text_result_for_llm": ""}},
        ),
        ("Stop", {"transcript_path": "/t"}, {"transcript_path": "/t", "stop_hook_active": False}),
    ],
)
def test_copilots_payloads(event, fields, expected):
    payload = json.loads(fire(COPILOT, event, "cat", **fields).stdout)
    assert all(payload.pop(key) for key in ("session_id", "timestamp", "cwd"))
    assert payload == {"hook_event_name": event, **expected}


@pytest.mark.parametrize(
    ("event", "fields", "native_event", "expected"),
    [
        ("SessionStart", {}, "SessionStart", {"source": "startup"}),
        ("UserPromptSubmit", {"prompt": "p"}, "BeforeAgent", {"prompt": "p"}),
        ("PreToolUse", WRITE, "BeforeTool", GEMINI_WRITE),
        ("PostToolUse", WRITE, "AfterTool", {**GEMINI_WRITE, "tool_response": {"llmContent": "", "returnDisplay": ""}}),
        ("Stop", {}, "AfterAgent", {"prompt": "hello", "prompt_response": "done", "stop_hook_active": False}),
        ("PreCompact", {}, "PreCompress", {"trigger": "auto"}),
    ],
)
def test_geminis_payloads(event, fields, native_event, expected):
    firing = fire(GEMINI, event, "cat", **fields)
    payload = json.loads(firing.stdout)
    assert all(payload.pop(key) for key in ("session_id", "transcript_path", "timestamp", "cwd"))
    assert payload == {"hook_event_name": native_event, **expected}
    assert firing.event == event


def test_a_trace_has_the_portable_name_of_the_tool():
    firing = fire(GEMINI, "PreToolUse", "true", **WRITE)
    assert (firing.subject, firing.native_subject) == ("Write", "write_file")


def test_a_copilot_plugins_hook_runs_in_the_plugins_folder(tmp_path):
    command = 'echo "$PWD $CLAUDE_PLUGIN_ROOT $CLAUDE_PROJECT_DIR $COPILOT_CLI"'
    assert fire(COPILOT, "Stop", command, plugin_root=str(tmp_path)).stdout == f"{tmp_path} {tmp_path} /repo 1\n"


def test_a_script_under_claude_codes_variable_blocks_the_call_in_gemini(tmp_path):
    firing = fire(GEMINI, "PreToolUse", "${CLAUDE_PLUGIN_ROOT}/guard.sh", plugin_root=str(tmp_path))
    assert (firing.exit_code, firing.blocked) == (127, True)
    assert "not found" in firing.effect.crash
    assert fire(GEMINI, "Stop", "echo '${extensionPath}'", plugin_root=str(tmp_path)).stdout == f"{tmp_path}\n"


def test_a_timeout_of_ten_is_ten_milliseconds_in_gemini():
    firing = fire(GEMINI, "PreToolUse", "sleep 20", timeout=10 * GEMINI.timeout_unit)
    assert (firing.timed_out, firing.blocked, firing.effect.crash) == (True, False, "it timed out after 0.01 s")
