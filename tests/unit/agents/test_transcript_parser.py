"""Validation of `transcript`, `resume` and lists of events."""

import pytest

from dryrig import InvalidInput
from dryrig.agents.hooks.spec import hook_spec
from dryrig.agents.spec import agent_spec
from dryrig.agents.transcripts import Said, ToolResult, ToolUse
from dryrig.core.trace import Trace


def test_blocks_of_the_messages_api_become_calls_with_results():
    use = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "ls"}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": [{"type": "text", "text": "a.txt"}]}
    written = [
        {"role": "assistant", "content": [{"type": "text", "text": "looking"}, use]},
        {"role": "user", "content": [result]},
    ]
    call = ToolUse("t1", "Bash", {"command": "ls"})
    entries = hook_spec("true", "Stop", transcript=written).transcript.entries
    assert entries == (Said("assistant", "looking"), call, ToolResult(call, "a.txt"))


@pytest.mark.parametrize(
    ("arguments", "path", "cause"),
    [
        ({"transcript": {"user": "hi"}}, ("transcript",), "a list of messages"),
        ({"transcript": "missing.jsonl"}, ("transcript",), "is not a file"),
        ({"transcript": ["hi"]}, ("transcript", 0), "a message is a mapping"),
        ({"transcript": [{"user": "a"}, {"asistant": "b"}]}, ("transcript", 1, "asistant"), "assistant"),
        ({"transcript": [{"user": True}]}, ("transcript", 0, "user"), "expected text"),
        ({"transcript": [{"user": "a", "assistant": "b"}]}, ("transcript", 0), "either"),
        ({"transcript": [{"user": "a", "usage": {"input_tokens": 1}}]}, ("transcript", 0, "usage"), "only the model's"),
        ({"transcript": [{"assistant": "a", "result": "b"}]}, ("transcript", 0, "result"), "needs `tool`"),
        ({"event": []}, ("event",), "from 1 to 1,000"),
        ({"event": ["Stop", "Stpo"]}, ("event", 1, "hook_event_name"), "Stop"),
        ({"event": {"hook_event_name": "Stop", "transcript_path": "/t"}, "transcript": []}, ("transcript",), "no hook"),
    ],
)
def test_a_bad_value_has_its_place_and_cause(arguments, path, cause):
    with pytest.raises(InvalidInput, match=cause) as raised:
        hook_spec(**{"command": "true", "event": "Stop", **arguments})
    assert raised.value.path == path


@pytest.mark.parametrize(
    ("resume", "path", "cause"),
    [
        (Trace(target="agent", observed=()), ("resume",), 'a trace cannot be resumed.*resume={"prompt"'),
        (True, ("resume",), "the earlier session to run"),
        ({"script": ["hi"]}, ("resume",), "needs the earlier session's `prompt`"),
        ({"prompt": "hi", "script": [{"tol": "Bash"}]}, ("resume", "script", 0, "tol"), "tool"),
    ],
)
def test_a_bad_earlier_session_is_rejected(resume, path, cause):
    with pytest.raises(InvalidInput, match=cause) as raised:
        agent_spec({"prompt": "go", "resume": resume})
    assert raised.value.path == path
