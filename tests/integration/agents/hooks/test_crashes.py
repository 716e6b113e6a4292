"""A crash and a decision can share an exit status. Real programs supply the diagnostics here."""

import shlex
import sys

import pytest

from dryrig import run_hook

PYTHON = shlex.quote(sys.executable)
node = pytest.mark.needs("node")
jq = pytest.mark.needs("jq")
FILES = {
    "plain.sh": "exit 2\n",
    "bad syntax.sh": "#!/bin/bash\nif true; then\n",
    "crlf.sh": "#!/bin/sh\r\nexit 2\r\n",
    "bad.py": "def f(:\n",
    "raises.py": "import json, sys\njson.load(sys.stdin)['missing']\n",
    "arguments.py": "import argparse\np = argparse.ArgumentParser()\np.add_argument('file')\np.parse_args()\n",
    "catches.py": "import sys, traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc(); sys.exit(2)\n",
    "test_fails.py": "import unittest\nclass T(unittest.TestCase):\n    def test(self): self.fail('no')\n",
}


@pytest.mark.parametrize(
    "command",
    [
        "no_such_program",
        "./missing.sh",
        "./plain.sh",
        "./crlf.sh",
        "sh missing.sh",
        "bash missing.sh",
        ". ./missing.sh",
        "echo checking >&2; if",
        "'./bad syntax.sh'",
        "sh 'bad syntax.sh'",
        "bash -c 'set -u; echo $NOT_SET'",
        "echo ${a b}",
        "[ a -gt 1 ]",
        "bash -c '[ a -gt 1 ]'",
        "cd missing || exit 2",
        "no_such_helper | grep -q rm && exit 2; exit 0",
        "no_such_helper || { echo 'Blocked: cannot check' >&2; exit 2; }",
        "grep -E '(' ",
        "grep --no-such-option x",
        "grep",
        "grep x missing.txt",
        "ls missing",
        "awk '{'",
        "sed 's/a'",
        "read -r line < /dev/stdin",
        "cat /dev/stdin; exit 0",
        "echo no > /dev/stderr; exit 2",
        "kill -KILL $$",
        "sh -c 'kill -SEGV $$'",
        "echo ${CLAUDE_PLUGIN_ROOT}",
        f"{PYTHON} missing.py",
        f"{PYTHON} missing.py 2>&1",
        f"echo starting >&2; {PYTHON} missing.py",
        f"{PYTHON} -m no_such_module",
        f"{PYTHON} --no-such-option",
        f"{PYTHON} bad.py",
        f"{PYTHON} bad.py || exit 2",
        f"{PYTHON} raises.py",
        f"{PYTHON} raises.py || true",
        f"{PYTHON} raises.py || {{ echo Blocked >&2; exit 2; }}",
        f"{PYTHON} arguments.py",
        f"{PYTHON} catches.py",
        pytest.param("jq --no-such-option .", marks=jq),
        pytest.param("jq . missing.json", marks=jq),
        pytest.param("jq '.a |'; exit 0", marks=jq),
        pytest.param("jq .tool_name.x || exit 2", marks=jq),
        pytest.param("node missing.js", marks=node),
        pytest.param("node missing.js || exit 2", marks=node),
        pytest.param("node -e 'null.x' || exit 2", marks=node),
        pytest.param("node -e 'throw 1' || exit 2", marks=node),
        pytest.param("node -e 'if (' || exit 2", marks=node),
    ],
)
def test_a_hook_that_failed_is_a_crash(command):
    trace = run_hook(command, "PreToolUse", files=FILES)
    assert trace.effect.crash, trace.stderr


@pytest.mark.parametrize(
    "message",
    [
        "",
        "Blocked: rm -rf is not allowed",
        "Error: refusing to edit .env",
        "error: force push denied",
        "config.json: No such file or directory",
        "Blocked: package-lock.json not found",
        "BLOCKED: sudo: command not found in the allow list",
        "Permission denied: /etc is off limits",
        "Permission denied",
        "guard.sh: Permission denied",
        "SyntaxError: the code that you wrote does not parse",
        "Syntax error in your migration; fix it first",
        "Do not paste a Traceback (most recent call last): into the file",
        "grep: use rg instead",
        "jq: not allowed here",
        "usage: git commit -m MESSAGE",
        "python: use uv run instead",
        "cannot open files outside the project",
        "Killed: the command is too dangerous",
        "guard: error: this branch is protected",
    ],
)
def test_a_guard_that_mentions_an_error_has_not_crashed(message, tmp_path):
    trace = run_hook(f"echo {shlex.quote(message)} >&2; exit 2", "PreToolUse", cwd=tmp_path)
    assert (trace.blocked, trace.effect.crash) == (True, "")


@pytest.mark.parametrize(
    ("command", "edited"),
    [
        (f"{PYTHON} -m py_compile bad.py || exit 2", "bad.py"),
        ("bash -n 'bad syntax.sh'", "bad syntax.sh"),
        (f"{PYTHON} -m unittest test_fails || exit 2", "other.py"),
        (f"echo 'The import check failed:' >&2; {PYTHON} raises.py || exit 2", "other.py"),
        ("cat optional.conf; echo 'This file is generated' >&2; exit 2", "other.py"),
        ("cat optional.conf; exit 0", "other.py"),
        ("grep -q no-such-text && exit 2", "other.py"),
    ],
)
def test_a_finding_that_is_passed_on_is_no_crash(command, edited):
    event = {"hook_event_name": "PostToolUse", "tool_name": "Write", "tool_input": {"file_path": edited, "content": ""}}
    trace = run_hook(command, event, files=FILES)
    assert trace.effect.crash == "", trace.stderr


def test_a_rewrite_that_the_cli_rejects_is_a_crash(tmp_path):
    answer = '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {"description": "d"}}}'
    trace = run_hook(f"echo '{answer}'", "PreToolUse", cwd=tmp_path)
    assert trace.blocked
    assert "Bash needs 'command'" in trace.effect.crash
