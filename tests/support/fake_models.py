"""Answers in each API's form, and `dryrig eval` with nothing of this shell's."""

import json
import os
import subprocess

from dryrig.core.trace import Trace
from dryrig.llm.relay import Relay
from dryrig.llm.script import Call
from dryrig.llm.wires import responses
from dryrig.llm.wires.base import HttpRequest
from dryrig.llm.wires.messages import MESSAGES
from support import bash, dryrig_command
from support.endpoints import Raw, streamed

APIS = ("messages", "responses", "chat")


def reply(seen, text="Done.", *, call=False, **usage):
    """For whichever API was asked. With `call`, the agent goes on to another request."""
    if seen.path.endswith("/responses"):
        calls = {f"call_{os.urandom(8).hex()}": Call("exec_command", {"cmd": "true"})} if call else {}
        whole = responses.build_response(seen.body, text, calls, 1000)
        whole["usage"] |= usage
        return Raw(200, responses.stream_response(whole).body, {"content-type": "text/event-stream"})
    if seen.path.endswith("/chat/completions"):
        counts = {"prompt_tokens": usage.pop("input_tokens", 1000), "completion_tokens": 10}
        return Raw(200, json.dumps({"choices": [{"message": {"content": text}}], "usage": counts | usage}).encode())
    return streamed(bash("true") if call else text, **usage)


def base_url(server, api):
    return server.url + ("/v1/chat/completions" if api == "chat" else "")


def one_run(model, api):
    """One request through the relay, or of the judge. Gives its cost and its error."""
    if api == "chat":
        grade = model.grade("It is polite.", "Thanks.")
        return grade.cost_usd, grade.error
    relay = Relay(model, MESSAGES if api == "messages" else responses.RESPONSES, timeout=30)
    body = {"model": model.name, "stream": True, "messages": [{"role": "user", "content": "hi"}], "input": []}
    relay.respond(HttpRequest("POST", f"/v1/{api}", {}, json.dumps(body).encode()))
    usage = relay.complete(Trace(target="agent", observed=())).usage
    return usage.cost_usd, relay.failure[0] if relay.failure else ""


def evaluate(folder, *args, **variables):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder / "home"), **variables}
    (folder / "home").mkdir(exist_ok=True)
    command = dryrig_command("eval", *args, "--concurrency", 1, "--json")
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def agent_case(cli="claude", trials=1, checks=({"output_contains": "Done"},)):
    agent = {"prompt": "go", "live": True, "cli": cli, "allowed_tools": ["Bash"]}
    return {"a.dryrig.json": {"id": "a", "trials": trials, "agent": agent, "checks": list(checks)}}
