"""Each firing has the stdin that its hook read. To compare with, the hooks here copy it to stderr or a file."""

import http.server
import json
import threading

import pytest

from dryrig import checks, run_agent, run_hook
from dryrig.agents.clis.claude.driver.hook_recorder import HookRecorder
from dryrig.agents.hooks.stdin import MAX_STDIN_LENGTH

CLIS = pytest.mark.parametrize("cli", ["claude", "codex"])
ECHO = "cat >&2"
STREAMED = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")


def group(command=ECHO, matcher="", **keys):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **keys}]}


def bash(command):
    return {"tool": "Bash", "input": {"command": command}}


def make_plugin(root, hooks):
    for name, content in {".claude-plugin/plugin.json": {"name": "demo"}, "hooks/hooks.json": {"hooks": hooks}}.items():
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text(json.dumps(content))
    return root


@CLIS
def test_run_hook_keeps_what_it_sent(cli):
    (firing,) = run_hook(ECHO, {"hook_event_name": "UserPromptSubmit", "prompt": "naïve \x1b"}, cli=cli).hooks
    assert firing.stdin == firing.stderr
    assert json.loads(firing.stdin)["prompt"] == "naïve \x1b"


def test_a_long_input_loses_its_middle_and_the_hook_gets_all_of_it():
    trace = run_hook("wc -c", {"hook_event_name": "UserPromptSubmit", "prompt": "word " * 60_000 + "END"})
    assert int(trace.stdout) > 300_000
    assert len(trace.hooks[0].stdin) < MAX_STDIN_LENGTH + 100
    assert "characters left out" in trace.hooks[0].stdin
    assert "END" in trace.hooks[0].stdin


@CLIS
@pytest.mark.sandbox
def test_inline_and_plugin_hooks_in_an_agent_run(cli, tmp_path):
    plugin = make_plugin(tmp_path, {event: [group(f"{ECHO} # plugin")] for event in STREAMED})
    settings = {"hooks": {event: [group()] for event in STREAMED}}
    trace = run_agent(
        "naïve", cli=cli, plugin_dir=plugin, settings=settings, allowed_tools=["Bash"], script=[bash("echo hi")]
    )
    assert sorted(firing.event for firing in trace.hooks) == sorted(STREAMED * 2)
    assert [firing.stdin for firing in trace.hooks] == [firing.stderr for firing in trace.hooks]
    assert all(json.loads(firing.stdin)["hook_event_name"] == firing.event for firing in trace.hooks)


@pytest.mark.sandbox
def test_parallel_calls_with_hooks_that_only_some_of_them_start(tmp_path):
    def hooks(name):
        return [
            group(f"{ECHO}; sleep 0.0$(($$ % 9)) # {name}"),
            group(f"{ECHO} # some {name}", **{"if": f"Read(*.{name})"}),
            group("/bin/sh", args=["-c", ECHO, name]),
        ]

    files = {f"{number}.{('plugin', 'project', 'txt')[number % 3]}": "x" for number in range(9)}
    trace = run_agent(
        "go",
        plugin_dir=make_plugin(tmp_path, {"PreToolUse": hooks("plugin")}),
        files={**files, ".claude/settings.json": {"hooks": {"PreToolUse": hooks("project")}}},
        script=[[{"tool": "Read", "input": {"file_path": f"{{cwd}}/{name}"}} for name in files]],
    )
    assert len(trace.hooks) == 9 * 4 + 6
    assert [firing.stdin for firing in trace.hooks] == [firing.stderr for firing in trace.hooks]


@pytest.mark.sandbox
def test_the_hooks_of_a_skill_and_of_a_subagent():
    def header(name, event):
        entry = f"    - hooks:\n        - {{type: command, command: '{ECHO} # {name}'}}\n"
        return f"---\nname: {name}\ndescription: Helps.\nhooks:\n  {event}:\n{entry}---\nHelp.\n"

    trace = run_agent(
        "/tidy",
        files={
            ".claude/skills/tidy/SKILL.md": header("tidy", "PostToolUse"),
            ".claude/agents/aide.md": header("aide", "Stop"),
        },
        script=[{"tool": "Agent", "input": {"description": "d", "prompt": "p", "subagent_type": "aide"}}],
        subagents={"aide": ["done"]},
    )
    assert [(firing.event, firing.agent) for firing in trace.hooks] == [("SubagentStop", "aide"), ("PostToolUse", None)]
    assert [firing.stdin for firing in trace.hooks] == [firing.stderr for firing in trace.hooks]


@CLIS
@pytest.mark.sandbox
def test_an_async_hook_and_one_that_runs_at_the_end(cli):
    hooks = {"SessionEnd": [group("cat >end")], "PreToolUse": [group("cat >async", **{"async": True})]}
    trace = run_agent("go", cli=cli, settings={"hooks": hooks}, allowed_tools=["Bash"], script=[bash("sleep 0.3")])
    assert {firing.event: firing.stdin for firing in trace.hooks} == {
        "PreToolUse": trace.file("async"),
        "SessionEnd": trace.file("end"),
    }
    assert all(firing.stdin for firing in trace.hooks)


def test_an_http_hook_has_the_body_that_was_posted():
    bodies = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        try:
            entry = {"type": "http", "url": f"http://127.0.0.1:{server.server_port}/"}
            trace = run_agent("go", settings={"hooks": {"Stop": [{"hooks": [entry]}]}}, script=["ok"], sandbox=False)
        finally:
            server.shutdown()
    assert len(bodies) == 1
    assert [firing.stdin for firing in trace.hooks] == bodies


@pytest.mark.sandbox
def test_the_recorder_is_no_firing():
    trace = run_agent(
        "go", settings={"hooks": {"PreToolUse": [group(matcher="Write")]}}, allowed_tools=["Bash"], script=[bash("ls")]
    )
    assert trace.hooks == []
    assert trace.declared_hooks == (ECHO,)
    assert not checks.hook_fired("PreToolUse")(trace)


@pytest.mark.sandbox
def test_recording_changes_nothing_that_a_hook_or_the_model_sees(monkeypatch):
    report = 'cat >/dev/null; test -S /dev/stdin && echo "socket $0 $(env | cut -d= -f1 | sort | cksum)" >&2; exit 2'
    hooks = {
        "PreToolUse": [group(report)],
        "PreCompact": [group("true")],
        "SessionEnd": [group('cat "$CLAUDE_CONFIG_DIR"/projects/*/*.jsonl | grep -c hook_success >count')],
    }

    def observe():
        trace = run_agent(["go", "/compact", "more"], settings={"hooks": hooks}, script=[bash("ls"), "ok", "ok"])
        about_hooks = [part.text for part in trace.model_requests[-1].parts if "PreCompact" in part.text]
        firings = [(firing.command, firing.exit_code, firing.stderr) for firing in trace.hooks]
        return firings, trace.tool_calls[0].result, about_hooks, trace.file("count")

    recorded = observe()
    monkeypatch.setattr(HookRecorder, "install", lambda *_: None)
    assert recorded == observe()
    assert "socket /bin/sh" in recorded[1]


@pytest.mark.sandbox
def test_a_background_agent_still_runs_its_calls_after_the_last_prompt():
    start = {"description": "d", "prompt": "p", "subagent_type": "general-purpose", "run_in_background": True}
    trace = run_agent(
        "go",
        settings={"hooks": {"PreToolUse": [group()]}},
        allowed_tools=["Bash"],
        strict=False,
        script=[{"tool": "Agent", "input": start}, "ok", "ok"],
        subagents={"general-purpose": [bash("sleep 0.5"), bash("echo hi"), "done"]},
    )
    assert [call.status for call in trace.tool_calls] == ["ok"] * 3
    assert [firing.stdin for firing in trace.hooks] == [firing.stderr for firing in trace.hooks]


@pytest.mark.sandbox
def test_a_run_that_removes_the_recordings_is_not_blocked_by_the_recorder():
    trace = run_agent(
        "go",
        settings={"hooks": {"PreToolUse": [group("cat >/dev/null; rm -rf /run/logs/hook-input-*")]}},
        allowed_tools=["Bash"],
        script=[bash("echo one"), bash("echo two")],
    )
    assert [call.status for call in trace.tool_calls] == ["ok", "ok"]
    assert [(firing.exit_code, firing.stdin) for firing in trace.hooks] == [(0, None)] * 2
