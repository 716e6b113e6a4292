"""Recognising a launcher's failure.

launcher-endings.jsonl has the first lines that real launchers printed, with no network and with broken projects.
"""

import json

import pytest

from dryrig.agents.hooks.crashes import why_crashed
from support import DATA

ENDINGS = [json.loads(line) for line in (DATA / "launcher-endings.jsonl").read_text().splitlines()]
NO_NETWORK = "error: Failed to fetch: `https://index.test/dotenv/`\n  Caused by: Request failed\n  Caused by: dns error"
NO_BUILD = 'error[E0425]: cannot find value `x`\nerror: could not compile `g` (bin "g") due to 1 previous error'


@pytest.mark.parametrize("ending", ENDINGS, ids=lambda ending: ending["command"])
def test_a_launcher_that_failed_first_is_a_crash(ending):
    output = ending["stdout"], ending["stderr"]
    crash = why_crashed(ending["exit_code"], *output, command=ending["command"], blocks=True)
    assert bool(crash) != ending["own_code_ran"], crash
    if ending["exit_code"] < 124:
        assert bool(why_crashed(2, *output, command=f"{ending['command']} || exit 2")) != ending["own_code_ran"]


@pytest.mark.parametrize(
    ("command", "stderr"),
    [
        ("uv run guard.py", "error: force push denied"),
        ("uv run guard.py", "error: Refusing to edit `.env`\n  Caused by: the team's policy"),
        ("uv run guard.py", "Installed 2 packages in 4ms\nerror: Failed to parse the command, so it is refused"),
        ("npx guard", "npm install is not allowed; use pnpm"),
        ("./check.sh", "Task not found: 42"),
        ("./check.sh", "Command not found: terraform"),
        ("./check.sh", f"Blocked: the new dependency does not install\n{NO_NETWORK}"),
        ("./check.sh", "npm ci failed:\nnpm error code E404"),
        ("npm test || exit 2", "npm ERR! code ELIFECYCLE\nnpm ERR! errno 1"),
        ("npm ci --dry-run || exit 2", "npm error code EUSAGE"),
        ("uv lock --check || exit 2", "error: The lockfile at `uv.lock` needs to be updated"),
        ("cargo check || exit 2", NO_BUILD),
        ("cargo nextest run || exit 2", NO_BUILD),
        ("go test -run Fast || exit 2", "# example.test/shop\n./a.go:2:13: undefined: x"),
        ("go run ./lint || exit 2", "a.go:2:13: this value is never used\nexit status 1"),
        ("mise run guard", "no\nmise ERROR [guard] exited with code 2"),
    ],
)
def test_a_hooks_own_words_and_what_it_passes_on_are_a_block(command, stderr):
    assert why_crashed(2, "", stderr, command=command) == ""


def test_a_complaint_about_the_edited_file_is_a_finding():
    output = "error: Failed to parse: `pyproject.toml`\n  cause: TOML parse error at line 1, column 9"
    assert why_crashed(2, "", output, checked_file="/project/pyproject.toml") == ""
    assert why_crashed(2, "", output, checked_file="/project/a.py")


@pytest.mark.parametrize(
    ("command", "stderr"),
    [
        ("uv run --with-requirements r.txt g.py", "error: File not found: r.txt"),
        ("./g.sh", "Checking for blocked commands\nerror: No interpreter found for Python 3.99 in search path"),
    ],
)
def test_a_missing_file_or_a_progress_line_does_not_hide_a_launchers_failure(command, stderr):
    assert why_crashed(2, "", stderr, command=command).startswith("its launcher failed")
