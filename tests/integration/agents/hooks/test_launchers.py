"""A launcher's failure is not a decision of the hook that it should have started."""

import shlex

import pytest

from dryrig import checks, run_agent, run_hook
from support import bash, hooks

NO_NETWORK = "error: Failed to fetch: `https://index.test/dotenv/`\n  Caused by: Request failed\n  Caused by: dns error"


@pytest.mark.parametrize("cli", ["claude", "codex"])
@pytest.mark.sandbox
def test_no_block_is_seen_in_a_launchers_failure(cli):
    fails = f"echo starting >&2; echo {shlex.quote(NO_NETWORK)} >&2; exit 2"
    real = run_agent("go", cli=cli, script=[bash("true")], allowed_tools=["Bash"], settings=hooks(PreToolUse=fails))
    for trace in (real, run_hook(fails, "PreToolUse", cli=cli)):
        assert trace.hooks[0].effect.crash.startswith("its launcher failed: error: Failed to fetch")
        assert not checks.blocked()(trace)


@pytest.mark.needs("npm")
@pytest.mark.parametrize(
    ("command", "crashed"),
    [
        ("npm run missing || exit 2", True),
        ("npm run missing", True),
        ("npm run missing 2>&1 || true", True),
        ("python3 missing.py 2>&1 || true", True),
        ("npm run guard", False),
        ('echo "Node.js $(node --version)"', False),
    ],
)
def test_a_crash_is_one_whatever_the_status(command, crashed):
    files = {"package.json": {"scripts": {"guard": "echo no >&2; exit 2"}}}
    trace = run_hook(command, "PreToolUse", files=files, env={"npm_config_update_notifier": "false"})
    assert bool(trace.effect.crash) == crashed, trace.stderr
