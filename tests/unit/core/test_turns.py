"""The division of a trace into turns, and of a request into its history and what is new."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import InvalidInput, checks
from dryrig.core.events import ModelRequest, Part, Prompt, Reply, SubagentStart, ToolCall
from dryrig.core.new_parts import new_parts, with_new_parts
from dryrig.core.trace import Trace


def agent_trace(*events):
    return Trace(target="agent", observed=("tools", "requests", "output"), events=events, duration_ms=1000.0)


def request(*texts, **fields):
    """`a:` starts an answer, and `s:` a system text."""
    roles = {"a:": "assistant", "s:": "system"}
    return ModelRequest(parts=tuple(Part(roles.get(text[:2], "user"), text) for text in texts), **fields)


def texts(parts):
    return [part.text for part in parts]


@given(st.sets(st.integers(0, 1000), min_size=1), st.lists(st.integers(0, 1200)))
def test_every_event_is_in_exactly_one_turn(prompt_times, reply_times):
    events = [*(Prompt(at_ms=at, text="p") for at in prompt_times), *(Reply(at_ms=at, text="r") for at in reply_times)]
    trace = agent_trace(*sorted(events, key=lambda event: event.at_ms))
    turns = [trace.turn(number) for number in range(1, len(prompt_times) + 1)]
    assert [len(turn.of_type(Prompt)) for turn in turns] == [1] * len(prompt_times)
    assert tuple(event for turn in turns for event in turn.events) == trace.events


def test_a_subagent_that_outlasts_its_turn_stays_in_it():
    inside = {"agent": "helper", "agent_id": "1"}
    late_call = ToolCall(at_ms=30, id="c", name="Bash", input={}, status="ok", **inside)
    trace = agent_trace(Prompt(text="a"), SubagentStart(at_ms=10, **inside), Prompt(at_ms=20, text="b"), late_call)
    assert [trace.turn(number).tool_calls for number in (1, 2)] == [[late_call], []]


def test_a_trace_without_its_prompts_has_no_turn_that_passes():
    assert checks.turn(1, [checks.output_lacks("x")]).evaluate(agent_trace()).outcome == "inconclusive"


@pytest.mark.parametrize("number", [0, True, "second", 1.5, None])
def test_a_bad_number_is_rejected(number):
    with pytest.raises(InvalidInput):
        checks.turn(number, [checks.allowed()])
    with pytest.raises(InvalidInput):
        agent_trace(Prompt(text="a")).turn(number)


def test_text_that_is_added_again_is_new_again():
    first, second = request("s:rules", "go", "s:brief"), request("s:rules", "go", "s:brief", "a:ok", "go", "s:brief")
    assert texts(new_parts(second, first)) == ["go", "s:brief"]


def test_a_changed_system_prompt_is_new_in_its_turn():
    first, second = request("s:plain", "go", at_ms=1), request("s:terse", "go", "a:ok", "more", at_ms=3)
    trace = agent_trace(Prompt(text="go"), first, Prompt(at_ms=2, text="more"), second)
    assert checks.request_contains("terse", new=True)(trace.turn(2))


def test_each_agent_is_compared_with_itself():
    requests = [request("go"), request("task", kind="subagent", agent_id="1"), request("go", "a:call", "result")]
    assert [texts(parts) for _, parts in with_new_parts(requests)] == [["go"], ["task"], ["result"]]


def test_the_last_request_is_the_agents_own():
    others = [request("aside", kind=kind) for kind in ("side", "hook", "compaction")]
    trace = agent_trace(request("mine"), request("aside", kind="subagent", agent_id="1"), *others)
    assert checks.request_contains("mine", last=True)(trace)
    assert not checks.request_contains("aside", last=True)(trace)
