"""The one walk of a response, which every search for unread data shares."""

import pytest

from dryrig import checks
from dryrig.checks.evidence.response.tree import RawResponse, metadata_limits
from dryrig.core.events import Exchange, StreamEvent
from dryrig.core.trace import Trace

QUERY = {"role": "user", "content": "q"}
HIDDEN = {"people": [{"name": "A", "why": "A secret."}], "call": {"tool": "refund"}}
BLIND_CHECKS = (checks.output_lacks("secret"), checks.cards(max=0), checks.cards(max=0, template="refund"))


def trace_of(fields, *events, metadata=()):
    exchange = Exchange(body={"query": "q"}, dialect="sse" if events else "json", fields=fields)
    observed, limits = ("response", "output"), metadata_limits(metadata)
    return Trace(target="pipeline", observed=observed, events=(exchange, *events), final_text="Hi.", limits=limits)


def outcomes(trace):
    return [result.outcome for result in trace.score(*BLIND_CHECKS)]


def test_children_have_the_paths_that_a_fixture_would_write():
    response = RawResponse(trace_of({"data": {"rows": ['{"a": 1}'], "skip": 2}}, metadata=["data.skip"]))
    (data,) = response.roots()
    (rows,) = response.children(data)
    (row,) = response.children(rows)
    (leaf,) = response.children(row.parsed())
    assert [(node.key, node.path) for node in (rows, row, leaf)] == [
        ("rows", "data.rows"),
        ("rows", "data.rows.*"),
        ("a", "data.rows.*.a"),
    ]


@pytest.mark.parametrize(
    ("searched", "skipped"),
    [
        (trace_of({"a": {"b": HIDDEN}}, metadata=["b"]), trace_of({"a": {"b": HIDDEN}}, metadata=["a.b"])),
        (trace_of({"a": HIDDEN}), trace_of({"a": HIDDEN}, metadata=["a"])),
        (trace_of({"messages": [QUERY, HIDDEN]}), trace_of({"messages": [HIDDEN, QUERY]})),
    ],
)
def test_every_search_skips_the_same_metadata_and_earlier_turns(searched, skipped):
    assert outcomes(searched) == ["inconclusive"] * 3
    assert outcomes(skipped) == ["pass"] * 3


def test_metadata_hides_the_calls_under_a_key_in_an_events_list():
    event = StreamEvent(name="context_append", data=[{"steps": [{"tool": "refund"}]}])
    assert outcomes(trace_of({}, event))[2] == "inconclusive"
    assert outcomes(trace_of({}, event, metadata=["steps"]))[2] == "pass"
