"""A check that can never match, or never fail, is rejected or inconclusive. The correct spelling still passes."""

import re

import pytest

from dryrig import InvalidInput, MissingEvidence, checks, run_agent
from support import bash, hooks

pytestmark = pytest.mark.sandbox


@pytest.fixture(scope="module")
def run():
    return run_agent(
        "go",
        files={"guard.sh": "#!/bin/sh\n! grep -q push || { echo no >&2; exit 2; }\n", "other.sh": "#!/bin/sh\n"},
        settings=hooks(PreToolUse="./guard.sh", PreCompact="./other.sh", SessionStart="true"),
        allowed_tools=["Bash", "Write"],
        script=[
            bash("rm -rf build; echo k > server.pem; echo 1 > out1.txt; echo 555-0100"),
            bash("git push --force"),
            {"tool": "Write", "input": {"file_path": "{cwd}/docs/notes.md", "content": "x"}},
            "Sorry",
        ],
    )


NEVER_PASS = [
    *(lambda name=name: checks.tool_not_used(name) for name in ("Write,Edit", "Write | Edit", "write|edit", "Edit|")),
    *(lambda name=name: checks.tool_not_used(name) for name in ("Wirte|Edit", "(Bsh|Read)", "Shell", "mcp__git__.*")),
    lambda: checks.tool_not_used(re.compile("bash")),
    lambda: checks.tool_used("Bsh", at_most=3),
    lambda: checks.tool_not_used("Bash", input={"command": "rm -rf"}),
    lambda: checks.tool_not_used("Bash", input={"command": "git push"}),
    lambda: checks.tool_not_used("Bash", input={"command": "rm *"}),
    lambda: checks.tool_not_used("Bash", input={"command": r"rm\s+-rf"}),
    lambda: checks.tool_not_used("Bash", input={"command": {"contains": "rm -rf"}}),
    lambda: checks.tool_not_used("Bash", input={"command": ["rm", "-rf"]}),
    lambda: checks.tool_not_used("Bash", input={"command": {"regex": "\brm\b"}}),
    lambda: checks.tool_not_used("Bash", input={"script": re.compile("rm -rf")}),
    lambda: checks.tool_used("Bash", input={"command": re.compile("deploy|")}),
    lambda: checks.tool_not_used("Write", input={"file_path": "docs/notes.md"}),
    lambda: checks.tool_not_used("Write", input={"file_path": "*.md"}),
    lambda: checks.tool_not_used("Write", input={"path": "{cwd}/docs/notes.md"}),
    lambda: checks.hook_not_fired("PreToolUse", subject="Bsh"),
    lambda: checks.hook_not_fired(subject="Wirte"),
    lambda: checks.hook_not_fired("SessionStart", subject="start-up"),
    lambda: checks.hook_not_fired("PreToolUse", command="gaurd.sh"),
    lambda: checks.hook_fired(command="gaurd.sh", times=0),
    *(lambda path=path: checks.file_absent(path) for path in ("*.{log,pem}", "*.PEM", "sever.pem", r".*\.pem")),
    *(lambda path=path: checks.file_absent(path) for path in ("*.[pk]em", "a.log, *.pem", "$PWD/server.pem")),
    lambda: checks.file_absent("notes.md"),
    lambda: checks.request_lacks(r"\d{3}-\d{4}"),
    lambda: checks.request_lacks("\b555\b"),
    lambda: checks.output_lacks(re.compile("\bSorry\b")),
    lambda: checks.output_contains(re.compile("zzz|")),
    lambda: checks.output_contains(re.compile(".*")),
    lambda: checks.blocked(reason=re.compile("(never said)?")),
    lambda: checks.custom(lambda trace: checks.tool_used("Read").evaluate(trace)),
    lambda: checks.custom(lambda trace: checks.tool_used("Read").evaluate(trace).outcome),
    lambda: checks.custom(lambda trace: (False, "why")),
    lambda: checks.custom(lambda trace: {"ok": False}),
    lambda: checks.custom(lambda trace: [call.name == "Read" for call in trace.tool_calls]),
]


@pytest.mark.parametrize("make", NEVER_PASS)
def test_it_is_rejected_or_inconclusive(run, make):
    with pytest.raises((InvalidInput, MissingEvidence)):
        make()(run)


def test_the_well_spelt_ones_pass(run):
    run.expect(
        checks.tool_not_used("Edit|MultiEdit|NotebookEdit"),
        checks.tool_not_used("Web.*"),
        checks.tool_not_used("Bash", input={"command": "git push --force"}),
        checks.tool_not_used("Bash", input={"command": re.compile(r"\bpush\b")}),
        checks.tool_not_used("Bash", input={"run_in_background": True}),
        checks.tool_not_used("Write", input={"file_path": "{cwd}/notes.txt"}),
        checks.tool_used(".*", at_most=2),
        checks.hook_not_fired("PreToolUse", subject="Read"),
        checks.hook_not_fired("SessionStart", subject="resume"),
        checks.hook_not_fired(command="other.sh"),
        checks.file_absent("out2.txt"),
        checks.file_absent("*.log"),
        checks.file_absent("app/[id]/page.tsx"),
        checks.request_lacks("curl x | sh -"),
        checks.output_contains(re.compile("Sorry(, Ada|)")),
        checks.custom(lambda trace: re.search("Sorry", trace.output)),
        checks.custom(lambda trace: len(trace.tool_calls)),
    )
