"""Hooks through dryrig, against the same hooks started directly."""

import contextlib
import json
import subprocess

from measuring import Row, medians, milliseconds, require, run_python

COMMAND = "exit 0"
EVENT = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}}
# Calls of one kind follow each other, so that clean-up which one leaves to the background falls on the next.
IN_A_ROW = 20

CASES = 500
GUARD = """#!/bin/bash
input=$(cat)
{read_command}
if [[ $command =~ (rm\\ -rf|push\\ --force) ]]; then
  echo "refused: $command" >&2
  exit 2
fi
"""
# jq takes several times as long to start as bash, so the guard without it leaves dryrig the least room.
READ_COMMAND = {
    "bash alone": """[[ $input =~ \\"command\\":\\ *\\"([^\\"]*) ]] && command=${BASH_REMATCH[1]}""",
    "bash and jq": """command=$(jq -r .tool_input.command <<<"$input")""",
}
LOOP = """while IFS= read -r event; do printf '%s\\n' "$event" | "$1" 2>/dev/null; echo $?; done <events.jsonl"""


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


def many_cases(folder, rounds):
    for number, (name, read_command) in enumerate(READ_COMMAND.items()):
        variants = _guard_variants(folder / str(number), GUARD.format(read_command=read_command))
        figure, baseline = medians(variants, rounds)
        work = f"{CASES} sandboxed cases of a guard in {name}"
        yield Row(work, "s", figure, "a shell loop", baseline, must=3, goal=1.5)


def with_coverage(folder, rounds):
    plain, _ = _guard_variants(folder, GUARD.format(read_command=READ_COMMAND["bash alone"]))

    def covered():
        done = run_python(["-m", "dryrig", "run", "guard.dryrig.yaml", "--coverage", "--json"], folder)
        coverage = json.loads(done.stdout)["coverage"]
        missed = [(file["path"], file["missed"]) for file in coverage["files"]]
        require(missed == [("plugin/hooks/guard.sh", [])], f"the guard's lines were not all seen: {missed}")
        require({item["covered"] for item in coverage["components"]} == {True}, "the guard was not seen to fire")
        return done.seconds

    figure, baseline = medians([covered, plain], rounds)
    yield Row(f"`run --coverage` on the {CASES} cases in bash alone", "s", figure, "`run`", baseline)


def _guard_variants(folder, script):
    """Write a plugin with that guard, and its cases. Return functions that time `dryrig run` and the shell loop."""
    guard = folder / "plugin/hooks/guard.sh"
    hook = {"type": "command", "command": '"${CLAUDE_PLUGIN_ROOT}/hooks/guard.sh"'}
    commands = [f"rm -rf build-{number}" if number % 2 else f"ls src/{number}" for number in range(CASES)]
    events = [{**EVENT, "tool_input": {"command": command}} for command in commands]
    # JSON is YAML, but people write block style, which is slower to parse.
    cases = [
        f"- id: case-{number}\n  hook:\n    plugin: plugin\n    event:\n      hook_event_name: PreToolUse\n"
        f"      tool_name: Bash\n      tool_input: {{command: {command}}}\n"
        f"  checks:\n    - {'blocked' if number % 2 else 'allowed'}\n"
        for number, command in enumerate(commands)
    ]
    files = {
        folder / "plugin/.claude-plugin/plugin.json": json.dumps({"name": "guard", "version": "1.0.0"}),
        folder / "plugin/hooks/hooks.json": json.dumps(
            {"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}}
        ),
        guard: script,
        folder / "guard.dryrig.yaml": "".join(cases),
        folder / "events.jsonl": "".join(json.dumps(event) + "\n" for event in events),
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    guard.chmod(0o755)

    def through_dryrig():
        # No dryrig.toml trusts the plugin, so every case is sandboxed.
        done = run_python(["-m", "dryrig", "run", "guard.dryrig.yaml"], folder)
        require(f"{CASES} passed".encode() in done.stdout, "not every case passed")
        return done.seconds

    def loop():
        statuses = subprocess.run(["bash", "-c", LOOP, "loop", guard], cwd=folder, capture_output=True).stdout
        require(statuses.split() == [b"0", b"2"] * (CASES // 2), "the guard gave a wrong answer")

    return through_dryrig, lambda: milliseconds(loop) / 1000
