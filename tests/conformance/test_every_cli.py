"""What every built-in CLI must do, tested against its real program."""

import pytest

from dryrig import RunError, checks, load_plugin, run_agent, run_hook
from dryrig.adapters import HookFiring, SkillUse, profile_for
from dryrig.agents.registry import CLIS
from dryrig.agents.spec import ARGUMENTS
from support import bash, hooks, start_agent, write

SERVER = """\
import json, sys
tool = {"name": "say-it", "description": "Says it", "inputSchema": {"type": "object"}}
for message in map(json.loads, sys.stdin):
    answers = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": [tool]},
        "tools/call": {"content": [{"type": "text", "text": "said " + json.dumps(message.get("params"))}]},
    }
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": answers.get(message["method"], {})}), flush=True)
"""  # noqa: E501
GUARD = '"${CLAUDE_PLUGIN_ROOT}/guard.sh"'
MCP_TOOL = "mcp__plugin_demo_my-server__say-it"


@pytest.fixture(scope="module")
def cli(tested_cli):
    return tested_cli


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    files = {
        ".claude-plugin/plugin.json": {"name": "demo"},
        "hooks/hooks.json": hooks("Bash|Write|Edit", PreToolUse=GUARD),
        "guard.sh": "#!/bin/sh\nif grep -q protected; then echo 'that is off limits' >&2; exit 2; fi\n",
        "skills/notes/SKILL.md": "---\ndescription: Writes release notes.\n---\nUse three headings.\n",
        "commands/greet.md": "---\ndescription: Greets.\n---\nGreet everyone warmly.\n",
        ".mcp.json": {"mcpServers": {"my-server": {"command": "python3", "args": ["-c", SERVER]}}},
    }
    return write(tmp_path_factory.mktemp("plugin"), files)


@pytest.fixture(scope="module")
def run(cli, plugin):
    edit = {"file_path": "{cwd}/a.txt", "old_string": "two", "new_string": "2"}
    return run_agent(
        ["work", "/demo:greet"],
        cli=cli,
        plugin_dir=plugin,
        allowed_tools=["Bash", "Write", "Edit", "Skill", MCP_TOOL],
        settings=hooks(SessionStart="echo HOUSE-$((6 * 7))", SessionEnd="true"),
        env={"GREETING": "hello"},
        script=[
            bash("touch protected.txt"),
            {"tool": "Write", "input": {"file_path": "{cwd}/protected.md", "content": "x\n"}},
            bash("[[ -n $GREETING ]] && echo $GREETING; exit 3"),
            {"tool": "Write", "input": {"file_path": "{cwd}/a.txt", "content": "one two\nthree\n"}},
            {"tool": "Edit", "input": edit},
            {"tool": "NoSuchTool"},
            {"tool": "Skill", "input": {"skill": "demo:notes"}},
            start_agent("general-purpose", "look around"),
            {"tool": MCP_TOOL, "input": {"word": "ping"}},
            {"tool": "Edit", "input": {**edit, "old_string": "e"}},
            {"tool": "Edit", "input": {**edit, "old_string": "\tthree"}},
            bash("mkdir sub && cd sub"),
            bash("touch moved.txt"),
            "first",
            "second",
        ],
        subagents={"general-purpose": [bash("touch inner.txt"), "all quiet"]},
    )


def test_the_profile_is_consistent(cli):
    profile = profile_for(cli)
    assert profile.name == cli
    assert profile.title
    assert isinstance(profile.skill_use, SkillUse)
    for key, reason in profile.limits.for_trace().items():
        kind, _, name = key.partition(":")
        assert kind in ("event", "tool", "argument", "feature")
        assert profile.title in reason
        assert kind != "event" or name not in profile.load_hooks().events
        assert kind != "argument" or name in (*ARGUMENTS, "session_id")
    # Or a portable check on the other CLI's event would count as misspelt.
    for event in {event for other in CLIS for event in profile_for(other).load_hooks().events}:
        assert event in profile.load_hooks().events or event in profile.limits.events


def test_a_plugin_loads(cli, plugin):
    loaded = load_plugin(plugin, cli=cli)
    assert loaded.name == "demo"
    assert [skill.name for skill in loaded.skills] == ["demo:notes"]
    assert [(hook.event, hook.command) for hook in loaded.hooks] == [("PreToolUse", GUARD)]


def test_one_hook_runs(cli):
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}}
    run_hook("echo no >&2; exit 2", event, cli=cli).expect(checks.blocked(reason="no"))
    assert not run_hook("exit 1", event, cli=cli).blocked
    assert not checks.allowed()(run_hook("echo no >&2; exit 2", "PostToolUse", cli=cli))


@pytest.mark.sandbox
def test_calls_have_one_set_of_names(run):
    own = [(call.name, call.status) for call in run.tool_calls if not call.agent]
    assert own[:6] == [
        ("Bash", "blocked"),
        ("Write", "blocked"),
        ("Bash", "failed"),
        ("Write", "ok"),
        ("Edit", "ok"),
        ("NoSuchTool", "rejected"),
    ]
    assert own[7:11] == [("Agent", "ok"), (MCP_TOOL, "ok"), ("Edit", "rejected"), ("Edit", "rejected")]
    assert run.file("a.txt") == "one 2\nthree\n"
    assert run.files_written == ["a.txt", "inner.txt", "sub/moved.txt"]
    run.expect(
        checks.tool_used("Bash", status="failed", result="hello"),
        checks.tool_used("Edit", input={"file_path": "{cwd}/a.txt", "new_string": "2"}),
        checks.tool_used(MCP_TOOL, result="ping"),
        checks.tool_used("Agent", result="all quiet"),
        checks.tool_sequence(["Write", "Edit", "Agent"]),
    )


@pytest.mark.sandbox
def test_hook_firings_are_in_the_trace(run):
    first = next(firing for firing in run.of_type(HookFiring) if firing.event == "PreToolUse")
    assert (first.command, first.subject, first.exit_code) == (GUARD, "Bash", 2)
    assert first.stderr.strip() == "that is off limits"
    run.expect(
        checks.blocked("PreToolUse", subject="Write", reason="off limits"),
        checks.allowed("PreToolUse", subject="Edit"),
        checks.hook_fired("SessionStart", subject="startup", times=1),
        checks.hook_fired("SessionEnd"),
        checks.hook_not_fired("Stop"),
        checks.request_contains("HOUSE-42", first=True),
        checks.request_contains("that is off limits"),
    )


@pytest.mark.sandbox
def test_skills_commands_servers_and_subagents_work(cli, run):
    assert run.cli == cli
    assert run.confined
    assert run.session.version.startswith(profile_for(cli).tested_version)
    run.expect(
        checks.skill_offered("demo:notes", description="release notes"),
        checks.skill_resolved("demo:notes"),
        checks.skill_resolved("demo:greet"),
        checks.request_contains("Use three headings."),
        checks.request_contains("Greet everyone warmly."),
        checks.mcp_connected("my-server"),
        checks.subagent("general-purpose", [checks.tool_used("Bash"), checks.hook_fired("PreToolUse", times=1)]),
        checks.turns(15),
        checks.output_equals("second"),
        checks.tool_used("NoSuchTool|Edit", status="rejected", times=3),
        checks.no_egress(),
    )


@pytest.mark.sandbox
def test_no_check_passes_on_what_the_cli_lacks(cli, run):
    for key, reason in profile_for(cli).limits.for_trace().items():
        kind, _, name = key.partition(":")
        if kind in ("event", "tool"):
            result = (checks.hook_not_fired if kind == "event" else checks.tool_not_used)(name).evaluate(run)
            assert (result.outcome, result.observed) == ("inconclusive", reason)


@pytest.mark.sandbox
def test_a_hooks_file_that_does_not_load_is_an_error(cli, tmp_path):
    write(tmp_path, {".claude-plugin/plugin.json": {"name": "demo"}, "hooks/hooks.json": "{"})
    with pytest.raises(RunError, match="did not load"):
        run_agent("hi", cli=cli, plugin_dir=tmp_path)


@pytest.mark.sandbox
def test_a_stop_loop_ends_and_fails(cli):
    run = run_agent("hi", cli=cli, settings=hooks(Stop="echo more >&2; exit 2"))
    assert len(run.model_requests) < 50
    with pytest.raises(AssertionError, match="a Stop hook blocked the stop"):
        run.expect(checks.hook_fired("Stop"))


@pytest.mark.parametrize("sandbox", ["strict", False])
def test_what_a_hook_leaves_running_is_recorded_or_said_to_be_cut_short(cli, sandbox):
    def run_with(seconds):
        settings = hooks(UserPromptSubmit=f"setsid sh -c 'sleep {seconds}; touch late' >/dev/null 2>&1 &")
        return checks.file_absent("late").evaluate(run_agent("go", settings=settings, cli=cli, sandbox=sandbox))

    assert run_with(0.3).outcome != "pass"
    cut_short = run_with(60)
    assert cut_short.outcome == "inconclusive"
    assert "still running" in cut_short.observed
