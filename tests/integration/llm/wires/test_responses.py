"""The Responses API, as the scripted model serves it."""

import json
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from dryrig import ScriptedModel
from dryrig.llm.script import Call
from dryrig.llm.wires.responses import RESPONSES


def post(model, **body):
    return urlopen(f"{model.url}/v1/responses", json.dumps({"model": "m", **body}).encode()).read()


def test_the_scripted_model_serves_responses_to_any_client():
    with ScriptedModel([{"text": "hi", "tool": "ns.look", "input": {"a": 1}}, "plain", {"error": 503}]) as model:
        stream = post(model, input="first", instructions="be kind", stream=True)
        whole = json.loads(post(model, input=[{"type": "function_call_output", "call_id": "c", "output": "seen"}]))
        for body, status in (({"input": "third"}, 503), ({}, 400), ({"input": [1]}, 400)):
            with pytest.raises(HTTPError, match=str(status)):
                post(model, **body)
    turn = RESPONSES.read_answer(stream).turn
    assert (turn.text, turn.calls) == ("hi", (Call("ns.look", {"a": 1}),))
    assert whole["output"][0]["content"][0]["text"] == "plain"
    assert [request.text for request in model.requests] == ["be kind\nfirst", "seen", "third"]
