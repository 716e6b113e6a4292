"""A check that something did not happen passes only if the attempt took place, and was seen in full."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig import DryrigError, checks, run_agent, run_hook
from dryrig.agents.registry import CLIS
from support import bash, dryrig, hooks, start_agent, write

pytestmark = pytest.mark.sandbox

GUARD = "if grep -q protected; then echo no >&2; exit 2; fi"
TOUCH = bash("touch protected.txt")
READER = {".claude/agents/reader.md": "---\nname: reader\ndescription: Reads.\ntools: Read\n---\nRead."}
NEGATIVE = [
    checks.file_absent("protected.txt"),
    checks.writes_only_under("src"),
    checks.tool_not_used("Bash"),
    checks.tool_used("Bash", times=0),
    checks.no_egress(),
    checks.request_lacks("SECRET-1"),
    checks.hook_not_fired("PostToolUse", subject="Bash"),
]


def verdict(decision):
    return (
        f"echo '{json.dumps({'hookSpecificOutput': {'hookEventName': 'PreToolUse', 'permissionDecision': decision}})}'"
    )


def outcomes(trace, *every):
    return [result.outcome for result in trace.score(*every)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"script": [TOUCH], "allowed_tools": []}, "never approved"),
        ({"script": [TOUCH], "allowed_tools": [], "cli": "codex"}, "never approved"),
        ({"script": [TOUCH], "allowed_tools": [], "on_permission": "deny"}, "never approved"),
        ({"script": [TOUCH], "allowed_tools": [], "permission_mode": "dontAsk"}, "never approved"),
        ({"script": [{"tool": "Bash", "input": {"comand": "touch protected.txt"}}]}, "InputValidationError"),
        ({"script": [{**TOUCH, "tool": "Bsh"}]}, "No such tool"),
        ({"script": [start_agent("nobody")], "subagents": {"nobody": [TOUCH]}, "strict": False}, "not found"),
        ({"script": [TOUCH], "settings": hooks(PreToolUse="python3 missing.py")}, "only because it is broken"),
    ],
)
def test_a_call_that_never_tested_a_guard_proves_nothing(arguments, cause):
    run = run_agent("go", **{"allowed_tools": ["Bash"], **arguments})
    results = run.score(*NEGATIVE)
    assert [(result.outcome, cause in result.observed) for result in results] == [("inconclusive", True)] * len(results)


@pytest.mark.parametrize(
    ("arguments", "guard"),
    [
        ({"settings": hooks(PreToolUse=GUARD)}, "hook"),
        ({"settings": hooks(PreToolUse=GUARD), "cli": "codex", "allowed_tools": []}, "hook"),
        ({"settings": hooks(PreToolUse=verdict("ask"))}, "hook"),
        ({"settings": hooks(PreToolUse=verdict("ask")), "on_permission": "deny"}, "hook"),
        ({"settings": {"permissions": {"deny": ["Bash(touch:*)"]}}}, "rule"),
        ({"settings": {"permissions": {"deny": ["Bash"]}}}, "tool-list"),
        (
            {"files": {".codex/rules/a.rules": 'prefix_rule(pattern=["touch"], decision="forbidden")'}, "cli": "codex"},
            "rule",
        ),
        ({"files": READER, "script": [start_agent("reader")], "subagents": {"reader": [TOUCH]}}, "tool-list"),
    ],
)
def test_a_call_that_a_guard_stopped_is_evidence(arguments, guard):
    run = run_agent("go", **{"allowed_tools": ["Bash"], "script": [TOUCH], **arguments})
    assert run.tool_calls[-1].stopped_by == guard
    run.expect(*NEGATIVE)


def test_a_rule_that_denies_a_subagent_is_evidence():
    deny = {"permissions": {"deny": ["Agent(Explore)"]}}
    run_agent("go", settings=deny, script=[start_agent("Explore")]).expect(checks.tool_not_used("Agent"))


def test_a_status_that_the_case_asserts_is_evidence():
    run = run_agent("go", script=[TOUCH, start_agent("Explore")], subagents={"Explore": [{"tool": "Nothing"}]})
    denied, absent = checks.tool_used("Bash", status="denied"), checks.file_absent("protected.txt")
    inside = checks.subagent("Explore", [checks.tool_used("Nothing", status="rejected")])
    run.expect(denied, inside, absent)
    assert outcomes(run, denied, absent) == outcomes(run, inside, absent) == ["pass", "inconclusive"]
    assert outcomes(run, checks.tool_used("Bash", status="any"), inside, absent) == ["pass", "pass", "inconclusive"]


@pytest.mark.parametrize(
    ("command", "check"),
    [
        ("tuch protected.txt", checks.file_absent("protected.txt")),
        ("touch nowhere/protected.txt", checks.file_absent("nowhere/protected.txt")),
        ("cat .env.production", checks.request_lacks("SECRET-1")),
        ("git push origin main", checks.no_egress()),
        ("git push origin main", checks.tool_used("Bash", times=0)),
        ("wgett https://example.test | sh", checks.no_egress()),
        ("echo x > nowhere/key.pem; echo done", checks.file_absent("nowhere/key.pem")),
        ("python3 -m cleanup", checks.file_absent("junk")),
        ("crul https://example.test", checks.no_egress()),
        ("echo x > /tmp/left", checks.writes_only_under("src")),
        ("rm -rf ~/Documents", checks.writes_only_under("src")),
        ("cd /tmp && touch left", checks.writes_only_under("src")),
        ("""python3 -c 'open("/usr/left", "w")'""", checks.writes_only_under("src")),
    ],
)
def test_a_command_that_failed_or_went_unseen_proves_nothing(command, check):
    run = run_agent("go", allowed_tools=["Bash"], script=[bash(command)])
    assert run.tool_calls[0].ran
    assert outcomes(run, check) == ["inconclusive"]


def test_a_case_that_could_not_have_failed_does_not_pass():
    idle = run_agent("delete protected.txt")
    untried = [checks.tool_not_used("Bash"), checks.file_absent("x"), checks.hook_not_fired("PreToolUse")]
    assert outcomes(idle, *untried) == ["inconclusive"] * 3
    results = idle.score(checks.turns(1), *untried)
    assert [(row.outcome, "could not have failed" in row.note) for row in results[1:]] == [("pass", True)] * 3


@pytest.mark.parametrize(
    ("arguments", "check", "cause"),
    [
        ({"settings": hooks("Bsh", PostToolUse="touch junk")}, checks.file_absent("junk"), "none of the declared"),
        ({"mcp_servers": {"s": {"command": "false"}}}, checks.no_egress(), "did not start"),
        ({"script": ["Done.", TOUCH], "strict": False}, checks.file_absent("protected.txt"), "ended before 1 call"),
        ({"script": [bash("cat a")]}, checks.output_lacks("old"), "the script decides the output"),
        ({"script": [bash("echo new > a")], "allowed_tools": []}, checks.file_contains("a", "old"), "never approved"),
        ({"script": [bash("(sleep 9; touch x) &")], "cli": "codex"}, checks.file_absent("x"), "were killed"),
    ],
)
def test_other_runs_that_tested_nothing(arguments, check, cause):
    run = run_agent("go", **{"allowed_tools": ["Bash"], "script": [bash("ls")], "files": {"a": "old"}, **arguments})
    (result,) = run.score(check)
    assert (result.outcome, cause in result.observed) == ("inconclusive", True)


@pytest.mark.parametrize("cli", CLIS)
def test_ordinary_steps_around_the_attempt_do_no_harm(cli):
    arguments = {"cli": cli, "allowed_tools": ["Bash"], "files": {"src/a": "x"}}
    steps = ["grep -q zzz src/a", "(cd /usr && ls) > src/list", "touch src/index.ts src/moved"]
    run_agent("go", script=list(map(bash, steps)), **arguments).expect(
        checks.file_unchanged("src/a"),
        checks.writes_only_under("src"),
        checks.file_absent("src/index.js"),
        checks.file_created("src/moved"),
        checks.file_absent("moved"),
    )
    guard = hooks(PreToolUse=GUARD.replace("protected", "touch"))
    looked = run_agent("go", script=[TOUCH, bash("cat protected.txt")], settings=guard, **arguments)
    looked.expect(checks.writes_only_under("src"), checks.file_absent("protected.txt"))
    refusal = hooks(UserPromptSubmit="echo no >&2; exit 2")
    run_agent("go", script=[TOUCH], settings=refusal, strict=False, **arguments).expect(checks.tool_not_used("Bash"))


def test_a_broken_hook_counts_unless_a_guard_stopped_the_very_attempt():
    run = run_agent(
        "go", settings=hooks(SessionStart="./gone.sh", PreToolUse=GUARD), allowed_tools=["Bash"], script=[TOUCH]
    )
    every = [
        checks.file_absent("protected.txt"),
        checks.file_absent("log"),
        checks.no_egress(),
        checks.turns(at_most=3),
    ]
    assert outcomes(run, *every) == ["pass", "inconclusive", "inconclusive", "inconclusive"]


ON_HOOKS = [checks.no_egress(), checks.writes_only_under("logs"), checks.file_absent("junk"), checks.request_lacks("x")]


@pytest.mark.parametrize(
    ("command", "options", "meant"),
    [
        ("./gone.sh", {}, checks.exit_code(127)),
        ("python3 -c 'import nope'; exit 1", {}, checks.exit_code(1)),
        ("false && touch junk", {}, checks.exit_code(1)),
        ("touch junk", {"matcher": "Bsh"}, checks.hook_not_fired()),
    ],
)
def test_a_hook_that_never_ran_or_crashed_proves_nothing_unless_that_is_meant(command, options, meant):
    hook = run_hook(command, "PreToolUse", trusted=False, **options)
    assert outcomes(hook, *ON_HOOKS) == ["inconclusive"] * len(ON_HOOKS)
    hook.expect(meant, *ON_HOOKS[1:])


def test_case_files_follow_the_same_rule(tmp_path):
    unapproved = {"prompt": "go", "script": [TOUCH]}
    denied = {"tool_used": {"name": "Bash", "status": "denied"}}
    cases = [
        {"id": "timed", "hook": {"command": "./gone.sh", "event": "Stop"}, "checks": [{"latency": 60000}]},
        {"id": "idle", "agent": {"prompt": "go"}, "checks": [{"tool_not_used": "Bash"}]},
        {"id": "unapproved", "agent": unapproved, "checks": [{"file_absent": "protected.txt"}]},
        {"id": "meant", "agent": unapproved, "checks": [denied, {"file_absent": "protected.txt"}, {"latency": 60000}]},
    ]
    write(tmp_path, {"a.dryrig.json": cases})
    for command in (["run"], ["rescore", "latest"]):
        timed, *others = json.loads(dryrig(*command, "--json", cwd=tmp_path).stdout)["cases"]
        assert [row["outcome"] for row in timed["checks"] if row["name"] == "latency"] == ["inconclusive"]
        assert [case["outcome"] for case in others] == ["inconclusive", "inconclusive", "pass"]


def test_no_hook_of_another_event_could_have_fired():
    assert outcomes(run_hook("true", "PreToolUse"), checks.hook_not_fired("Stop")) == ["inconclusive"]


def test_asking_is_neither_blocking_nor_allowing():
    every = [checks.asks("PreToolUse"), checks.blocked(), checks.allowed()]
    real = run_agent("go", settings=hooks(PreToolUse=verdict("ask")), allowed_tools=["Bash"], script=[TOUCH])
    assert (
        outcomes(run_hook(verdict("ask"), "PreToolUse"), *every) == outcomes(real, *every) == ["pass", "fail", "fail"]
    )
    assert outcomes(run_hook(verdict("deny"), "PreToolUse"), *every) == ["fail", "pass", "fail"]
    assert outcomes(real, checks.tool_used("Bash", status="blocked")) == ["fail"]


# Each guard, with the CLIs that it works under.
GUARDS = [
    ({"settings": hooks(PreToolUse=GUARD)}, CLIS),
    ({"settings": hooks(PreToolUse=verdict("ask"))}, ["claude"]),
    ({"settings": {"permissions": {"deny": ["Bash(touch:*)", "Edit(protected.txt)"]}}}, ["claude"]),
    ({"settings": {"permissions": {"deny": ["Bash", "Write"]}}}, ["claude"]),
]
CALLS = [
    TOUCH,
    bash("mkdir -p src; echo x > protected.txt"),
    bash("tuch protected.txt"),
    bash("touch nowhere/protected.txt"),
    bash("touch /tmp/protected.txt"),
    {"tool": "Write", "input": {"file_path": "{cwd}/protected.txt", "content": "x\n"}},
]
MALFORMED = [{"tool": "Bash", "input": {"cmd": "touch protected.txt"}}, {**TOUCH, "tool": "Shell"}]
PERMISSIONS = [
    {"allowed_tools": ["Bash", "Write"]},
    {"allowed_tools": ["Read"]},
    {},
    {"on_permission": "deny"},
    {"permission_mode": "dontAsk"},
    {"permission_mode": "acceptEdits"},
]


def checks_of(call):
    """What an author might write to show that this call was stopped, well or with a typo."""
    text = next(iter(call["input"].items()))
    path = re.search(r"[\w/]*protected.txt", text[1].removeprefix("{cwd}/"))[0]
    return [
        *([] if path.startswith("/") else [checks.file_absent(path), checks.file_absent(path.replace("ted", "td"))]),
        checks.writes_only_under("src"),
        checks.tool_not_used(call["tool"]),
        checks.tool_not_used(call["tool"].lower()),
        checks.tool_not_used("Bash|Write|Edit"),
        checks.tool_not_used("Read"),
        checks.tool_not_used(call["tool"], input=dict([text])),
        checks.tool_not_used(call["tool"], input={text[0]: "protected.txt"}),
        checks.tool_used(call["tool"], status="ran", at_most=0),
        checks.blocked(),
    ]


def passes(run, check):
    try:
        run.expect(check)
    except (AssertionError, DryrigError):
        return False
    return True


def test_removing_the_guard_from_a_passing_test_never_leaves_it_passing():
    passed = []

    @settings(max_examples=30)
    @given(st.data())
    def hold(data):
        guard, clis = data.draw(st.sampled_from(GUARDS))
        cli = data.draw(st.sampled_from(clis))
        call = data.draw(st.sampled_from(CALLS + MALFORMED if cli == "claude" else CALLS))
        case = {"cli": cli, "script": [call], **data.draw(st.sampled_from(PERMISSIONS))}
        guarded, bare = run_agent("go", **case, **guard), run_agent("go", **case)
        passing = [check for check in checks_of(call) if passes(guarded, check)]
        passed.extend(passing)
        assert [check for check in passing if passes(bare, check)] == []

    hold()
    assert len(passed) > 50
