"""The scripted model, through a model API that dryrig does not have."""

import json

from dryrig.core.events import ModelRequest, Part
from dryrig.core.trace import Trace
from dryrig.llm.backend import ModelClient
from dryrig.llm.script import ApiError, Call, parse_script, parse_subagents, parse_verdict
from dryrig.llm.scripted import ScriptBackend
from dryrig.llm.wires.base import HttpRequest, HttpResponse, TurnRequest, Wire


class PlainWire(Wire):
    name = "Plain"
    path = "/say"
    forwarded_headers = ()

    def read_request(self, request):
        body = json.loads(request.body)
        kind = "subagent" if "agent" in body else "main"
        event = ModelRequest(kind=kind, agent_id=body.get("agent"), model="m", parts=(Part("user", body["text"]),))
        return TurnRequest(request, body, event, stream=False)

    def new_call_id(self):
        return "call"

    def write_reply(self, request, text, calls, input_tokens):
        return HttpResponse.json({"text": text, "tools": [call.tool for call in calls.values()]}), 7

    def write_error(self, error):
        return HttpResponse.json({"error": error.message}, error.status)

    def destination(self, model):
        raise NotImplementedError

    def read_answer(self, body):
        raise NotImplementedError


def backend(script, subagents=None, client=None):
    scripts = parse_script(script), parse_subagents(subagents)
    return ScriptBackend([PlainWire()], *scripts, parse_verdict(None), client=client)


def say(model, path="/say", **body):
    response = model.respond(HttpRequest("POST", path, {}, json.dumps(body).encode()))
    return response.status, json.loads(response.body)


def test_a_new_wire_is_all_that_a_new_api_needs():
    model = backend([{"tool": "Bash", "input_tokens": 5}, {"error": 503}])
    assert say(model, text="one") == (200, {"text": "", "tools": ["Bash"]})
    assert say(model) == (400, {"error": "the body is not a Plain request"})
    assert say(model, "/other") == (404, {"error": "dryrig serves only POST /say"})
    assert say(model, text="two") == (503, {"error": "scripted error"})
    assert [request.text for request in model.requests] == ["one", "two"]
    usage = model.complete(Trace(target="agent", observed=())).usage
    assert (usage.input_tokens, usage.output_tokens, model.call_ids, model.errors_sent) == (5, 7, {"call"}, 1)


def test_a_subagent_that_no_header_names_is_known_by_its_prompt():
    start = {"tool": "Agent", "input": {"subagent_type": "checker", "prompt": "check it"}}
    model = backend([start], {"checker": ["checked"]})
    say(model, text="go")
    assert say(model, text="check it", agent="1")[1]["text"] == "checked"
    assert [request.agent for request in model.requests] == [None, "checker"]


def test_a_client_translates_calls_and_rejects_requests():
    class Client(ModelClient):
        def native_calls(self, calls, request):
            return {call_id: Call(call.tool.lower()) for call_id, call in calls.items()}

        def reject_request(self, request):
            return ApiError(400, "no") if b"stop" in request.body else None

    model = backend([{"tool": "Bash"}], client=Client())
    assert say(model, text="stop") == (400, {"error": "no"})
    assert say(model, text="go")[1]["tools"] == ["bash"]
    assert len(model.requests) == 1


def test_script_faults_are_data():
    model = backend(["only"], {"idle": [], "late": ["unused"]})
    for _ in range(2):
        say(model, text="go")
    faults = [(fault.kind, fault.agent) for fault in model.script_faults()]
    assert faults == [("overrun", None), ("never-started", "idle"), ("unused-turns", "late")]
