"""The scripted model alone, with clients other than run_agent."""

import json
import subprocess
import urllib.error
import urllib.request

import pytest

from dryrig import ScriptedModel
from dryrig.agents.registry import profile_for
from support import start_agent, write


def post(model, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{model.url}/v1/messages", data) as reply:
        return json.load(reply)


HELLO = {"model": "m", "system": "be brief", "messages": [{"role": "user", "content": "hello"}]}


def test_the_model_answers_any_messages_client_and_records_the_request():
    with ScriptedModel([{"tool": "lookup", "input": {"id": 1}}, {"error": 529}, "bye"]) as model:
        first = post(model, HELLO)
        with pytest.raises(urllib.error.HTTPError, match="529"):
            post(model, HELLO)
        assert post(model, HELLO)["content"] == [{"type": "text", "text": "bye"}]
    assert (first["stop_reason"], first["content"][0]["input"]) == ("tool_use", {"id": 1})
    assert [request.text for request in model.requests] == ["be brief\nhello"] * 3


@pytest.mark.parametrize("body", [b"{", b"[]", b"{}", b'{"messages": [1]}', b"[" * 100_000], ids=range(5))
def test_a_malformed_body_is_rejected_and_uses_no_turn(body):
    with ScriptedModel(["only"]) as model:
        with pytest.raises(urllib.error.HTTPError, match="400"):
            post(model, body)
        assert post(model, HELLO)["content"][0]["text"] == "only"


def test_leaving_the_block_fails_if_the_script_was_not_followed():
    with pytest.raises(AssertionError, match="unused"), ScriptedModel(["never asked for"]):
        pass


def test_the_model_serves_a_claude_that_the_user_starts(tmp_path):
    write(tmp_path, {".claude/agents/one.md": "---\nname: one\ndescription: Helps.\n---\nYou help."})
    with ScriptedModel([start_agent("one"), "all done"], subagents={"one": ["helped"]}) as model:
        env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "TMPDIR": str(tmp_path)}
        env |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy"}
        switches = ("DISABLE_NONESSENTIAL_TRAFFIC", "GATEWAY_HINT_HEADERS", "DISABLE_BACKGROUND_TASKS")
        env |= {f"CLAUDE_CODE_{name}": "1" for name in switches}
        command = [profile_for("claude").find_program(), "-p", "hello", "--permission-mode", "default"]
        done = subprocess.run(command, cwd=tmp_path, env=env, input="", capture_output=True, text=True, timeout=60)
    assert done.stdout == "all done\n"
    assert [request.agent for request in model.requests] == [None, "one", None]
