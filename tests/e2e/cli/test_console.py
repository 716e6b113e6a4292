"""Output that fits both a terminal and a pipe."""

import contextlib
import os
import pty
import re
import subprocess

from support import dryrig_command, write

COLOUR = re.compile(r"\x1b\[(?:\d+;)*(?:3[0-8]|9[0-7])[\d;]*m")
CASES = [
    {"id": "passes", "hook": {"command": "exit 0", "event": "Stop"}, "checks": ["allowed"]},
    {"id": "fails", "hook": {"command": """echo '{"additionalContext": "tabs"}'""", "event": "SessionStart"}}
    | {"checks": [{"request_contains": "tabs"}]},
]


def printed(*words, cwd, terminal, **env):
    """All that the command writes to stdout and stderr."""
    reading, writing = pty.openpty() if terminal else os.pipe()
    env = {"PATH": os.environ["PATH"], "HOME": str(cwd), "TERM": "xterm", "COLUMNS": "80", **env}
    chunks = []
    with subprocess.Popen(dryrig_command(*words), cwd=cwd, env=env, stdout=writing, stderr=writing):
        os.close(writing)
        # A terminal ends with an error in place of an empty read.
        with contextlib.suppress(OSError):
            while chunk := os.read(reading, 65536):
                chunks.append(chunk)
    os.close(reading)
    return b"".join(chunks).decode()


def test_colour_and_progress_are_only_for_a_terminal_that_wants_them(tmp_path):
    write(tmp_path, {"a.dryrig.json": CASES})
    assert COLOUR.search(printed("run", cwd=tmp_path, terminal=True))

    piped = printed("run", "--resume", "latest", cwd=tmp_path, terminal=False)
    assert len(list((tmp_path / ".dryrig/runs").glob("*/run.json"))) == 1
    assert "1 passed, 1 failed" in piped
    assert not re.search(r"[\x1b\r]", piped)

    plain = printed("run", cwd=tmp_path, terminal=True, NO_COLOR="1")
    assert "1 passed, 1 failed" in plain
    assert not COLOUR.search(plain)
    assert max(map(len, re.sub(r"\x1b\[[\d;?]*\w", "", plain).splitlines())) <= 80
