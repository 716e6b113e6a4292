"""What a trace says of hooks in the real CLI."""

import http.server
import json
import threading

import pytest

from dryrig import checks, run_agent, run_hook
from support import DATA, bash, hooks, start_agent

pytestmark = pytest.mark.sandbox

TOUCH = {"allowed_tools": ["Bash"], "script": [bash("touch ran")]}
DENY = json.dumps({"decision": "block", "reason": "said-no"})
MCP_SERVER = """
import json, sys
INFO = {"name": "s", "version": "1"}
for line in sys.stdin:
    call = json.loads(line)
    if "id" in call:
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": INFO},
            "tools/list": {"tools": [{"name": "judge", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": sys.argv[1]}]},
        }.get(call["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}), flush=True)
"""


def expect_refusal(run, kind):
    run.expect(checks.blocked("PreToolUse", reason="said-no"), checks.file_absent("ran"))
    assert [(firing.event, firing.subject, firing.kind) for firing in run.hooks] == [("PreToolUse", "Bash", kind)]
    assert run.tool_calls[0].blocked


def test_a_command_hook():
    expect_refusal(run_agent("go", settings=hooks(PreToolUse=f"echo '{DENY}'"), **TOUCH), "command")


def test_an_http_hook():
    class Refuse(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(DENY.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        entry = {"type": "http", "url": f"http://127.0.0.1:{server.server_port}/"}
        expect_refusal(run_agent("go", settings=hooks(PreToolUse=entry), **TOUCH), "http")


def test_an_mcp_tool_hook():
    run = run_agent(
        "go",
        files={"server.py": MCP_SERVER},
        mcp_servers={"s": {"command": "python3", "args": ["{cwd}/server.py", DENY]}},
        settings=hooks(PreToolUse={"type": "mcp_tool", "server": "s", "tool": "judge"}),
        **TOUCH,
    )
    expect_refusal(run, "mcp_tool")


@pytest.mark.parametrize("kind", ["prompt", "agent"])
def test_a_hook_that_asks_the_model(kind):
    settings = hooks(PreToolUse={"type": kind, "prompt": "Is this wise-4471? $ARGUMENTS"})
    allowed = run_agent("go", settings=settings, **TOUCH)
    allowed.expect(
        checks.allowed("PreToolUse"), checks.file_created("ran"), checks.request_contains("wise-4471", kind="hook")
    )
    refused = run_agent("go", settings=settings, verdict={"ok": False, "reason": "said-no"}, **TOUCH)
    expect_refusal(refused, kind)
    assert not checks.request_contains("wise-4471")(refused)


def test_a_hook_that_asks_the_model_inside_a_subagent_uses_up_none_of_its_turns():
    run = run_agent(
        "go",
        allowed_tools=["Bash"],
        settings=hooks("Bash", PreToolUse={"type": "agent", "prompt": "Check it."}),
        script=[start_agent("general-purpose")],
        subagents={"general-purpose": [bash("touch a"), bash("touch b")]},
    )
    run.expect(checks.subagent("general-purpose", [checks.hook_fired("PreToolUse", times=2), checks.turns(3)]))
    assert run.files_written == ["a", "b"]


def test_events_that_the_stream_omits_are_recorded():
    events = ["InstructionsLoaded", "PreCompact", "PostCompact", "SessionEnd"]
    settings = hooks(**{event: f"echo x > {event}" for event in events})
    run = run_agent(["a", "/compact"], settings=settings, files={"CLAUDE.md": "Be brief."})
    run.expect(*(checks.hook_fired(event, command=f"> {event}") for event in events), checks.allowed("PreCompact"))
    assert run.files_written == sorted(events)
    assert [firing.event for firing in run.hooks][-1] == "SessionEnd"


def test_an_event_that_occurs_is_no_firing_unless_the_hook_matches_it():
    run = run_agent(["a", "/compact"], settings=hooks("auto", PreCompact="true", SessionEnd="true"))
    assert run.hooks == []


@pytest.mark.parametrize(
    "command", ["echo said-no >&2; exit 2", f"echo '{DENY}'", f"echo '{DENY}' | tr , '\\n' | sed '1s/$/,/'"]
)
def test_a_blocked_compaction(command):
    run = run_agent(["a", "/compact"], settings=hooks(PreCompact=command))
    run.expect(checks.blocked("PreCompact", reason="said-no"))
    assert "compaction" not in [request.kind for request in run.model_requests]


def test_a_compaction_that_a_crash_stops_does_not_count_as_blocked():
    run = run_agent(["a", "/compact"], settings=hooks(PreCompact="python3 missing.py"))
    assert run.hooks[0].blocked
    assert not checks.blocked()(run)


def test_a_permission_prompt_that_waits_brings_a_notification():
    run = run_agent(
        "go",
        script=[bash("touch ran")],
        settings=hooks(Notification="cat > seen"),
        on_permission="allow",
        permission_delay=8,
    )
    run.expect(checks.hook_fired("Notification", subject="permission_prompt"), checks.file_created("ran"))


def test_a_user_who_declines():
    run = run_agent("go", script=[bash("touch ran")], on_permission="deny")
    assert (run.tool_calls[0].status, run.files_written) == ("denied", [])


def test_a_blocked_prompt_reaches_no_model():
    run = run_agent("my secret", settings=hooks(UserPromptSubmit="echo no >&2; exit 2"))
    run.expect(checks.blocked("UserPromptSubmit"), checks.turns(0), checks.request_lacks("my secret"))


@pytest.mark.parametrize(
    "command",
    [
        "exit 2 # MARK-77",
        "echo MARK-77; exit 2",
        'true "a]: MARK-77 [b"\nexit 2',
        "token=abcdefghijklmnopqrstuvwxyz0123456789; exit 2 # MARK-77",
        f": {'x' * 3000}; exit 2 # MARK-77",
    ],
    ids=["comment", "stdout", "brackets", "secret", "long"],
)
@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse"])
def test_a_marker_that_is_only_quoted_from_the_command_is_not_delivered(event, command):
    run = run_agent("go", settings=hooks(**{event: command}), **TOUCH)
    with pytest.raises(AssertionError, match="only where the CLI quotes"):
        run.expect(checks.request_contains("MARK-77"))
    assert not checks.request_lacks("MARK-77")(run)


def test_a_marker_that_is_quoted_and_printed_is_delivered():
    run = run_agent("go", settings=hooks(PreToolUse="echo MARK-77 >&2; exit 2"), **TOUCH)
    run.expect(checks.request_contains("MARK-77"))


def test_a_quoted_marker_is_not_delivered_after_stop_or_compaction_either():
    stop = "test -e once && exit 0; touch once; exit 2 # MARK-1"
    settings = hooks(Stop=stop, PreCompact="true # MARK-2", PostCompact="exit 1 # MARK-3")
    run = run_agent(["a", "/compact", "b"], settings=settings, strict=False)
    for marker in ("MARK-1", "MARK-2", "MARK-3"):
        assert any(marker in request.text for request in run.model_requests)
        assert not checks.request_contains(marker)(run)


def test_context_is_found_wherever_it_is_delivered_for_the_model():
    settings = hooks(UserPromptSubmit="printf 'rule-%s' 9")
    run = run_agent("go", settings=settings, model="claude-sonnet-4-5")
    run.expect(checks.request_contains("rule-9", first=True))
    assert run.model_requests[0].model.startswith("claude-sonnet-4-5")


def test_each_of_several_hooks_keeps_its_own_command_and_output():
    commands = [f"echo out-{number}; exit {number % 2}" for number in range(6)]
    entries = [{"type": "command", "command": command} for command in commands]
    run = run_agent("go", settings={"hooks": {"PreToolUse": [{"hooks": entries}]}}, **TOUCH)
    assert sorted(f"echo {firing.stdout.strip()}; exit {firing.exit_code}" for firing in run.hooks) == commands
    assert all(firing.stdout.strip() in firing.command for firing in run.hooks)


ROWS = {row["id"]: row for row in json.loads((DATA / "claude/2.1.358/hook-outcomes.json").read_text())}
ODD_ENDINGS = ["wrong-event-name", "exit2-missing-script", "deny-then-timeout", "permission-ask"]
ODD_ENDINGS += ["permission-defer", "updated-input-invalid", "deny-two-objects", "async-deny", "shell-syntax-error"]


@pytest.mark.parametrize("name", ODD_ENDINGS)
def test_a_firing_in_the_real_cli_reads_as_it_does_in_run_hook(name):
    row = ROWS[f"PreToolUse/{name}"]
    options = row.get("options", {})
    entry = {"type": "command", "command": row["command"], **options}
    (real,) = run_agent("go", settings=hooks(PreToolUse=entry), **TOUCH).hooks
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "touch ran"}}
    alone = run_hook(row["command"], event, hook_timeout=options.get("timeout"), is_async=options.get("async"))
    assert real.effect.stops == alone.effect.stops == row["observed"]["blocked"]
    assert bool(real.effect.crash) == bool(alone.effect.crash) or options.get("async")
