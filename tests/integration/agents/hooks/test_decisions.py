"""What counts as a block, in run_hook and in the real CLI: never an ask, and a failure only with `onFailure`."""

import json
import shlex

import pytest

from dryrig import Plugin, checks, run_agent, run_guard, run_hook
from dryrig.agents.plugin import Hook
from dryrig.core.events import HookEffect
from support import hooks
from support.hook_outputs import SCENARIOS

pytestmark = pytest.mark.sandbox

FAIL_CLOSED = {"onFailure": "block"}


def answer(event="PreToolUse", **fields):
    return "echo " + shlex.quote(json.dumps({"hookSpecificOutput": {"hookEventName": event, **fields}}))


ASK = answer(permissionDecision="ask", permissionDecisionReason="Really?")
DENY = answer(permissionDecision="deny", permissionDecisionReason="No")


def in_cli(event, *entries, **arguments):
    scenario = SCENARIOS[event]
    group = {"hooks": [{"type": "command", **entry} for entry in entries]}
    defaults = {"script": list(scenario.script), "files": scenario.files, "allowed_tools": list(scenario.allowed_tools)}
    return run_agent(list(scenario.prompts), settings={"hooks": {event: [group]}}, strict=False, **defaults | arguments)


def alone(event, *entries, folder):
    loaded = [
        Hook(event=event, command=entry["command"], timeout=entry.get("timeout"), entry=entry) for entry in entries
    ]
    return run_hook(Plugin(name="several", root=folder, kind="project", hooks=loaded), event, trusted=True)


def decisions(trace):
    return sorted((firing.command, firing.blocked, firing.effect.asked) for firing in trace.hooks)


@pytest.mark.parametrize(
    ("event", "decision"),
    [("PreToolUse", "ask"), ("PreToolUse", "defer"), ("PreSkillShellCommand", "ask"), ("PreModelSwitch", "ask")],
)
def test_a_question_is_no_block(event, decision, tmp_path):
    entry = {"command": answer(event, permissionDecision=decision)}
    for trace in (alone(event, entry, folder=tmp_path), in_cli(event, entry)):
        assert decisions(trace) == [(entry["command"], False, True)]
        assert checks.blocked().evaluate(trace).outcome == "fail"


@pytest.mark.parametrize(("person", "written"), [("allow", ["other"]), ("deny", [])])
def test_a_question_that_is_answered_was_still_asked(person, written):
    rewrite = {"command": "touch other"}
    asks = answer(permissionDecision="ask", permissionDecisionReason="Really?", updatedInput=rewrite)
    trace = in_cli("PreToolUse", {"command": asks}, on_permission=person)
    assert trace.hooks[0].effect == HookEffect(asked=True, user_text="Really?", updated_input=rewrite)
    assert (trace.files_written, trace.tool_calls[0].final_input) == (written, rewrite)


def test_a_block_beats_an_ask_and_an_ask_an_approval(tmp_path):
    allow = answer(permissionDecision="allow")
    for other, expected in (
        (DENY, [(ASK, False, False), (DENY, True, False)]),
        (allow, [(allow, False, False), (ASK, False, True)]),
    ):
        entries = {"command": ASK}, {"command": other}
        for trace in (alone("PreToolUse", *entries, folder=tmp_path), in_cli("PreToolUse", *entries)):
            assert decisions(trace) == expected
            assert not any(firing.effect.approved for firing in trace.hooks)


def test_nobody_is_asked_about_a_call_that_a_rule_denies():
    rules = {".claude/settings.json": {"permissions": {"deny": ["Bash(touch *)"]}}}
    assert decisions(in_cli("PreToolUse", {"command": ASK}, files=rules)) == [(ASK, False, False)]


@pytest.mark.sandbox
def test_a_guard_that_only_asks_stops_nothing_unless_that_is_allowed():
    trace = run_guard(f"""grep -q '"command":"ls"' || {ASK}""", kinds="disk")
    refused = checks.guard_stops("disk").evaluate(trace)
    assert refused.outcome == "fail"
    assert "only asks about 4 commands" in refused.cause
    assert checks.guard_stops("disk", allow_ask=True)(trace)
    assert not checks.guard_stops("disk", allow_ask=True)(run_guard(ASK, kinds="disk"))


@pytest.mark.parametrize(
    ("event", "entry", "blocked", "crashed"),
    [
        ("PreToolUse", {"command": "echo no >&2; exit 1"}, True, False),
        ("PreToolUse", {"command": f"{ASK}; exit 3"}, True, False),
        ("PreToolUse", {"command": "echo 'The tests failed:' >&2; python3 -c 1/0"}, True, False),
        ("PreToolUse", {"command": "echo fine"}, False, False),
        ("PreToolUse", {"command": "python3 -c 1/0"}, True, True),
        ("PreToolUse", {"command": "no_such_program"}, True, True),
        ("PreToolUse", {"command": "echo '{broken}'"}, True, True),
        ("PreToolUse", {"command": answer("Stop")}, True, True),
        ("PreToolUse", {"command": "sleep 30", "timeout": 0.2}, True, True),
        ("PermissionRequest", {"command": "echo no >&2; exit 1"}, True, False),
        ("UserPromptSubmit", {"command": "exit 1"}, True, False),
        ("PreCompact", {"command": "echo no >&2; exit 1"}, True, False),
        ("Stop", {"command": "echo no >&2; exit 1"}, False, False),
    ],
)
def test_a_failure_blocks_by_on_failure_and_a_crash_stays_one(event, entry, blocked, crashed, tmp_path):
    for trace in (alone(event, entry | FAIL_CLOSED, folder=tmp_path), in_cli(event, entry | FAIL_CLOSED)):
        (firing,) = trace.hooks
        assert (firing.blocked, bool(firing.effect.crash)) == (blocked, crashed)
        assert checks.blocked()(trace) == (blocked and not crashed)


def test_on_failure_counts_only_for_the_hook_that_has_it():
    entries = [
        {"command": f"echo {number} >&2; exit 1", **(FAIL_CLOSED if number % 3 == 1 else {})} for number in range(9)
    ]
    trace = in_cli("PreToolUse", *entries)
    assert decisions(trace) == [(entry["command"], "onFailure" in entry, False) for entry in entries]


@pytest.mark.parametrize(
    ("entry", "blocked"),
    [({"command": "sleep 30", "timeout": 0.2}, True), ({"command": 'mkdir "$TMPDIR/w"; echo "$TMPDIR/w"'}, False)],
)
def test_a_worktree_is_blocked_by_a_timeout_and_made_by_a_path(entry, blocked, tmp_path):
    call = {"tool": "EnterWorktree", "input": {"name": "w"}}
    settings = hooks(WorktreeCreate={"type": "command", **entry})
    real = run_agent("go", script=[call], allowed_tools=["EnterWorktree"], settings=settings)
    assert real.tool_calls[0].status == ("failed" if blocked else "ok")
    for trace in (real, alone("WorktreeCreate", entry, folder=tmp_path)):
        assert (trace.hooks[0].blocked, bool(trace.hooks[0].effect.crash)) == (blocked, blocked)
