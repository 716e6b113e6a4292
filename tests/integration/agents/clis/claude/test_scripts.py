"""The scripted model behind the real CLI."""

import asyncio
import threading

import pytest

from dryrig import RunError, checks, run_agent
from support import bash, hooks, start_agent

pytestmark = pytest.mark.sandbox

AGENT = "---\nname: {0}\ndescription: Helps.\n---\nYou are {0}."
TWO_AGENTS = {f".claude/agents/{name}.md": AGENT.format(name) for name in ("one", "two")}


def test_turns_of_every_form_run_in_order():
    run = run_agent(
        "go",
        allowed_tools=["Bash", "Write"],
        script=[
            {"text": "first a file", "tool": "Write", "input": {"file_path": "{cwd}/a.txt", "content": "é"}},
            [bash("touch b.txt"), bash("echo sum-$((1+2))")],
            lambda request: f"I saw {'sum-3' in request.text}",
        ],
    )
    run.expect(checks.tool_sequence(["Write", "Bash", "Bash"], exact=True), checks.turns(3))
    assert run.output == "I saw True"
    assert run.files_written == ["a.txt", "b.txt"]
    assert run.file("a.txt") == "é"
    assert run.file("missing") is None
    assert run.usage.input_tokens > 0
    assert run.usage.cost_usd == 0


def test_each_status_of_a_call_is_recognised():
    script = [bash("true"), bash("exit 3"), bash("touch guarded"), {"tool": "Nope"}, {"tool": "Bash"}]
    script.append({"tool": "Write", "input": {"file_path": "x", "content": ""}})
    run = run_agent(
        "go", allowed_tools=["Bash"], script=script, settings=hooks(PreToolUse="! grep -q guarded || exit 2")
    )
    assert [call.status for call in run.tool_calls] == ["ok", "failed", "blocked", "rejected", "rejected", "denied"]


def test_unused_turns_and_overruns_fail_unless_not_strict():
    with pytest.raises(AssertionError, match="left 1 turn of its script unused, from turn 2"):
        run_agent("go", script=["one", "two"]).expect(checks.output_equals("one"))
    with pytest.raises(AssertionError, match="1 more time after its script had ended"):
        run_agent(["a", "b"], script=["one"]).expect(checks.turns(2))
    run_agent(["a", "b"], script=["one"], strict=False).expect(checks.turns(2))


def test_a_stop_loop_ends_and_is_named():
    run = run_agent("go", settings=hooks(Stop="echo again >&2; exit 2"))
    with pytest.raises(AssertionError, match=r"a Stop hook blocked the stop \d+ times.*stop_hook_active"):
        run.expect(checks.hook_fired("Stop"))


def test_a_stop_loop_with_no_cap_in_the_cli_ends_at_our_limit(monkeypatch):
    monkeypatch.setattr("dryrig.llm.scripted.MAX_REQUESTS", 15)
    with pytest.raises(RunError, match="more than the limit of 15 requests"):
        run_agent("go", settings=hooks(Stop="echo again >&2; exit 2"), env={"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": 9999})


@pytest.mark.parametrize("status", [400, 404, 429, 500])
def test_an_api_error_ends_its_turn_and_uses_no_other(status):
    run = run_agent(["a", "b"], script=[{"error": status}, "back again"], settings=hooks(StopFailure="true"))
    run.expect(checks.hook_fired("StopFailure", times=1), checks.output_equals("back again"))


def test_side_requests_use_up_no_turn():
    run = run_agent(["a", "/context", "/compact", "b"], script=["one", "two"])
    run.expect(checks.turns(2), checks.output_equals("two"))
    assert [request.kind for request in run.model_requests] == ["main", "compaction", "main"]


def test_a_large_reported_size_brings_on_compaction():
    script = [bash("true"), bash("true"), {**bash("true"), "input_tokens": 990_000}]
    run = run_agent("go", allowed_tools=["Bash"], script=script, settings=hooks(PreCompact="true"))
    run.expect(checks.hook_fired("PreCompact", subject="auto"))


def test_subagents_started_together_with_one_prompt_get_their_own_scripts():
    run = run_agent(
        "go",
        files=TWO_AGENTS,
        allowed_tools=["Bash"],
        settings=hooks(SubagentStop="true"),
        script=[[start_agent("one"), start_agent("two")]],
        subagents={"one": [bash("touch 1"), "from one"], "two": ["from two"]},
    )
    run.expect(
        checks.subagent("one", [checks.tool_used("Bash"), checks.request_contains("You are one"), checks.turns(2)]),
        checks.subagent("one", [checks.output_equals("from one")]),
        checks.hook_fired("SubagentStop", times=2),
        checks.subagent("two", [checks.tool_not_used("Bash"), checks.request_lacks("You are one")]),
        checks.request_contains("from two", kind="main"),
        checks.turns(2),
    )
    assert not checks.subagent("two", [checks.tool_used("Bash")])(run)


def test_a_subagents_stop_is_its_own():
    script = [start_agent("one"), start_agent("two")]
    run = run_agent("go", files=TWO_AGENTS, settings=hooks("two", SubagentStop="true"), script=script)
    run.expect(
        checks.subagent("one", [checks.hook_not_fired()]),
        checks.subagent("two", [checks.hook_fired("SubagentStop", subject="two")]),
    )


def test_a_subagent_can_start_another():
    subagents = {"one": [start_agent("two")], "two": [bash("touch deep")]}
    run = run_agent("go", files=TWO_AGENTS, allowed_tools=["Bash"], script=[start_agent("one")], subagents=subagents)
    run.expect(
        checks.subagent("one", [checks.subagent("two", [checks.tool_used("Bash")])]), checks.file_created("deep")
    )


def test_a_script_for_an_agent_that_never_starts_fails():
    run = run_agent("go", files=TWO_AGENTS, script=[start_agent("one")], subagents={"on": ["hello"]})
    with pytest.raises(AssertionError, match="the subagent on left 1 turn"):
        run.expect(checks.subagent("one"))


def test_a_background_subagent_runs_when_the_script_asks_for_one():
    call = start_agent("one")
    call["input"]["run_in_background"] = True
    run = run_agent(
        "go",
        files=TWO_AGENTS,
        allowed_tools=["Bash"],
        script=[call],
        subagents={"one": [bash("touch bg")]},
        strict=False,
    )
    run.expect(checks.file_created("bg"), checks.subagent("one", [checks.tool_used("Bash")]))


@pytest.mark.parametrize(
    ("turn", "cause"), [(lambda _: 1 / 0, "ZeroDivisionError"), (lambda _: None, "invalid answer")]
)
def test_a_broken_function_in_the_script_is_an_error(turn, cause):
    with pytest.raises(RunError, match=cause):
        run_agent("go", script=[turn])


def test_a_function_that_never_returns_ends_at_the_limit():
    release = threading.Event()
    with pytest.raises(RunError, match="limit of 2 s"):
        run_agent("go", script=[lambda _: release.wait()], timeout=2)
    release.set()


def test_it_works_inside_a_running_event_loop():
    async def test():
        return run_agent("go", script=["fine"])

    assert asyncio.run(test()).output == "fine"


def test_a_hook_of_one_of_two_parallel_subagents_is_never_attributed_to_the_other(tmp_path):
    # Neither hook ends until both have started.
    meet = f'grep -o "agent_type[^,]*" >&2; cd {tmp_path}; touch $$; until [ $(ls | wc -l) = 2 ]; do sleep 0.01; done'
    names = ("general-purpose", "Explore")
    run = run_agent("go", settings=hooks(SubagentStop=meet), script=[[start_agent(name) for name in names]])
    assert len(run.hooks) == 2
    assert all(firing.subject in firing.stderr for firing in run.hooks)
    for name in names:
        assert checks.hook_not_fired("SubagentStop", subject=name).evaluate(run).outcome in ("fail", "inconclusive")
