"""The faults that can be switched on in the example pipeline."""

from __future__ import annotations

from typing import NamedTuple

SLOW_SECONDS = 3.2


class PlantedFault(NamedTuple):
    """A fault, and the dimension that must catch it. A transport fault has none: it makes the trial an error."""

    dimension: str | None
    effect: str


FAULTS = {
    "wrong-class": PlantedFault("route", "sends investor searches to find_talent"),
    "unsure": PlantedFault("route", "halves its confidence"),
    "collapsed-cards": PlantedFault("yield", "sends only the last of adjacent cards"),
    "no-rows": PlantedFault("yield", "finds no rows"),
    "salesy-why": PlantedFault("tone", "ends one why paragraph with a banned phrase"),
    "salesy-text": PlantedFault("tone", "streams a banned phrase, a word at a time"),
    "amnesia": PlantedFault("memory", "never reads the user's memory, and so misroutes follow-ups"),
    "silent-memory": PlantedFault("memory", "reports context_used as false, whatever it used"),
    "leaky-memory": PlantedFault("memory", "gives a new user someone else's history"),
    "slow": PlantedFault("latency", f"starts at once, but ends after {SLOW_SECONDS} s"),
    "unstable": PlantedFault("stability", "picks the runner-up of a close call every second time"),
    "missing-source": PlantedFault("schema", "leaves the source off the last card"),
    "empty-why": PlantedFault("schema", "leaves the first card's why blank"),
    "cut-stream": PlantedFault(None, "drops the connection after the last card"),
    "error-event": PlantedFault(None, "sends an error event after the last card"),
    "stall": PlantedFault(None, "goes silent after the last card"),
    "http-500": PlantedFault(None, "responds with 500"),
    "http-429": PlantedFault(None, "responds with 429 and Retry-After: 1"),
    "http-402": PlantedFault(None, "responds with 402, as when credit runs out"),
}
