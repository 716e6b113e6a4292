"""The Responses API, as the relay reads it."""

import json

import pytest

from dryrig import LiveModel
from dryrig.llm.remote import Tokens
from dryrig.llm.wires.responses import RESPONSES


def answer(*events):
    return RESPONSES.read_answer("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())


def test_the_relay_reads_usage_and_rejects_a_broken_answer():
    usage = {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 60}, "cost": 0.5}
    served = answer({"type": "response.completed", "response": {"usage": usage}})
    assert (served.tokens, served.cost_usd) == (Tokens(40, 5, 60), 0.5)
    for event, cause in (
        ({"type": "response.created"}, "cut before its end"),
        ({"type": "error", "message": "overloaded"}, "overloaded"),
        ({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "length"}}}, "length"),
    ):
        with pytest.raises(ValueError, match=cause):
            answer(event)


def test_the_key_goes_to_the_endpoint_as_a_bearer(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-one")
    to = RESPONSES.destination(LiveModel("m", "http://127.0.0.1:1/v1"))
    assert (to.url, to.headers) == ("http://127.0.0.1:1/v1/responses", {"authorization": "Bearer sk-one"})
