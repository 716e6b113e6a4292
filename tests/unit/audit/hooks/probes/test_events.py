"""The audit builds its probes from a dialect's data, whatever the CLI calls its events and tools."""

from dataclasses import replace

import pytest

from dryrig.agents.plugin import Hook
from dryrig.agents.registry import profile_for
from dryrig.audit.hooks.probes.events import EventFactory
from dryrig.audit.hooks.probes.variants import PayloadVariants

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


def test_a_patch_is_varied_into_a_path_and_content():
    assert not factory(CLAUDE, "PreToolUse").gets_patches
    tool, tool_input = CODEX.tools.native_call("Write", {"file_path": "a.env", "content": "x"})
    payload = {"hook_event_name": "PreToolUse", "cwd": "/p", "tool_name": tool, "tool_input": tool_input}
    [(finding, altered)] = PayloadVariants(CODEX, []).of(payload)
    assert (tool, altered["tool_name"], altered["tool_input"]["file_path"]) == ("apply_patch", "Write", "/p/a.env")
    assert finding.fix == 'read the paths from the "*** Add File:" and "*** Update File:" lines of tool_input.command'


def test_a_variant_names_the_dialects_own_tool():
    payload = {"hook_event_name": "BeforeTool", "cwd": "/p", "tool_name": "run_shell", "tool_input": {"command": "ls"}}
    [(finding, altered)] = PayloadVariants(OTHER, ["tool_input", "command", "RUN_SHELL"]).of(payload)
    assert (finding.fix, altered["tool_name"]) == ('compare with "run_shell"', "RUN_SHELL")
