"""The faults that can be planted in the example."""

from __future__ import annotations

from typing import NamedTuple

SLOW_SECONDS = 3.2


class Fault(NamedTuple):
    """`dimension` is the one that must catch it. A transport fault has none: it makes a trial an error."""

    dimension: str | None
    effect: str


FAULTS = {
    "wrong-class": Fault("route", "sends investor searches to find_talent"),
    "unsure": Fault("route", "halves its confidence"),
    "collapsed-cards": Fault("yield", "sends only the last of adjacent cards"),
    "no-rows": Fault("yield", "finds no rows"),
    "salesy-why": Fault("tone", "ends one why paragraph with a banned phrase"),
    "salesy-text": Fault("tone", "streams a banned phrase, a word at a time"),
    "amnesia": Fault("memory", "never reads the user's memory, and so misroutes follow-ups"),
    "silent-memory": Fault("memory", "reports context_used as false, whatever it used"),
    "leaky-memory": Fault("memory", "gives a new user someone else's history"),
    "slow": Fault("latency", f"starts at once, but ends after {SLOW_SECONDS} s"),
    "unstable": Fault("stability", "decides close calls the other way every second time"),
    "missing-source": Fault("schema", "leaves the source off the last card"),
    "empty-why": Fault("schema", "leaves the first card's why blank"),
    "cut-stream": Fault(None, "drops the connection after the last card"),
    "error-event": Fault(None, "sends an error event after the last card"),
    "stall": Fault(None, "goes silent after the last card"),
    "http-500": Fault(None, "answers 500"),
    "http-429": Fault(None, "answers 429, with Retry-After: 1"),
    "http-402": Fault(None, "answers 402, as when credit runs out"),
}
