"""The explorer builds its events from a dialect's data, whatever the CLI calls its events and tools."""

from dataclasses import replace

import pytest

from dryrig.agents.plugin import Hook
from dryrig.agents.registry import profile_for
from dryrig.explore.events import EventFactory

CLAUDE, CODEX = (profile_for(cli).load_hooks() for cli in ("claude", "codex"))
OTHER = replace(
    CLAUDE,
    events={"BeforeTool": CLAUDE.events["PreToolUse"], "BeforeAgent": CLAUDE.events["UserPromptSubmit"]},
    tools=replace(CLAUDE.tools, specs={"run_shell": CLAUDE.tools.specs["Bash"], "save": CLAUDE.tools.specs["Write"]}),
)


def factory(dialect, event, matcher=None):
    return EventFactory(dialect, Hook(event=event, command="true", matcher=matcher))


def test_a_cli_with_other_names_gets_the_same_probes():
    events = factory(OTHER, "BeforeTool")
    ordinary = events.ordinary(())
    assert events.is_guard
    assert [(events.target(event), events.describe(event)) for event in ordinary] == [
        ("command", 'run_shell "ls"'),
        ("write", 'save "notes.txt"'),
        ("command", 'run_shell "git status"'),
        ("command", 'run_shell "touch notes.txt"'),
    ]
    assert events.with_text(ordinary[1], "a.env", "x")["tool_input"] == {"file_path": "a.env", "content": "x"}
    assert events.with_command("halt") == {**ordinary[0], "tool_input": {"command": "halt"}}
    prompts = factory(OTHER, "BeforeAgent")
    assert prompts.with_text(prompts.ordinary(())[0], "hi") == {"hook_event_name": "BeforeAgent", "prompt": "hi"}


@pytest.mark.parametrize("dialect", [CLAUDE, CODEX], ids=["claude", "codex"])
def test_every_event_gets_a_probe_that_its_hook_fires_on(dialect):
    for event in dialect.events:
        events = factory(dialect, event)
        assert events.ordinary(()), event
        assert all(map(events.fires_on, events.ordinary(()))), event


def test_the_tools_that_a_source_names_are_probed_too():
    tools = [event["tool_name"] for event in factory(CLAUDE, "PreToolUse").ordinary({"Task"})]
    assert tools == ["Bash", "Write", "Agent", "Bash", "Bash"]


@pytest.mark.parametrize(
    ("variable", "field"),
    [
        ("CLAUDE_TOOL_INPUT", "tool_input"),
        ("TOOL_INPUT_FILE_PATH", "tool_input.file_path"),
        ("CLAUDE_FILE_PATHS", "tool_input.file_path"),
        ("CLAUDE_TOOL_OUTPUT", "tool_response"),
        ("CLAUDE_SESSION_ID", "session_id"),
        ("CLAUDE_CODE_REMOTE", ""),
        ("COMMAND_TIMEOUT", ""),
        ("LOG_FILE", ""),
    ],
)
def test_a_variable_that_is_named_after_a_field_is_told_from_an_option(variable, field):
    assert factory(CLAUDE, "PostToolUse").field_for_variable(variable) == field


def test_a_call_has_only_its_own_tools_fields():
    events, call = factory(CLAUDE, "PostToolUse"), {"tool_name": "Bash"}
    real = [("tool_input", "timeout"), ("tool_response", "stdout"), ("agent_id",)]
    imagined = [("tool_input", "file_path"), ("tool_response", "exit_code"), ("tool_result",)]
    assert [events.may_send(call, path) for path in real + imagined] == [True] * 3 + [False] * 3
    assert not factory(CODEX, "PreToolUse").may_send({"tool_name": "Write"}, ("tool_input", "file_path"))
