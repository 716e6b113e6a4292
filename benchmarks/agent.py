"""One scripted turn of the real Claude Code, bare and through run_agent."""

import os
import subprocess
import tempfile
from pathlib import Path

from measuring import Row, medians, milliseconds, require


def one_turn(folder, rounds):
    variants = [lambda: bare_cli(folder), through_dryrig(sandboxed=False), through_dryrig(sandboxed=True)]
    bare, direct, sandboxed = medians(variants, rounds)
    yield Row("One scripted agent run, direct", "ms", direct, "bare CLI", bare, must=1.15, goal=1.05)
    yield Row("One scripted agent run, sandboxed", "ms", sandboxed, "bare CLI", bare, must=1.3, goal=1.15)


def bare_cli(folder):
    """Only the process is timed: its folders and its model are ready before, and removed after."""
    from dryrig import ScriptedModel
    from dryrig.agents.registry import profile_for

    argv = [profile_for("claude").find_program(), "-p", "hello"]
    with ScriptedModel(["done"]) as model, tempfile.TemporaryDirectory(dir=folder) as home:
        env = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "TMPDIR": home,
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "dryrig-dummy-key",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        project = Path(home, "project")
        project.mkdir()

        def run():
            done = subprocess.run(argv, env=env, cwd=project, stdin=subprocess.DEVNULL, capture_output=True)
            require(done.stdout == b"done\n", f"the bare CLI did not answer: {done.stderr}")

        return milliseconds(run)


def through_dryrig(sandboxed):
    from dryrig import run_agent

    def run():
        trace = run_agent("hello", script=["done"], sandbox="auto" if sandboxed else False)
        require((trace.output, trace.confined) == ("done", sandboxed), "run_agent did not answer")

    return lambda: milliseconds(run)
