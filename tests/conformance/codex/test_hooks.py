"""run_hook against the real Codex. For other outputs: DRYRIG_CONFORMANCE_SEEDS=1000:1500 pytest THIS_FILE."""

import json
import os

import pytest

from dryrig import run_agent, run_hook
from dryrig.agents.clis.codex.hooks import HOOKS
from dryrig.agents.hooks.matching import why_skipped
from dryrig.agents.plugin import Hook
from support import bash, hooks, start_agent
from support.codex_outputs import MARKERS, SCENARIOS, generate
from support.hook_outputs import Evidence

SEEDS = range(*map(int, os.environ.get("DRYRIG_CONFORMANCE_SEEDS", "0:30").split(":")))
CALLS = [
    bash("true"),
    {"tool": "Write", "input": {"file_path": "a.txt", "content": "one\n"}},
    {"tool": "Edit", "input": {"file_path": "a.txt", "old_string": "one", "new_string": "two"}},
    start_agent("general-purpose"),
]


@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: f"{generate(seed).event}-{seed}")
def test_a_generated_output_has_the_same_effect(seed, tmp_path):
    output = generate(seed)
    scenario = SCENARIOS[output.event]
    ours = run_hook(output.command(tmp_path), output.event, cli="codex", cwd=tmp_path)
    settings = hooks(**{output.event: output.command(tmp_path)}) | scenario.settings
    real = run_agent("hello", cli="codex", settings=settings, strict=False, sandbox=False, **scenario.arguments)
    assert (tmp_path / "fired").exists()
    seen = Evidence(
        [(request.kind, request.model, request.text) for request in real.model_requests], set(real.files_written)
    )
    assert ours.blocked == scenario.blocked(seen), output
    assert [m for m in MARKERS if m in ours.model_text] == [m for m in MARKERS if seen.mentions(m)], output
    assert (ours.hooks[0].effect.updated_input is not None) == ("again" in seen.files), output


MATCHERS = ["Agent", "Task", "Write", "^Edit$", "MultiEdit", "Edit, Write", "exec_command", "ash", "as.", "(?i)bash"]
MATCHERS += ["^(?!x)", r"\ABash\z", r"Bash\Z", "Bas++h", "B[[:alpha:]]sh", r"\p{Lu}ash", "Bash{,2}", "Bash|{", "*"]
MATCHERS += [r"\/|Bash", r"\<Bash\>", "(?P<n>Bash)", "B(?i:ASH)|(?i)EDIT", "[]B]ash", "Bash|*", "|", r"(B)\1|Edit"]
MATCHERS += ["(?x) B a s h", "[[A-Z]&&[^C]]ash", r"\p{Latin}ash"]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """What each hook of one real run got on stdin: those of every event, and one for each matcher."""
    folder = tmp_path_factory.mktemp("logs")

    def group(name, matcher=""):
        command = f"printf '%s\\n' \"$(cat)\" >> '{folder}/{name}'"
        return {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}

    table = {event: [group(event)] for event in HOOKS.events}
    table["PreToolUse"] += [group(number, matcher) for number, matcher in enumerate(MATCHERS)]
    files = {".codex/hooks.json": json.dumps({"hooks": table})}
    run_agent("hello", cli="codex", script=CALLS, files=files, on_permission="allow", strict=False, sandbox=False)
    return {path.name: list(map(json.loads, path.read_text().splitlines())) for path in folder.iterdir()}


def test_the_same_hooks_start(logs):
    assert {"Bash", "apply_patch", "spawn_agent"} <= {payload["tool_name"] for payload in logs["PreToolUse"]}
    for number, matcher in enumerate(MATCHERS):
        hook = Hook(event="PreToolUse", command="", matcher=matcher)
        ours = [payload["tool_name"] for payload in logs["PreToolUse"] if why_skipped(HOOKS, hook, payload) is None]
        assert ours == [payload["tool_name"] for payload in logs.get(str(number), [])], matcher


def sent(event, folder):
    return json.loads(run_hook("cat", event, cli="codex", cwd=folder).stdout)


def test_payloads_have_the_same_fields(logs, tmp_path):
    seen = logs.keys() & HOOKS.events.keys()
    assert seen == HOOKS.events.keys() - {"PreCompact", "PostCompact", "Interrupt"}
    for event in seen:
        real, ours = logs[event][0], sent(event, tmp_path)
        assert {key: type(value) for key, value in ours.items()} == {key: type(value) for key, value in real.items()}


def test_calls_are_translated_to_what_codex_sends(logs, tmp_path):
    for call, real in zip(CALLS[:3], logs["PostToolUse"], strict=False):
        ours = sent(
            {"hook_event_name": "PostToolUse", "tool_name": call["tool"], "tool_input": call["input"]}, tmp_path
        )
        assert (ours["tool_name"], ours["tool_input"]) == (real["tool_name"], real["tool_input"])
        assert ours["tool_response"].partition("Output:")[2] == real["tool_response"].partition("Output:")[2]
