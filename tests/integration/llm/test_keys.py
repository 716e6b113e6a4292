"""Keys that are withheld from a server on loopback."""

import pytest

from dryrig import LiveModel
from support import write
from support.endpoints import Raw, endpoint
from support.fake_models import APIS, agent_case, base_url, evaluate, one_run, reply
from support.judges import PASS

ANTHROPIC, OPENAI = "sk-ant-api03-CANARY", "sk-proj-CANARY"


@pytest.mark.parametrize("api", APIS)
def test_a_401_says_which_key_was_withheld(monkeypatch, api):
    monkeypatch.setenv("ANTHROPIC_API_KEY", ANTHROPIC)
    monkeypatch.setenv("OPENAI_API_KEY", OPENAI)
    with endpoint(lambda _: Raw(401)) as server:
        _, error = one_run(LiveModel("m", base_url(server, api)), api)
    assert "_API_KEY was not sent to http://127.0.0.1" in error
    assert "_BASE_URL to that endpoint" in error


@pytest.mark.sandbox
@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_a_local_server_works_without_the_keys_of_the_shell(tmp_path, cli):
    write(tmp_path, agent_case(cli, checks=[{"rubric": "It is polite."}]))
    keys = {"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-CANARY", "OPENAI_API_KEY": OPENAI}
    with endpoint(lambda seen: reply(seen, "Done." if seen.body.get("stream") else PASS)) as server:
        (case,) = evaluate(tmp_path, "--model", "m", "--base-url", server.url, **keys)["cases"]
    assert (case["outcome"], len(server.seen)) == ("pass", 2)
    assert "CANARY" not in repr([seen.headers for seen in server.seen])
    assert any("was not sent" in note for note in case["notes"])
