"""Every key of a hook's entry, against the real Claude Code: which values it loads, and what the key then does."""

import json
import re

import pytest

from dryrig import load_plugin, run_agent, run_hook
from dryrig.agents.clis.claude.hooks import HOOKS
from dryrig.agents.clis.claude.layout.hook_tables import HOOK_TYPES
from support import bash, hooks, serving, write
from support.hook_entries import CALL, DENY, MCP_SERVER, PLAINEST, SAYS_NO, VALUES, Case
from support.hook_outputs import DELEGATE, FINISH_TASK, NEW_TASK, TASKS, TOUCH

SETTINGS = ".claude/settings.json"

# None of these changes what a hook in settings decides.
IDLE = {"statusMessage": "Checking", "once": True, "timeout": 30, "if": "Bash(touch *)"}
SLOW = {"command": {"command": "sleep 30; exit 2"}, "http": {"url": "{server}/hang"}, "mcp_tool": {"tool": "hang"}}
FAILING = {
    "command": {"command": "echo ZQ''no >&2; exit 1"},
    "http": {"url": "{server}/fail"},
    "mcp_tool": {"tool": "fail"},
}
HEADER = {"url": "{server}/header", "headers": {"x-rule": "${RULE}"}}
CASES = [
    *(Case(kind, {"type": kind, **keys, **IDLE}, blocks=True) for kind, keys in PLAINEST.items()),
    *(Case(kind, {"if": "Bash(rm *)"}, blocks=False) for kind in PLAINEST),
    *(Case(kind, {"timeout": 0.2}, blocks=False, also=slow) for kind, slow in SLOW.items()),
    *(Case(kind, {"onFailure": "block", "timeout": 0.2}, blocks=True, also=slow) for kind, slow in SLOW.items()),
    *(Case(kind, {"onFailure": "block"}, blocks=True, also=fails) for kind, fails in FAILING.items()),
    *(Case(kind, {"onFailure": "continue"}, blocks=False, also=fails) for kind, fails in FAILING.items()),
    Case("http", {"onFailure": "block"}, blocks=True, also={"url": "{server}/text"}),
    Case("command", {"onFailure": "block", "async": True}, blocks=False, also=FAILING["command"]),
    Case(
        "command", {"onFailure": "block"}, blocks=True, also={"command": """echo '{"async": true}'; sleep .2; exit 1"""}
    ),
    Case("command", {"args": ["-c", 'test "$0" = \\$HOME && exit 2', "$HOME"]}, blocks=True, also={"command": "sh"}),
    Case("command", {"args": []}, blocks=False, also={"command": "exit 2"}),
    Case("command", {"shell": "bash"}, blocks=True, also={"command": 'test "$0" = /bin/sh && exit 2'}),
    Case("command", {"shell": "powershell"}, blocks=False, also={"command": "test a = b"}),
    Case("command", {"async": True}, blocks=False),
    Case("command", {"asyncRewake": True, "rewakeMessage": "Look:", "rewakeSummary": "Feedback"}, blocks=False),
    Case("http", HEADER, blocks=False),
    Case("http", {"allowedEnvVars": ["RULE"]}, blocks=True, also=HEADER),
    Case("mcp_tool", {"input": {"seen": "${tool_input.command}"}}, blocks=True, also={"tool": "compare"}),
    Case("prompt", {"model": "claude-haiku-4-5", "continueOnBlock": True}, blocks=True),
    Case("agent", {"model": "claude-haiku-4-5"}, blocks=True),
]


def test_every_key_that_the_loader_knows_has_a_case():
    known = {(kind, key) for kind, (_, keys) in HOOK_TYPES.items() for key in keys}
    assert known == {(case.kind, key) for case in CASES for key in case.keys}


@pytest.mark.parametrize("kind", HOOK_TYPES)
def test_the_same_values_load(kind, tmp_path):
    every_key = sorted({key for _, keys in HOOK_TYPES.values() for key in keys})
    plainest = {"type": kind, **PLAINEST[kind], **({"url": "http://127.0.0.1/"} if kind == "http" else {})}
    entries = [{**plainest, key: value} for key in every_key for value in VALUES]
    # No notification comes in this run, and a bad entry for one is dropped alone.
    groups = [{"matcher": str(number), "hooks": [entry]} for number, entry in enumerate(entries)]
    write(tmp_path, {SETTINGS: {"hooks": {"Notification": groups}}})
    skipped = run_agent("hello", plugin=tmp_path, sandbox=False).session.skipped_settings
    dropped = {int(re.search(r"Notification\.(\d+)", complaint)[1]) for complaint in skipped}
    loaded = {int(hook.matcher) for hook in load_plugin(tmp_path).hooks}
    assert dropped
    assert loaded
    assert [entry for number, entry in enumerate(entries) if (number in loaded) == (number in dropped)] == []


@pytest.fixture(scope="module")
def server():
    def respond(request, _):
        if request.path == "/hang":
            request.rfile.read(1)
            return None
        denies = request.path == "/deny" or request.headers["x-rule"] == "strict"
        body = b"fine" if request.path == "/text" else json.dumps(DENY if denies else {}).encode()
        return 500 if request.path == "/fail" else 200, {}, body

    with serving(respond) as running:
        yield running


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_key_has_the_same_effect(case, server, tmp_path):
    entry = json.loads(json.dumps(case.entry()).replace("{server}", server.url))
    write(tmp_path, {SETTINGS: {"env": {"RULE": "strict"}, **hooks(PreToolUse=entry)}, "server.py": MCP_SERVER})
    servers = {"s": {"command": "python3", "args": ["server.py"]}} if case.kind == "mcp_tool" else {}
    real = run_agent(
        "hello",
        plugin=tmp_path,
        script=[TOUCH],
        allowed_tools=["Bash"],
        mcp_servers=servers,
        verdict={"ok": False, "reason": "ZQno"},
        sandbox=False,
        strict=False,
    )
    assert ("ran" not in real.files_written) == case.blocks
    assert any(firing.blocked for firing in real.hooks) == case.blocks
    if "model" in entry:
        assert {request.model for request in real.model_requests if request.kind == "hook"} == {entry["model"]}
    if case.kind == "prompt" and case.blocks:
        goes_on = sum(request.kind == "main" for request in real.model_requests) > 1
        assert (goes_on, real.hooks[0].effect.halted) == ("continueOnBlock" in entry, "continueOnBlock" not in entry)
    if case.kind in ("command", "http"):
        ours = run_hook(load_plugin(tmp_path), CALL, sandbox=False)
        assert (ours.blocked, ours.fired) == (case.blocks, bool(real.hooks))
        if not load_plugin(tmp_path).hooks[0].is_async:
            assert ("ZQno" in ours.model_text) == ("ZQno" in real.model_requests[-1].text)
            assert bool(ours.effect.crash) == any(firing.effect.crash for firing in real.hooks)


@pytest.mark.parametrize(
    ("first", "second", "started", "blocks"),
    [
        ({}, {"onFailure": "block"}, 1, True),
        ({"onFailure": "block"}, {}, 1, False),
        ({}, {"shell": "powershell"}, 2, False),
    ],
)
def test_of_two_entries_with_one_command_the_later_counts(first, second, started, blocks, tmp_path):
    entries = [{"type": "command", "command": "exit 1", **keys} for keys in (first, second)]
    write(tmp_path, {SETTINGS: {"hooks": {"UserPromptSubmit": [{"hooks": entries}]}}})
    real = run_agent("hello", plugin=tmp_path, sandbox=False, strict=False)
    ours = run_hook(load_plugin(tmp_path), "UserPromptSubmit", sandbox=False)
    assert (len(real.hooks), not real.model_requests) == (len(ours.hooks), ours.blocked) == (started, blocks)


def test_a_hook_that_wakes_the_model_reaches_a_later_request(tmp_path):
    once = f"test -e woke && exit 0; touch woke; {SAYS_NO}"
    write(tmp_path, {SETTINGS: hooks(UserPromptSubmit={"type": "command", "command": once, "asyncRewake": True})})
    # The call keeps the run going until the hook has ended.
    waits = bash("until test -e woke; do sleep 0.05; done; sleep 0.5")
    real = run_agent("hello", plugin=tmp_path, script=[waits], allowed_tools=["Bash"], sandbox=False, strict=False)
    assert "ZQno" in real.model_requests[-1].text
    ours = run_hook(load_plugin(tmp_path), "UserPromptSubmit", sandbox=False)
    assert (ours.blocked, ours.model_text, ours.effect.later_text) == (False, "", "ZQno")


def test_the_loader_knows_on_which_events_a_model_is_asked(tmp_path):
    def group(event):
        marks = {"type": "command", "command": f'touch "$CLAUDE_PROJECT_DIR/{event}"'}
        return [{"hooks": [marks, *({"type": kind, "prompt": f"ZQ{kind}"} for kind in ("prompt", "agent"))]}]

    table = {event: group(event) for event in HOOKS.events}
    write(tmp_path, {SETTINGS: {"hooks": table}, "CLAUDE.md": "Hi", ".claude/commands/greet.md": "Hi !`true`"})
    new_file = {"tool": "Write", "input": {"file_path": "new", "content": ""}}
    real = run_agent(
        ["hello", "/greet", "/model sonnet", "/compact"],
        plugin=tmp_path,
        script=[TOUCH, bash("false"), DELEGATE, NEW_TASK, FINISH_TASK, new_file],
        allowed_tools=["Bash"],
        env=TASKS,
        sandbox=False,
        strict=False,
    )
    reached = HOOKS.events.keys() & set(real.files_written)
    assert len(reached) >= 20
    project = load_plugin(tmp_path)
    dead = {warning.place for warning in project.warnings if warning.code == "never-fires"}
    alive = {(hook.event, hook.kind) for hook in project.hooks if hook.kind != "command" and hook.place not in dead}
    asked = {(firing.event, firing.kind) for firing in real.hooks if firing.kind != "command"}
    assert asked == {(event, kind) for event, kind in alive if event in reached}
    assert dead.isdisjoint(warning.place for warning in project.warnings if warning.code == "needs-model")


@pytest.mark.parametrize(
    ("entry", "in_plugin", "fault", "starts"),
    [
        ({"command": "echo '${user_config.team}'"}, True, "without `args`", False),
        ({"command": "echo", "args": ["${user_config.team}"]}, True, None, False),
        ({"command": 'echo "$CLAUDE_PLUGIN_OPTION_TEAM"'}, True, None, True),
        ({"command": "echo '${user_config.team}'"}, False, None, True),
    ],
)
def test_a_hook_that_names_an_option_which_is_not_set(entry, in_plugin, fault, starts, tmp_path):
    table = hooks(UserPromptSubmit={"type": "command", **entry})
    manifest = {
        "name": "demo",
        "userConfig": {"team": {"type": "string", "title": "", "description": "", "default": "a"}},
    }
    write(
        tmp_path,
        {".claude-plugin/plugin.json": manifest, "hooks/hooks.json": table} if in_plugin else {SETTINGS: table},
    )
    plugin = load_plugin(tmp_path)
    assert [(warning.severity, fault in warning) for warning in plugin.faults] == ([("error", True)] if fault else [])
    real = run_agent("hello", plugin=tmp_path, sandbox=False)
    for trace in (real, run_hook(plugin, "UserPromptSubmit", sandbox=False)):
        assert bool(trace.hooks[0].effect.crash) != starts
