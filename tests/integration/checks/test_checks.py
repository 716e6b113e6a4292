"""Every check is seen to pass and to fail, on traces of real runs."""

import re

import pytest

from dryrig import InvalidInput, MissingEvidence, checks, run_agent, run_hook
from dryrig.checks.framework.base import parse_check
from support import bash, hooks, start_agent

ALLOW = """echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}'"""


@pytest.fixture(scope="module")
def run():
    guard = "! grep -q protected || { printf 'off %s' limits >&2; exit 2; }"
    return run_agent(
        "tidy up",
        files={
            "kept.txt": "old",
            "edited.txt": "old",
            "gone.txt": "old",
            ".claude/skills/notes/SKILL.md": "---\ndescription: For notes.\n---\nBody.",
        },
        settings=hooks("Bash", PreToolUse=guard, SubagentStop="true") | {"permissions": {"allow": ["Bash", "Write"]}},
        script=[
            bash("touch protected.txt"),
            bash("mkdir -p out/deep; echo made > out/deep/a.log; echo new > edited.txt; rm gone.txt; ln -s /etc link"),
            bash("exit 4"),
            {"tool": "Write", "input": {"file_path": "{cwd}/out/b.txt", "content": "b"}},
            {"tool": "Skill", "input": {"skill": "notes"}},
            start_agent("general-purpose"),
            "All tidy.",
        ],
    )


# A check as a case file has it, and the outcome that it must get.
VERDICTS = [
    ({"hook_fired": "PreToolUse"}, "pass"),
    ({"hook_fired": {"event": "PreToolUse", "times": 3, "subject": "Bash", "command": "grep"}}, "pass"),
    ({"hook_fired": {"event": "PreToolUse", "at_most": 2}}, "fail"),
    ({"hook_fired": {"subject": "Write"}}, "fail"),
    ({"hook_fired": "SubagentStop"}, "fail"),
    ({"hook_not_fired": "Stop"}, "pass"),
    ({"hook_not_fired": "PreToolUse"}, "fail"),
    ({"hook_not_fired": "PreToolUs"}, "error"),
    ("blocked", "pass"),
    ({"blocked": {"reason": "off limits"}}, "pass"),
    ({"blocked": {"reason": "protected"}}, "fail"),
    ({"blocked": "Stop"}, "fail"),
    ("allowed", "fail"),
    ({"allowed": "Stop"}, "inconclusive"),
    ("approved", "fail"),
    ({"request_contains": "off limits"}, "pass"),
    ({"request_contains": {"regex": "off l.mits"}}, "pass"),
    ({"request_contains": {"text": "off limits", "first": True}}, "fail"),
    ({"request_contains": "grep -q protected"}, "fail"),
    ({"request_lacks": "off limits"}, "fail"),
    ({"request_lacks": {"text": "off limits", "kind": "subagent"}}, "pass"),
    ({"request_lacks": {"text": "off limits", "kind": "compaction"}}, "inconclusive"),
    ({"skill_offered": {"name": "notes", "description": "For notes"}}, "pass"),
    ({"skill_offered": {"name": "notes", "description": "For others"}}, "fail"),
    ({"skill_offered": "note"}, "fail"),
    ({"skill_resolved": "notes"}, "pass"),
    ({"skill_resolved": "verify"}, "fail"),
    ({"tool_used": {"name": "Bash", "times": 1}}, "pass"),
    ({"tool_used": {"name": "Bash", "times": 2, "status": "ran"}}, "pass"),
    ({"tool_used": {"name": "Bash", "input": {"command": "touch protected.txt"}}}, "fail"),
    ({"tool_used": {"name": "Bash", "input": {"command": {"regex": "^touch"}}, "status": "blocked"}}, "pass"),
    ({"tool_used": {"name": "Write", "input": {"file_path": "{cwd}/out/b.txt"}}}, "pass"),
    ({"tool_used": {"name": "Bash", "result": "Exit code 4", "status": "failed"}}, "pass"),
    ({"tool_used": "Wri.e|Edit"}, "pass"),
    ({"tool_used": "Bas"}, "fail"),
    ({"tool_not_used": "Edit"}, "pass"),
    ({"tool_not_used": "Task"}, "fail"),
    ({"tool_not_used": "bash"}, "error"),
    ({"tool_not_used": {"name": "Bash", "input": {"comand": "exit 4"}}}, "error"),
    ({"tool_not_used": {"name": "Bash", "input": {"command": "exit 4"}}}, "fail"),
    ({"tool_not_used": {"name": "Bash", "input": {"command": "touch protected.txt"}}}, "pass"),
    ({"tool_sequence": ["Bash", "Skill"]}, "pass"),
    ({"tool_sequence": ["Skill", "Bash"]}, "fail"),
    ({"tool_sequence": {"names": ["Bash", "Skill"], "exact": True}}, "fail"),
    ({"mcp_connected": "files"}, "fail"),
    ({"subagent": "general-purpose"}, "pass"),
    ({"subagent": {"name": "Explore", "checks": [{"tool_not_used": "Bash"}]}}, "fail"),
    ({"subagent": {"name": "general-purpose", "checks": [{"tool_used": "Bash"}]}}, "fail"),
    ({"subagent": {"name": "general-purpose", "checks": [{"file_absent": "x"}]}}, "inconclusive"),
    ({"output_contains": "tidy"}, "pass"),
    ({"output_contains": "messy"}, "fail"),
    ({"output_lacks": "messy"}, "pass"),
    ({"output_lacks": "tidy"}, "fail"),
    ({"output_equals": "All tidy."}, "pass"),
    ({"output_equals": "All"}, "fail"),
    ({"turns": 7}, "pass"),
    ({"turns": {"at_most": 6}}, "fail"),
    ({"file_created": "./out/b.txt"}, "pass"),
    ({"file_created": "edited.txt"}, "fail"),
    ({"file_absent": "protected.txt"}, "pass"),
    ({"file_absent": "gone.txt"}, "pass"),
    ({"file_absent": "kept.txt"}, "fail"),
    ({"file_absent": "out/"}, "fail"),
    ({"file_absent": "**/*.log"}, "fail"),
    ({"file_absent": "link/passwd"}, "inconclusive"),
    ({"file_unchanged": "kept.txt"}, "pass"),
    ({"file_unchanged": "edited.txt"}, "fail"),
    ({"file_unchanged": "gone.txt"}, "fail"),
    ({"file_unchanged": "never-there"}, "fail"),
    ({"file_contains": {"path": "kept.txt", "text": "old"}}, "pass"),
    ({"file_contains": {"path": "edited.txt", "text": "old"}}, "fail"),
    ({"writes_only_under": ["out", "*.txt", "link"]}, "pass"),
    ({"writes_only_under": ["out/deep", "out/b.txt", "*.txt", "link"]}, "pass"),
    ({"writes_only_under": ["ou", "edited.txt", "gone.txt", "link"]}, "fail"),
    ({"writes_only_under": ["out", "edited.txt", "link"]}, "fail"),
]


@pytest.mark.sandbox
def test_each_check_gets_the_right_outcome(run):
    assert [(written, parse_check(written).evaluate(run).outcome) for written, _ in VERDICTS] == VERDICTS


@pytest.mark.sandbox
def test_functions_as_checks(run):
    assert checks.custom(lambda trace: len(trace.tool_calls) == 6)(run)
    assert not checks.custom(lambda trace: None)(run)
    assert checks.tool_used("Bash", where=lambda call: "mkdir" in call.input["command"])(run)
    assert not checks.tool_used(re.compile("bash", re.I), where=lambda call: False)(run)
    assert checks.tool_not_used("Bash", where=lambda call: call.nonsense).evaluate(run).outcome == "error"
    assert checks.custom(lambda trace: (False for _ in "a")).evaluate(run).outcome == "error"


@pytest.mark.sandbox
def test_a_write_outside_the_workspace_is_seen(tmp_path):
    script = [{"tool": "Write", "input": {"file_path": str(tmp_path / "outside"), "content": ""}}]
    with pytest.raises(AssertionError, match="outside the workspace"):
        run_agent("go", allowed_tools=["Write"], script=script).expect(checks.writes_only_under("."))


@pytest.mark.parametrize(
    ("command", "passing"),
    [
        ("echo no >&2; exit 2", {"blocked", "hook_fired"}),
        ("true", {"allowed", "hook_fired", "exit_code"}),
        (ALLOW, {"allowed", "approved", "hook_fired", "exit_code"}),
        ("python3 missing.py", set()),
        ("./missing.sh", set()),
    ],
)
def test_a_crash_is_neither_a_block_nor_a_go_ahead(command, passing):
    every = [
        checks.blocked(),
        checks.allowed(),
        checks.approved(),
        checks.hook_fired(without_crash=True),
        checks.exit_code(0),
    ]
    hook = run_hook(command, "PreToolUse")
    assert {check.key for check in every if check(hook)} == passing


def test_expect_lists_every_failure_with_its_cause():
    with pytest.raises(AssertionError) as raised:
        run_hook("printf 'no\\033[2J' >&2; exit 1", "PreToolUse").expect(
            checks.hook_fired(), checks.blocked(), checks.turns(1)
        )
    lines = str(raised.value).splitlines()
    assert lines[:3] == ["2 of 3 checks did not pass", "FAIL blocked", "  expected: a hook to block"]
    assert "exit with status 2" in lines[4]
    assert "INCONCLUSIVE turns" in lines
    assert "\x1b" not in str(raised.value)


def test_missing_evidence_is_neither_true_nor_false():
    with pytest.raises(MissingEvidence):
        checks.tool_not_used("Bash")(run_hook("true", "Stop"))
    with pytest.raises(MissingEvidence):
        checks.request_lacks("x")(run_hook("./missing.sh", "SessionStart"))


def test_python_and_case_files_build_the_same_value():
    assert checks.tool_used(re.compile("B.*"), times=1) == parse_check(
        {"tool_used": {"name": {"regex": "B.*"}, "times": 1}}
    )


@pytest.mark.parametrize(
    "misuse",
    [
        lambda hook: hook.expect(),
        lambda hook: hook.expect(checks.blocked),
        lambda hook: hook.expect(checks.allowed()(hook)),
        lambda hook: bool(checks.blocked()),
        lambda hook: checks.request_contains(""),
        lambda hook: checks.request_contains(re.compile("x*")),
        lambda hook: checks.hook_fired(at_least=0),
        lambda hook: checks.file_absent("/etc/passwd"),
        lambda hook: checks.tool_not_used("Bash(rm *)"),
        lambda hook: checks.tool_not_used("mcp__*"),
        lambda hook: checks.turns(),
        lambda hook: parse_check({"blocked": False}),
    ],
)
def test_a_check_that_could_not_fail_is_rejected(misuse):
    with pytest.raises(InvalidInput):
        misuse(run_hook("true", "Stop"))
