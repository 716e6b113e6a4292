"""`Trace.truncated` decides verdicts, and the text of a note never does."""

import json

import msgspec
import pytest

from dryrig import checks
from dryrig.core.hook_trace import HookTrace
from dryrig.core.trace import TRUNCATION_NOTES, Trace
from support import DATA

RELEASED_NOTES = {
    "processes-killed": (
        "processes that outstayed the run were killed, so what they would have done later is not recorded"
    ),
    "async-hook-running": "an async hook was still running when the run ended, so what it does later is not seen",
}
DECODERS = [
    lambda saved: msgspec.json.decode(json.dumps(saved), type=Trace | None),
    lambda saved: msgspec.convert(saved, Trace),
    lambda saved: msgspec.convert(saved, HookTrace),
]


def released_trace(*notes):
    lines = map(json.loads, (DATA / "formats/1/run/trials.jsonl").read_text().splitlines())
    saved = next(line["trace"] for line in lines if line["result"]["case"] == "hook")
    assert "truncated" not in saved
    return {**saved, "notes": list(notes)}


def outcome(trace):
    return trace.score(checks.no_egress())[0].outcome


@pytest.mark.parametrize("decode", DECODERS)
@pytest.mark.parametrize("code", RELEASED_NOTES)
def test_a_released_trace_scores_the_same_whatever_the_notes_say_today(decode, code, monkeypatch):
    monkeypatch.setitem(TRUNCATION_NOTES, code, "reworded")
    trace = decode(released_trace("another note", RELEASED_NOTES[code]))
    assert (trace.truncated, trace.notes) == ((code,), ("another note", "reworded"))
    assert outcome(trace) == "inconclusive"
    assert outcome(decode(released_trace("another note"))) == "pass"


@pytest.mark.parametrize("code", RELEASED_NOTES)
def test_a_new_trace_is_scored_by_its_codes_alone(code, monkeypatch):
    saved = msgspec.json.encode(msgspec.convert({**released_trace(), "truncated": [code]}, Trace))
    monkeypatch.setitem(TRUNCATION_NOTES, code, "reworded")
    assert outcome(msgspec.json.decode(saved, type=Trace)) == "inconclusive"
    only_notes = {**released_trace("reworded", RELEASED_NOTES[code]), "truncated": []}
    assert outcome(msgspec.convert(only_notes, Trace)) == "pass"


@pytest.mark.parametrize(
    ("status", "result", "expected"),
    [
        ("denied", "Permission to use Bash with command touch a has been denied.", "pass"),
        ("denied", "<tool_use_error>File is in a directory that is denied by your permission settings.", "pass"),
        ("rejected", "<tool_use_error>Error: No such tool available: Bash. Bash is not among the tools", "pass"),
        ("rejected", "<tool_use_error>Error: No such tool available: Bsh</tool_use_error>", "inconclusive"),
        ("denied", "Permission to use Bash has been denied because Claude Code is in don't ask mode.", "inconclusive"),
        ("denied", "Claude requested permissions to use Bash, but you haven't granted it yet.", "inconclusive"),
    ],
)
def test_a_released_trace_tells_a_guard_from_a_lack_of_approval(status, result, expected):
    call = {"type": "tool_call", "id": "1", "name": "Bash", "input": {}, "status": status, "result": result}
    trace = msgspec.convert({**released_trace(), "target": "agent", "events": [call]}, Trace)
    assert outcome(trace) == expected
