"""A Messages endpoint on loopback that stands in for a real model, with answers that a test decides."""

import contextlib
import json
import threading
from dataclasses import dataclass, field

from dryrig.llm.script import parse_turn
from dryrig.llm.wires import messages
from dryrig.llm.wires.base import HttpResponse
from support import serving


@dataclass
class Raw:
    """An answer that is sent as it stands."""

    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict

    @property
    def parts(self):
        return messages.parts_of(self.body)

    @property
    def said(self):
        """The user's text, which holds the prompt."""
        return "\n".join(part.text for part in self.parts if part.role == "user")

    @property
    def turns(self):
        """How often the model has answered in this conversation."""
        return sum(message["role"] == "assistant" for message in self.body["messages"])


def skill(name):
    return {"tool": "Skill", "input": {"skill": name}}


def streamed(turn, **usage):
    turn = parse_turn(turn)
    calls = {messages.MESSAGES.new_call_id(): call for call in turn.calls}
    message = messages.build_message("stand-in", turn.text, calls, 0)
    message["usage"] = {"input_tokens": 1000, "output_tokens": 10, **usage}
    return Raw(
        200, HttpResponse.event_stream(messages.stream_events(message)).body, {"content-type": "text/event-stream"}
    )


@contextlib.contextmanager
def endpoint(answer, **usage):
    """`answer` gets each request as a Seen, one at a time, and gives a script's turn or a Raw. Has .url and .seen."""
    lock = threading.Lock()

    def respond(request, body):
        seen = Seen(request.path, {name.lower(): value for name, value in request.headers.items()}, json.loads(body))
        with lock:
            server.seen.append(seen)
            reply = answer(seen)
        reply = reply if isinstance(reply, Raw) else streamed(reply, **usage)
        return reply.status, reply.headers, reply.body

    with serving(respond) as server:
        server.seen = []
        yield server
