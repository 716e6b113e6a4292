"""The checks on the arguments of run_hook."""

import inspect
import json
from pathlib import Path

import pytest

from dryrig import InvalidInput, run_hook
from dryrig.agents.hooks.spec import hook_spec
from dryrig.agents.plugin import Hook

FORCE_PUSH = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "git push -f"}}


@pytest.mark.parametrize(
    ("arguments", "message", "path"),
    [
        ({"event": "PreToolUze"}, "did you mean 'PreToolUse'", ("event", "hook_event_name")),
        ({"event": {"tool_name": "Bash"}}, "hook_event_name", ("event",)),
        ({"event": {**FORCE_PUSH, "tool_input": "ls"}}, "expected a mapping", ("event", "tool_input")),
        ({"event": {**FORCE_PUSH, "x": {1, 2}}}, "it holds a set", ("event",)),
        ({"event": {"hook_event_name": "PreToolUse", "toolName": "Edit"}}, "'tool_name'", ("event", "toolName")),
        ({"event": {"hook_event_name": "PreToolUse", "command": "ls"}}, "inside tool_input", ("event", "command")),
        ({"event": {"hook_event_name": "SessionStart", "source": "start"}}, "'startup'", ("event", "source")),
        ({"command": " "}, "command must be", ("command",)),
        ({"command": "a\0"}, "NUL", ("command",)),
        ({"command": Path("missing.sh")}, "is not a file", ("command",)),
        ({"command": Hook(event="Setup", command="true")}, "declared for Setup", ("event",)),
        ({"matcher": 1}, "expected text", ("matcher",)),
        ({"hook_timeout": 0}, "must be seconds", ("hook_timeout",)),
        ({"trusted": "no"}, "true or false", ("trusted",)),
        ({"sandbox": True}, "sandbox must be", ("sandbox",)),
        ({"cwd": "missing"}, "not a folder", ("cwd",)),
        ({"files": {"../x": ""}}, "not a path inside", ("files", "../x")),
        ({"cli": "claud"}, "did you mean 'claude'", ("cli",)),
    ],
)
def test_bad_arguments_are_rejected_before_anything_runs(arguments, message, path):
    with pytest.raises(InvalidInput, match=message) as raised:
        hook_spec(**{"command": "true", "event": "Stop", **arguments})
    assert raised.value.path == path


def test_an_event_that_is_nested_too_deeply_is_rejected():
    hook_spec("true", {**FORCE_PUSH, "x": json.loads("[" * 99 + "]" * 99)})
    with pytest.raises(InvalidInput, match="nested more than 100 levels"):
        hook_spec("true", {**FORCE_PUSH, "x": json.loads("[" * 100 + "]" * 100)})


def test_run_hook_shows_and_documents_every_parameter():
    parameters = inspect.signature(run_hook).parameters
    assert parameters == inspect.signature(hook_spec).parameters
    assert [name for name in parameters if f"  {name}: " not in run_hook.__doc__] == []
