"""A hook that does nothing, through run_hook and through subprocess.run."""

import contextlib
import json
import subprocess

from measuring import Row, medians, milliseconds, require

COMMAND = "exit 0"
EVENT = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}}
# Calls of one kind follow each other, so that clean-up which one leaves to the background falls on the next.
IN_A_ROW = 20


def trivial(folder, rounds):
    from dryrig import run_hook

    def bare():
        return subprocess.run(
            ["/bin/sh", "-c", COMMAND], input=json.dumps(EVENT), capture_output=True, text=True
        ).returncode

    def mean_of(call):
        def calls():
            require(all(call() == 0 for _ in range(IN_A_ROW)), "the hook failed")

        return lambda: milliseconds(calls) / IN_A_ROW

    trusted = mean_of(lambda: run_hook(COMMAND, EVENT).exit_code)
    sandboxed = mean_of(lambda: run_hook(COMMAND, EVENT, trusted=False).exit_code)
    with contextlib.chdir(folder):
        figure, baseline = medians([trusted, mean_of(bare)], rounds)
        yield Row("`run_hook` on a trivial hook", "ms", figure, "`subprocess.run`", baseline, must=3, goal=1.5)
        yield Row("The same, sandboxed", "ms", *medians([sandboxed], max(rounds // 10, 1)))
