"""run_hook against the real CLI. For other outputs: DRYRIG_CONFORMANCE_SEEDS=1000:1500 pytest THIS_FILE."""

import dataclasses
import json
import os

import pytest

from dryrig import run_agent, run_hook
from dryrig.agents.clis.claude.hooks import HOOKS
from dryrig.agents.hooks.matching import why_skipped
from dryrig.agents.plugin import Hook
from support.hook_outputs import MARKERS, SCENARIOS, Evidence, generate

SEEDS = range(*map(int, os.environ.get("DRYRIG_CONFORMANCE_SEEDS", "0:120").split(":")))


@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: f"{generate(seed).event}-{seed}")
def test_a_generated_output_has_the_same_effect(seed, tmp_path):
    compare(generate(seed), {}, tmp_path)


@pytest.mark.parametrize("seed", SEEDS[::5], ids=lambda seed: f"{generate(seed).event}-{seed}")
def test_a_generated_failure_has_the_same_effect_where_failures_block(seed, tmp_path):
    compare(dataclasses.replace(generate(seed), exit_code=1), {"onFailure": "block"}, tmp_path)


def compare(output, keys, tmp_path):
    scenario = SCENARIOS[output.event]
    ours = run_hook(Hook(event=output.event, command=output.command(tmp_path), entry=keys), output.event, cwd=tmp_path)
    entry = {"type": "command", "command": output.command(tmp_path), **keys}
    real = run_agent(
        list(scenario.prompts),
        script=list(scenario.script),
        settings={"hooks": {output.event: [{"hooks": [entry]}]}},
        files=scenario.files,
        env={"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1", **scenario.env},
        allowed_tools=list(scenario.allowed_tools),
        strict=False,
        sandbox=False,
    )
    assert (tmp_path / "fired").exists()
    seen = Evidence(
        [(request.kind, request.model, request.text) for request in real.model_requests], set(real.files_written)
    )
    # With nobody to answer, a question holds the action back as a refusal does.
    assert ours.effect.stops == scenario.blocked(seen), output
    assert [m for m in MARKERS if m in ours.model_text] == [m for m in MARKERS if seen.mentions(m)], output


def bash(*commands):
    return [{"tool": "Bash", "input": {"command": command}} for command in commands]


def writes(*paths):
    return [{"tool": "Write", "input": {"file_path": path, "content": ""}} for path in paths]


OTHER_CALLS = [
    *bash("true"),
    *writes("a.txt"),
    {"tool": "Agent", "input": {"description": "d", "prompt": "p"}},
    {"tool": "Skill", "input": {"skill": "init"}},
    {"tool": "WebFetch", "input": {"url": "http://127.0.0.1:1/", "prompt": "p"}},
]
MATCHERS = ["Task", "^Task$", "Edit, Write", "Bas-|ash", "MultiEdit", "(?<n>Bash)", "(?P<n>Bash)", r"\ABash", r"Bash\Z"]
MATCHERS += ["(?i:bash)", "Bash{,2}", "Ba[^]h", "B[]|Write$", "Bas++h", r"B\ash", "Bash,Wri.*", " * ", "Bash|*", "|"]
MATCHERS += ["(?<=B.*)sh", "^(?!Bash$|Write)"]
TOOL_RULES = ["Task", "Agent(general-purpose)", "*", "Bash()", " Bash", "Edit", "Write(*)", "Bash|Write", "Skill(init)"]
TOOL_RULES += ["WebFetch", "WebFetch(domain:127.0.0.1)"]
PATHS = ["*.ts", "src/*", "./src/**", "/src/**", "src", "src/", "a.ts", "*.{ts,js}", "src/*.ts", "[ab].ts", "A.TS"]
PATHS += [".env*", "*/a.ts", "src/**/*.ts", "//**/b.ts", "!a.ts"]
COMMAND_RULES = ["echo hi *", "echo hi", "echo hi:*", "echo *", "ls*", "*hi*", "* -n", "nice *", "A=1 *"]
COMMANDS = [
    "echo hi",
    "echo  hi  -n",
    "echo high",
    "\"echo\" 'hi'",
    "true && echo hi",
    'true "a; echo hi"',
    "(echo hi)",
]
COMMANDS += ["true `echo hi`", 'true "a $(echo hi)"', "true '$(echo hi)'", "{ true; }", "if true; then echo hi; fi"]
COMMANDS += [
    "nice -n 5 echo hi",
    "timeout -s 9 5 echo hi",
    "A=1 echo hi",
    "/bin/echo hi",
    "echo hi > f 2>&1",
    "true # ls",
]
COMMANDS += ["cat <<EOF\na\nEOF", "cat <<'EOF'\necho hi\nEOF", "true $X", 'true "$X"', "true $HOME", "true {a,b}"]
COMMANDS += ["X=hi; echo $X", "sh -c 'echo hi'", "true a\\ b", "true \"$(cat <<'EOF'\nhi\nEOF\n)\"", "true | ls"]


@pytest.mark.parametrize(
    ("key", "patterns", "calls"),
    [
        ("matcher", MATCHERS, OTHER_CALLS),
        ("condition", TOOL_RULES, OTHER_CALLS),
        (
            "condition",
            [f"Write({path})" for path in PATHS],
            writes("a.ts", "src/a.ts", "src/d/b.ts", "x/src/a.ts", "d/.env"),
        ),
        ("condition", [f"Bash({rule})" for rule in COMMAND_RULES], bash(*COMMANDS)),
    ],
    ids=["matchers", "tools", "paths", "commands"],
)
def test_the_same_hooks_start(key, patterns, calls, tmp_path):
    def group(name, then="", matcher="", condition=""):
        entry = {"type": "command", "command": f"cat >> '{tmp_path}/{name}'{then}"}
        return {"matcher": matcher, "hooks": [entry | ({"if": condition} if condition else {})]}

    def received(name):
        log = tmp_path / str(name)
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    groups = [group(number, **{key: pattern}) for number, pattern in enumerate(patterns)]
    # One more hook sees every call, and refuses it so that nothing runs.
    run_agent(
        "hello",
        script=calls,
        settings={"hooks": {"PreToolUse": [*groups, group("all", "; exit 2")]}},
        strict=False,
        sandbox=False,
    )
    payloads = received("all")
    assert len(payloads) == len(calls)
    for number, pattern in enumerate(patterns):
        hook = Hook(event="PreToolUse", command="", **{key: pattern})
        ours = [payload["tool_input"] for payload in payloads if why_skipped(HOOKS, hook, payload) is None]
        assert ours == [payload["tool_input"] for payload in received(number)], pattern
