import msgspec

from dryrig.core.events import ModelRequest, Part
from dryrig.core.trace import Trace
from dryrig.reports.html.traces import condense_trace


def test_a_long_session_is_condensed_to_what_is_new():
    system = Part("system", "rules " * 10_000)
    turns = [Part("user", f"turn {n}") for n in range(50)]
    requests = tuple(ModelRequest(at_ms=n, parts=(system, *turns[: n + 1])) for n in range(50))
    trace = Trace(target="agent", observed=("hooks", "requests"), events=requests)
    small = condense_trace(trace)
    assert len(msgspec.json.encode(small)) < len(msgspec.json.encode(trace)) / 100
    assert "characters left out" in small["events"][0]["new"][0]["text"]
    assert small["events"][49]["new"] == [{"role": "user", "text": "turn 49"}]
