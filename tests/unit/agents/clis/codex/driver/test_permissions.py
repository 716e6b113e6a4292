"""Which calls are approved without the user."""

import pytest

from dryrig.adapters import profile_for
from dryrig.agents.clis.codex.driver.permissions import Permissions, only_reads
from dryrig.agents.spec import agent_spec
from dryrig.llm.script import Call


@pytest.mark.parametrize(
    ("rule", "tool", "given", "allowed"),
    [
        ("Bash(git:*)", "Bash", "git status && git log", True),
        ("Bash(git:*)", "Bash", "git status; touch x", False),
        ("Bash(git *)", "Bash", "git log $(touch x)", False),
        ("Bash(git *)", "Bash", "gitk", False),
        ("Read,Bash", "Bash", "anything", True),
        ("Edit(docs/**)", "Write", "/p/docs/a.md", True),
        ("Edit(docs/**)", "Write", "docs/../a.md", False),
        ("mcp__s", "mcp__s__echo", "", True),
        ("mcp__s", "mcp__ss__echo", "", False),
    ],
)
def test_allowed_tools_approve_calls_without_the_user(rule, tool, given, allowed):
    call = Call(tool, {"command" if tool == "Bash" else "file_path": given})
    assert Permissions(agent_spec({"prompt": "x"}), [rule], "/p", profile_for("codex").limits).allows(call) == allowed


def test_only_plain_reads_of_the_workspace_need_no_permission():
    plain = ["cat a.txt | head -n 3", "sed -n '1,$p' /p/a", "ls"]
    others = [
        "cat ../a",
        "cat /etc/a",
        "cat ~/a",
        "cat $HOME/a",
        "cat a > b",
        "sed -n 1p -i a",
        "rg --pre x y",
        "ls; rm a",
    ]
    assert [command for command in plain + others if only_reads(command, "/p", ["/p"])] == plain
    assert not only_reads("ls", "/elsewhere", ["/p"])
