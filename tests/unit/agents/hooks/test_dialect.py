"""The engine follows a dialect's data, for CLIs unlike the built-in ones and for other versions of those."""

import json
import re
from dataclasses import replace

import pytest

from dryrig.agents.clis.claude.hooks import HOOKS as CLAUDE
from dryrig.agents.clis.codex.hooks import HOOKS as CODEX
from dryrig.agents.hooks import portable
from dryrig.agents.hooks.answers import AnswerFormat, Decision, DecisionKey
from dryrig.agents.hooks.dialect import HookDialect, LaunchRules
from dryrig.agents.hooks.events import EventKind, EventSpec
from dryrig.agents.hooks.interpretation import OutputRules
from dryrig.agents.hooks.matching import diagnose_hook, sample_event, subject_of, why_skipped
from dryrig.agents.hooks.payloads import check_event, encode_payload
from dryrig.agents.hooks.steps import STANDARD_STEPS
from dryrig.agents.hooks.tools import ToolMap
from dryrig.agents.plugin import Hook
from dryrig.sandbox.home import ConfigFolder
from support import REPOSITORY
from support.hook_outputs import interpret_output, nested

TOY = HookDialect(
    title="Toy",
    events={
        "PreToolUse": EventSpec(
            kind=EventKind.BEFORE_TOOL,
            native_name="BeforeTool",
            fields={"tool_name": "Bash", "tool_input": {}},
            native_fields={"tool_name": "toolName", "tool_input": "toolArgs"},
            subject="tool_name",
            answer={"verdict": ("no",), "why": str, "changes": {"args": dict}},
            can_block=True,
            blocking_statuses=range(2, 256),
            delivers_reason=True,
        )
    },
    tools=ToolMap(
        specs={"Write": replace(portable.TOOLS["Write"], native_name="create", native_keys={"file_path": "path"})},
        response=lambda tool, tool_input, event: "",
    ),
    config_folder=ConfigFolder(".toy", own=()),
    launch=LaunchRules(command_line=lambda dialect, hook, env, site: ["bash", "-c", hook.command]),
    output=OutputRules(
        format=AnswerFormat(
            decisions=(DecisionKey("verdict", "no", Decision.BLOCK, ("why",)),), new_input=("changes.args",)
        ),
        steps=STANDARD_STEPS,
        answer_streams=("stdout", "stderr"),
        reason_streams=("stderr", "stdout"),
        needs_reason=True,
        answer_beats_status=True,
    ),
)


def with_event(dialect, event, **changes):
    return replace(dialect, events={**dialect.events, event: replace(dialect.events[event], **changes)})


@pytest.mark.parametrize(
    ("stdout", "stderr", "exit_code", "blocked", "model_text", "codes"),
    [
        ({"verdict": "no", "why": "risky"}, "", 1, True, "risky", ()),
        ("", '{"verdict": "no"}', 0, True, "", ()),
        ("", "risky", 3, True, "risky", ()),
        ("risky", "", 2, True, "risky", ()),
        ("", "", 2, False, "", ("block-without-reason",)),
        ({}, "risky", 2, False, "", ()),
        ("", "risky", 1, False, "", ("exit-status",)),
        ({"verdict": "never"}, "", 0, False, "", ("invalid-output",)),
        (nested("PreToolUse", permissionDecision="deny"), "", 0, False, "", ()),
    ],
)
def test_answer_keys_and_exit_statuses_are_data(stdout, stderr, exit_code, blocked, model_text, codes):
    effect = interpret_output(TOY, "PreToolUse", stdout, stderr, exit_code)
    assert (effect.blocked, effect.model_text, effect.lost_codes) == (blocked, model_text, codes)


@pytest.mark.parametrize("exit_code", [1, 127, -9, None])
def test_any_failure_can_block_without_passing_on_a_reason(exit_code):
    strict = with_event(TOY, "PreToolUse", blocking_statuses=set(range(-64, 256)) - {0})
    strict = replace(strict, output=replace(TOY.output, needs_reason=False, reason_streams=()))
    effect = interpret_output(strict, "PreToolUse", stderr="risky", exit_code=exit_code)
    assert (effect.blocked, effect.model_text) == (True, "")


def test_the_path_of_a_rewrite_is_data():
    effect = interpret_output(TOY, "PreToolUse", {"changes": {"args": {"path": "b"}}}, tool_name="create")
    assert effect.updated_input == {"path": "b"}


def test_a_hook_sees_native_names_and_the_trace_portable_ones():
    tool, tool_input = TOY.tools.native_call("Write", {"file_path": "a", "content": ""})
    payload = {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": tool_input}
    assert json.loads(encode_payload(TOY, "PreToolUse", payload)) == {
        "hook_event_name": "BeforeTool",
        "toolName": "create",
        "toolArgs": {"path": "a", "content": ""},
    }
    assert subject_of(TOY, payload) == "Write"
    hook = Hook(event="PreToolUse", command="", matcher="create")
    assert sample_event(TOY, hook) == {"hook_event_name": "PreToolUse", "tool_name": "Write"}
    assert "does not match" in why_skipped(TOY, replace(hook, matcher="Write"), payload)


@pytest.mark.parametrize("dialect", [CLAUDE, CODEX], ids=lambda dialect: dialect.title)
class TestAnotherVersion:
    def test_it_can_add_an_event(self, dialect):
        stop = dialect.events["Stop"]
        newer = replace(dialect, events={**dialect.events, "Pause": stop})
        assert check_event(newer, {"hook_event_name": "Pause"}) == []
        assert interpret_output(newer, "Pause", {"decision": "block", "reason": "no"}).blocked
        assert diagnose_hook(newer, Hook(event="Pause", command="")) is None
        assert "unknown hook event" in diagnose_hook(dialect, Hook(event="Pause", command="")).message

    def test_it_can_drop_a_key_of_an_answer(self, dialect):
        older = with_event(dialect, "SessionStart", answer={"systemMessage": str})
        answer = nested("SessionStart", additionalContext="hint")
        assert interpret_output(dialect, "SessionStart", answer).model_text == "hint"
        assert interpret_output(older, "SessionStart", answer).lost_codes == ("invalid-output",)

    def test_it_can_change_a_limit(self, dialect):
        newer = replace(dialect, output=replace(dialect.output, context_limit=30_000))
        assert interpret_output(dialect, "SessionStart", "x" * 20_000).lost_codes == ("context-too-long",)
        assert interpret_output(newer, "SessionStart", "x" * 20_000).lost_codes == ()

    def test_it_can_rename_a_tool(self, dialect):
        newer = replace(dialect, tools=replace(dialect.tools, former_names={"Terminal": "Bash"}))
        hook = Hook(event="PreToolUse", command="", matcher="Terminal")
        assert why_skipped(dialect, hook, {"tool_name": "Bash"})
        assert why_skipped(newer, hook, {"tool_name": "Bash"}) is None


@pytest.mark.parametrize("dialect", [CLAUDE, CODEX], ids=lambda dialect: dialect.title)
def test_a_diagnostic_keeps_the_hooks_text_out_of_its_fix(dialect):
    (status,) = interpret_output(dialect, "PreToolUse", stderr="Blocked; use trash", exit_code=1).diagnostics
    assert '"Blocked; use trash"' in status.message
    assert status.fix == dialect.events["PreToolUse"].how_to_block
    (key,) = interpret_output(dialect, "SessionStart", {"additionalContext": "hint"}).diagnostics
    assert key.data == {"key": "additionalContext"}


def test_the_engine_uses_no_vocabulary_of_a_cli():
    words = re.compile(r"CLAUDE|CODEX|Claude|Codex|hookSpecificOutput|permissionDecision|additionalContext|apply_patch")
    modules = sorted((REPOSITORY / "src/dryrig/agents/hooks").glob("*.py"))
    assert modules
    assert [module.name for module in modules if words.search(module.read_text())] == []
