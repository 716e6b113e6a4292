"""Events as text, in the short timeline and in a whole trial."""

import random

import click
import msgspec

from dryrig.core import events
from dryrig.core.home_record import HomeRecord
from dryrig.core.trace import Trace
from dryrig.reports.html.traces import condense_trace
from dryrig.reports.timeline import timeline, timeline_lines
from dryrig.reports.trial import trial_report
from dryrig.runs.results import CaseResult, TrialResult
from support.random_traces import RandomRuns

TRIAL = TrialResult(case="a", trial=1, fingerprint="", outcome="fail", checks=())
CASE = CaseResult(
    id="a",
    kind="agent",
    file="a",
    line=1,
    tags=(),
    outcome="fail",
    trials=1,
    passed_trials=0,
    duration_ms=0,
    checks=(),
    notes=(),
)


def trace_of(*happened, **fields):
    return Trace(target="agent", observed=(), events=happened, **fields)


def whole(trace, full=False):
    return click.unstyle("\n".join(trial_report(CASE, TRIAL, trace, full=full)))


def test_decisions_mods_fakes_and_the_home_have_lines():
    rule = events.Permission("ask", "rule", "Bash(git push *)")
    home = [events.FileState(path="~/flag", change="created"), events.FileState(path="~/old", change="unchanged")]
    trace = trace_of(
        events.ToolCall(id="1", name="Bash", input={}, status="denied", permission=rule),
        events.ToolCall(id="2", name="Read", input={}, status="ok", permission=events.Permission("allow", "default")),
        events.HookFiring(event="PreToolUse", native_event="tool.call", kind="mod", command="demo"),
        events.ProgramCall(name="gh", args=("pr", "view"), answered=False),
        events.SentEvent(event="Stop"),
        home=HomeRecord(files=tuple(home)),
    )
    assert [line[11:] for line in timeline(trace).splitlines()] == [
        "tool Bash {}: denied; ask by rule Bash(git push *)",
        "tool Read {}: ok",
        "mod tool.call [demo]: no effect",
        "fake gh pr view: no answer matched",
        "sent Stop",
        "file ~/flag created",
    ]
    assert "permission: allow by default" in whole(trace)
    condensed = condense_trace(trace)
    assert [event["path"] for event in condensed["events"] if "path" in event] == ["~/flag"]
    assert "~/old" not in str(condensed)


def test_streamed_text_is_one_line():
    trace = trace_of(*(events.StreamEvent(name="text", data=word) for word in ("a ", "b ", "c")))
    assert timeline(trace).endswith('event text "a b c"')


def test_a_subagents_own_long_prompt_is_not_summarised():
    def request(kind, text):
        return events.ModelRequest(kind=kind, parts=(events.Part("system", f"start\n{text}\n" + "x" * 5000),))

    trace = trace_of(
        request("main", "the CLI's"), request("subagent", "the plugin's"), request("subagent", "the CLI's")
    )
    assert "the plugin's" in whole(trace)
    assert "the CLI's" not in whole(trace)
    assert "the CLI's" in whole(trace, full=True)


def test_no_text_of_a_random_trace_controls_the_terminal_or_adds_a_line():
    for seed in range(100):
        runs = RandomRuns(random.Random(seed), lambda: "a\x1b[2J\rb\nPASS c")
        trace = msgspec.convert(runs.trace(), Trace)
        short, full = timeline_lines(trace, 6), whole(trace)
        assert len("\n".join(short).splitlines()) == len(short) <= 6
        assert not {"\x1b", "\r"} & {*full, *"".join(short)}
        assert "\nPASS" not in full


def test_the_timeline_shows_stderr_that_nothing_else_does():
    def line(**effect):
        firing = events.HookFiring(
            event="Stop", command="x", stderr="lib is missing\n", effect=events.HookEffect(**effect)
        )
        return timeline(trace_of(firing))

    assert 'stderr "lib is missing"' in line(model_text="reminder")
    assert line(model_text="lib is missing").count("lib is missing") == 1


def test_the_timeline_leaves_out_the_caches_in_the_home():
    files = tuple(events.FileState(path=path, change="created") for path in ("~/.cache/uv/a", "~/.npm", "~/notes"))
    assert timeline(trace_of(home=HomeRecord(files=files))).split() == ["file", "~/notes", "created"]
