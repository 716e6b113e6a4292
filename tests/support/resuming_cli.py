"""A fake CLI that, like Gemini's, needs one process for each prompt and has the model's name in its URL."""

import json
import sys

from dryrig.adapters import Driver, Launch, ModelRequest, Observations, Profile, Reply
from dryrig.core.events import Part
from dryrig.llm.destination import bearer_destination
from dryrig.llm.remote import ModelAnswer
from dryrig.llm.script import ModelTurn
from dryrig.llm.wires.base import HttpResponse, TurnRequest, Wire

# A prompt is `MODEL TEXT`. The texts so far are kept in a file, and each request holds them all.
PROGRAM = f"""#!{sys.executable}
import json, os, pathlib, sys, time, urllib.request
model, text = sys.argv[1].split(" ", 1)
history = pathlib.Path(os.environ["STATE"], "history")
texts = [*(json.loads(history.read_text()) if "--resume" in sys.argv else []), text]
history.write_text(json.dumps(texts))
if text == "crash":
    sys.exit("it crashed")
if text == "slow":
    time.sleep(3)
url = f"{{os.environ['BASE_URL']}}/models/{{model}}:generate"
print(json.load(urllib.request.urlopen(url, json.dumps({{"texts": texts}}).encode()))["text"])
"""


class PathWire(Wire):
    name = "Path"
    path = ":generate"
    forwarded_headers = ()

    def read_request(self, request):
        body = json.loads(request.body)
        model = request.path.removeprefix("/models/").removesuffix(self.path)
        parts = tuple(Part("user", text) for text in body["texts"])
        return TurnRequest(request, body, ModelRequest(kind="main", model=model, parts=parts), stream=False)

    def write_reply(self, request, text, calls, input_tokens):
        return HttpResponse.json({"text": text}), 1

    def write_error(self, error):
        return HttpResponse.json({"error": error.message}, error.status)

    def destination(self, model):
        url = f"{model.base_url}/models/{{model}}{self.path}"
        return bearer_destination(model, url, ("OPENAI_API_KEY",), no_key="there is no key")

    def read_answer(self, body):
        return ModelAnswer(ModelTurn(json.loads(body)["text"]), cost_usd=0.25)


class ResumingDriver(Driver):
    def prepare(self, model_url):
        program = self.run.expose_program()
        env = {"BASE_URL": model_url, "STATE": self.run.workspace.inner_state}
        first, *later = self.run.spec.prompt
        return [Launch([program, first], env), *(Launch([program, text, "--resume"], env) for text in later)]

    def observe(self, model, finished):
        answers = finished.stdout.splitlines()
        return Observations(
            answered=len(answers) == len(self.run.spec.prompt),
            output=answers[-1] if answers else "",
            events=[Reply(text=answer) for answer in answers],
        )


PROFILE = Profile(name="resuming", title="Resuming", tested_version="1", driver=ResumingDriver, wire=PathWire())
