"""Which endpoint a key may go to. Hosts are only named here: nothing is sent."""

import json

import pytest

from dryrig import LiveModel, SetupError
from dryrig.config import find_config
from dryrig.evals.models import ModelPool
from dryrig.http.credentials import why_withheld
from dryrig.llm import judge
from dryrig.llm.destination import Destination
from dryrig.llm.wires.messages import MESSAGES
from dryrig.llm.wires.responses import RESPONSES
from dryrig.runner.dask.shared_models import arguments_of
from dryrig.runs.selection import Selection
from support import write

ANTHROPIC, OPENAI, OPENROUTER = "sk-ant-api03-CANARY", "sk-proj-CANARY", "sk-or-v1-CANARY"
GATEWAY, OTHER = "https://gateway.test/team", "https://other.test"


@pytest.mark.parametrize(
    ("key", "url", "may_go"),
    [
        (ANTHROPIC, "https://api.anthropic.com/v1/messages", True),
        (ANTHROPIC, "https://API.anthropic.com:443", True),
        (OPENAI, "https://eu.api.openai.com/v1", True),
        (OPENROUTER, "https://openrouter.ai/api", True),
        (ANTHROPIC, f"{GATEWAY}/v1/messages", True),
        *((key, OTHER, True) for key in ("dummy", "sk-1234", "sk-" + "a1" * 16, "task-ant-hill")),
        *((key, OTHER, False) for key in ("sk-" + "aZ" * 24, "gsk_a", "ghp_a", "xoxb-a", f"Bearer {OPENAI}")),
        (OPENROUTER, "https://api.anthropic.com", False),
        (ANTHROPIC, "https://api.openai.com", False),
        (ANTHROPIC, "http://api.anthropic.com", False),
        (ANTHROPIC, "https://api.anthropic.com:8443", False),
        (ANTHROPIC, "https://api.anthropic.com.other.test", False),
        (OPENROUTER, "https://notopenrouter.ai", False),
        (ANTHROPIC, "https://other.test\\.api.anthropic.com", False),
        (ANTHROPIC, "https://other.test/api.anthropic.com", False),
        (ANTHROPIC, "http://gateway.test/team", False),
        (ANTHROPIC, "https://gateway.test/team-two", False),
        (ANTHROPIC, "https://gateway.test/team/../two", False),
    ],
)
def test_a_key_goes_to_its_provider_or_to_the_endpoint_it_is_paired_with(key, url, may_go):
    assert (why_withheld("the key", key, url, [None, f"{GATEWAY}/v1/"]) is None) == may_go


def carries_a_key(destination, model):
    try:
        return "CANARY" in json.dumps(dict(destination(model).headers))
    except SetupError:
        return False


def table(name, **values):
    return "\n".join([f"[{name}]", *(f'{key} = "{value}"' for key, value in values.items()), ""])


PAIRED = table("eval", key=ANTHROPIC, base_url=GATEWAY)


@pytest.mark.parametrize(
    ("shell", "config", "options", "for_model", "for_judge"),
    [
        ({"ANTHROPIC_API_KEY": ANTHROPIC}, "", {}, True, True),
        ({"ANTHROPIC_API_KEY": OPENROUTER}, "", {}, False, False),
        ({"ANTHROPIC_API_KEY": ANTHROPIC}, "", {"base_url": OTHER}, False, False),
        ({"ANTHROPIC_API_KEY": "CANARY"}, "", {"base_url": OTHER}, True, True),
        ({"ANTHROPIC_AUTH_TOKEN": ANTHROPIC}, table("eval", base_url=OTHER), {}, False, False),
        ({"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-CANARY"}, "", {"base_url": OTHER}, False, False),
        ({"ANTHROPIC_CUSTOM_HEADERS": f"X-Up: Bearer {ANTHROPIC}"}, "", {"base_url": OTHER}, False, False),
        ({"ANTHROPIC_CUSTOM_HEADERS": f"X-Up: {ANTHROPIC}", "ANTHROPIC_BASE_URL": GATEWAY}, "", {}, True, True),
        ({"ANTHROPIC_API_KEY": ANTHROPIC, "ANTHROPIC_BASE_URL": GATEWAY}, "", {"judge_url": OTHER}, True, False),
        ({"ANTHROPIC_API_KEY": ANTHROPIC, "ANTHROPIC_BASE_URL": GATEWAY}, "", {"base_url": GATEWAY}, True, True),
        ({"ANTHROPIC_API_KEY": ANTHROPIC, "OPENAI_BASE_URL": OTHER}, "", {"base_url": OTHER}, False, False),
        ({"ANTHROPIC_BASE_URL": OTHER}, table("eval", key=ANTHROPIC), {}, False, False),
        ({}, PAIRED, {}, True, True),
        ({}, PAIRED, {"judge_model": "j"}, True, True),
        ({}, PAIRED, {"judge_url": OTHER}, True, False),
        ({}, PAIRED, {"base_url": OTHER, "judge_model": "j"}, False, False),
        ({}, table("eval", key=ANTHROPIC, base_url="${UNSET}"), {"base_url": OTHER}, False, False),
        ({}, table("eval", key=OPENROUTER), {"base_url": "https://openrouter.ai/api"}, True, True),
        ({}, "", {"key": ANTHROPIC, "base_url": OTHER}, True, True),
        ({}, table("eval", base_url=OTHER), {"key": ANTHROPIC}, False, False),
        ({}, table("judge", key=ANTHROPIC), {"base_url": OTHER}, False, False),
        ({}, table("judge", key=ANTHROPIC, base_url=GATEWAY), {}, False, True),
        ({}, table("judge", key=ANTHROPIC, base_url=GATEWAY), {"judge_url": OTHER}, False, False),
        ({}, table("judge", key=OPENAI, api="openai", base_url=GATEWAY), {}, False, True),
        ({"OPENAI_BASE_URL": OTHER}, table("judge", key=OPENAI, api="openai"), {}, False, False),
        ({"OPENAI_API_KEY": OPENAI, "OPENAI_BASE_URL": OTHER}, table("judge", api="openai"), {}, False, True),
        ({"OPENAI_API_KEY": OPENAI}, table("judge", api="openai", base_url=OTHER), {}, False, False),
    ],
)
def test_every_way_to_give_a_key_and_a_url(tmp_path, monkeypatch, shell, config, options, for_model, for_judge):
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    selection = Selection(model="m", **{name: value for name, value in options.items() if name != "key"})
    models = ModelPool(find_config(write(tmp_path, {"dryrig.toml": config})), selection, options.get("key"))
    on_a_worker = LiveModel(**arguments_of(models._new("m", is_an_arm=False)))
    assert carries_a_key(MESSAGES.destination, on_a_worker) == for_model
    assert carries_a_key(judge.destination, models.new_judge()) == for_judge


@pytest.mark.parametrize("name", ["OPENAI_API_KEY", "CODEX_API_KEY"])
def test_the_key_of_codex(monkeypatch, name):
    monkeypatch.setenv(name, OPENAI)
    monkeypatch.setenv("OPENAI_BASE_URL", GATEWAY)
    sent = [carries_a_key(RESPONSES.destination, LiveModel("m", url)) for url in (None, OTHER)]
    assert sent == [True, False]


def test_a_provider_is_not_asked_without_the_key_that_was_withheld():
    with pytest.raises(SetupError, match=r"not sent to https://api.anthropic.com, since OpenRouter issued it.*To pair"):
        MESSAGES.destination(LiveModel("m", key=OPENROUTER))


@pytest.mark.parametrize(
    ("name", "segment"), [("m-2.5", "m-2.5"), ("../../b", "%2F..%2Fb"), ("..", ""), ("a?b#c@d", "a%3Fb%23c%40d")]
)
def test_a_models_name_cannot_lead_a_key_to_another_path(name, segment):
    destination = Destination("http://127.0.0.1:1/account/{model}/say?alt=sse", {"x-api-key": "canary-key"})
    assert destination.url_for(name) == f"http://127.0.0.1:1/account/{segment}/say?alt=sse"
    assert "canary-key" not in repr(destination)
