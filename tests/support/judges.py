"""A judge on loopback that speaks both APIs, and traces for it to grade."""

import json

from dryrig.core.events import Card, Exchange
from dryrig.core.trace import Trace, Usage
from support.endpoints import Raw

PASS, FAIL = '{"reason": "It does.", "pass": true}', '{"reason": "It is rude.", "pass": false}'


def said(text, cost=None):
    return Trace(target="agent", observed=("output",), final_text=text, usage=Usage(cost_usd=cost))


def cards(*props):
    events = (Exchange(), *(Card(template="contact_card", props=one) for one in props))
    return Trace(target="pipeline", observed=("output", "response"), events=events)


def graded_text(seen):
    return seen.body["messages"][-1]["content"]


def answer(seen, text, **usage):
    if seen.path.endswith("/chat/completions"):
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        body = {"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 100, **usage}}
    else:
        body = {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
        body["usage"] = {"input_tokens": 1000, "output_tokens": 100, **usage}
    return Raw(200, json.dumps(body).encode(), {"content-type": "application/json"})


def polite(seen, **usage):
    return answer(seen, FAIL if "idiot" in graded_text(seen) else PASS, **usage)
