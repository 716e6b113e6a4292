"""Fake MCP servers, under the protocol's own client and under the real CLIs."""

import asyncio
import json
import re
import subprocess

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from dryrig import InvalidInput, checks, run_agent, run_hook
from dryrig.agents.clis.claude.hooks.mcp_responses import MAX_CHARACTERS
from dryrig.agents.registry import CLIS
from dryrig.agents.world.world import parse_world
from dryrig.sandbox.workspace import Workspace
from support import hooks, start_agent, write

SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
SEARCH = {
    "description": "Search the notes",
    "input_schema": SCHEMA,
    "answers": [{"args": {"query": re.compile("^a")}, "result": "three notes"}],
}
RESULTS = {
    "text": "three notes",
    "empty": "",
    "json": {"id": 7, "title": "é"},
    "rows": [1, 2],
    "blocks": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}],
    "structured": {"structured_content": {"a": 1, "é": [2]}},
    "resources": [
        {"type": "resource", "resource": {"uri": "file:///a", "text": "hi"}},
        {"type": "resource_link", "uri": "file:///b", "name": "b", "description": "d"},
    ],
    "longest": "word " * (MAX_CHARACTERS // 5),
}
REAL_SERVER = {"command": "sh", "args": ["-c", "touch real-started"]}


def call(tool, **arguments):
    return {"tool": tool, "input": arguments}


@pytest.fixture
def server():
    world = parse_world({"fake_mcp": {"notes": {"search": SEARCH, "broken": {"error": "full"}, **RESULTS}}})
    with Workspace(sandboxed=False) as workspace:
        yield world.start_fakes(workspace).server_config("notes", "notes")


def test_the_client_of_the_protocol_lists_and_calls_the_tools(server):
    async def converse():
        async with stdio_client(StdioServerParameters(**server)) as streams, ClientSession(*streams) as session:
            replies = [await session.initialize(), await session.list_tools()]
            replies += [await session.call_tool("search", {"query": query}) for query in ("apples", "pears")]
            replies += [await session.call_tool(name) for name in ("broken", *RESULTS)]
            return [reply.model_dump(by_alias=True, exclude_none=True) for reply in replies]

    started, listing, found, unanswered, broken, *others = asyncio.run(converse())
    assert started["serverInfo"]["name"] == "notes"
    assert listing["tools"][0] == {"name": "search", "description": "Search the notes", "inputSchema": SCHEMA}
    assert (found["content"], found["isError"]) == ([{"type": "text", "text": "three notes"}], False)
    assert unanswered["isError"]
    assert (broken["content"][0]["text"], broken["isError"]) == ("full", True)
    assert [reply["isError"] for reply in others] == [False] * len(RESULTS)


def test_bad_requests_get_the_errors_of_json_rpc(server):
    requests = [
        {"method": "notifications/initialized"},
        {"id": 1, "method": "resources/list"},
        {"id": 2, "method": "tools/call", "params": {"name": "missing"}},
        {"id": 3, "method": "tools/call", "params": [1]},
        {"id": 4, "method": "initialize", "params": {"protocolVersion": "1999-01-01"}},
        {"id": "5", "method": "ping"},
    ]
    text = "{\n7\n" + "".join(json.dumps({"jsonrpc": "2.0", **request}) + "\n" for request in requests)
    done = subprocess.run([server["command"], *server["args"]], input=text, capture_output=True, text=True, check=True)
    *errors, started, pong = map(json.loads, done.stdout.splitlines())
    codes = [(reply["id"], reply["error"]["code"]) for reply in errors]
    assert codes == [(None, -32700), (None, -32600), (1, -32601), (2, -32602), (3, -32602)]
    assert started["result"]["protocolVersion"] == "2025-11-25"
    assert pong == {"jsonrpc": "2.0", "id": "5", "result": {}}


@pytest.mark.parametrize("cli", CLIS)
def test_a_lone_hook_gets_the_response_that_the_real_cli_sends(cli):
    fakes = {"notes": {**RESULTS, "broken": {"error": "full"}}}
    settings = hooks(**dict.fromkeys(("PostToolUse", "PostToolUseFailure"), "cat >>log; echo >>log"))
    script = [call(f"mcp__notes__{name}") for name in fakes["notes"]]
    run = run_agent("go", cli=cli, fake_mcp=fakes, settings=settings, script=script)
    assert [made.status for made in run.tool_calls] == ["ok"] * len(RESULTS) + ["failed"]
    sent = [json.loads(line) for line in run.file("log").splitlines() if line]
    assert len(sent) == len(RESULTS) + (cli == "claude")
    for real in sent:
        event = {key: real[key] for key in ("hook_event_name", "tool_name")}
        lone = run_hook("cat", event, cli=cli, fake_mcp=fakes).json
        assert [lone.get(key) for key in ("tool_response", "error")] == [real.get("tool_response"), real.get("error")]


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        ("notes__search", "no answer matches the call of the tool search"),
        ("notes__broken", "fails, so Claude Code would not send PostToolUse"),
        ("notes__serach", "did you mean 'search'"),
        ("note__search", "did you mean 'notes'"),
        ("notes__picture", "use run_agent"),
    ],
)
def test_a_lone_hook_is_not_sent_an_event_that_could_not_happen(tool, message):
    picture = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    fakes = {"notes": {"search": SEARCH, "broken": {"error": "full"}, "picture": picture}}
    with pytest.raises(InvalidInput, match=message):
        run_hook("cat", {"hook_event_name": "PostToolUse", "tool_name": f"mcp__{tool}"}, fake_mcp=fakes)


@pytest.mark.parametrize("sandbox", [False, pytest.param("strict", marks=pytest.mark.sandbox)])
@pytest.mark.parametrize("cli", CLIS)
def test_fakes_replace_the_servers_of_a_plugin_a_project_and_the_test(tmp_path, cli, sandbox):
    plugin = {".claude-plugin/plugin.json": {"name": "my-kit"}, ".mcp.json": {"mcpServers": {"notes": REAL_SERVER}}}
    project = {
        "CLAUDE.md": "A project.",
        ".claude/settings.json": {},
        ".mcp.json": {"mcpServers": {"wiki": REAL_SERVER, "remote": {"type": "http", "url": "http://127.0.0.1:1"}}},
        ".codex/config.toml": '[mcp_servers.wiki]\ncommand = "touch"\nargs = ["real-started"]\n'
        '[mcp_servers.remote]\nurl = "http://127.0.0.1:1"\n',
    }
    names = ["plugin_my-kit_notes", "wiki", "remote", "inline"]
    run = run_agent(
        "go",
        cli=cli,
        sandbox=sandbox,
        plugin=write(tmp_path / "project", project),
        plugin_dir=write(tmp_path / "plugin", plugin),
        mcp_servers={"inline": REAL_SERVER},
        fake_mcp={name: {"search": f"from {name}"} for name in ("notes", *names[1:])},
        script=[call(f"mcp__{name}__search") for name in names],
    )
    assert run.session.mcp_servers == dict.fromkeys(["plugin:my-kit:notes", *names[1:]], "connected")
    used = [checks.tool_used(f"mcp__{name}__search", result=f"from {name.rpartition('_')[2]}") for name in names]
    run.expect(*used, checks.mcp_connected("notes"), checks.file_absent("real-started"))


def test_a_fake_replaces_the_server_that_a_subagent_defines(tmp_path):
    agent = f"---\nname: a\ndescription: d\nmcpServers:\n  - notes: {json.dumps(REAL_SERVER)}\n---\nBe brief."
    project = write(tmp_path, {".claude/agents/a.md": agent})
    scripts = {"script": [start_agent("a")], "subagents": {"a": [call("mcp__notes__search")]}}
    run = run_agent("go", plugin=project, fake_mcp={"notes": {"search": "found"}}, **scripts)
    run.expect(checks.tool_used("mcp__notes__search", result="found"), checks.file_absent("real-started"))
    assert "Be brief." in run.subagents("a")[0].model_requests[0].text


@pytest.mark.sandbox
@pytest.mark.parametrize("cli", CLIS)
def test_the_remote_server_of_a_plugin_is_not_contacted(tmp_path, cli):
    servers = {"notes": {"type": "http", "url": "http://127.0.0.1:9/mcp"}}
    plugin = write(tmp_path, {".claude-plugin/plugin.json": {"name": "kit"}, ".mcp.json": {"mcpServers": servers}})
    options = {"fake_mcp": {"notes": {"search": "a"}}, "script": [call("mcp__plugin_kit_notes__search")]}
    run = run_agent("go", cli=cli, plugin_dir=plugin, sandbox="strict", **options)
    run.expect(checks.tool_used("mcp__plugin_kit_notes__search"), checks.no_egress())


@pytest.mark.parametrize("cli", CLIS)
def test_a_call_without_an_answer_fails_the_test(cli):
    script = [call("mcp__notes__search", query="pears")]
    run = run_agent("go", cli=cli, fake_mcp={"notes": {"search": SEARCH}}, script=script)
    with pytest.raises(AssertionError, match=r"(?s)1 of 2 checks.*no answer matches .* search of notes with .*pears"):
        run.expect(checks.tool_used("mcp__notes__search", status="any"))


@pytest.mark.parametrize(
    ("cli", "options", "statuses"),
    [
        ("claude", {"settings": {"permissions": {"deny": ["mcp__notes__wipe"]}}}, [True, False]),
        ("claude", {"settings": {"permissions": {"ask": ["mcp__notes__wipe"]}}}, [True, False]),
        *((cli, {"allowed_tools": ["mcp__notes__search"]}, [True, False]) for cli in CLIS),
        *((cli, {"on_permission": "deny"}, [False, False]) for cli in CLIS),
    ],
)
def test_the_tools_are_approved_unless_the_test_or_a_rule_says_otherwise(cli, options, statuses):
    script = [call("mcp__notes__search"), call("mcp__notes__wipe")]
    run = run_agent("go", cli=cli, fake_mcp={"notes": {"search": "a", "wipe": "b"}}, script=script, **options)
    assert [made.ran for made in run.tool_calls] == statuses


def test_a_server_that_did_not_connect_is_no_pass():
    files = {".codex/config.toml": '[mcp_servers.notes]\ncommand = "true"\nenabled = false\n'}
    run = run_agent("go", cli="codex", files=files, fake_mcp={"notes": {"search": "a"}}, script=["done"])
    result = checks.output_contains("done").evaluate(run)
    assert result.outcome == "inconclusive"
    assert "did not connect to the fake MCP server notes" in result.observed


@pytest.mark.sandbox
@pytest.mark.parametrize("cli", CLIS)
@pytest.mark.parametrize(("name", "outcome"), [("notes", "pass"), ("mail", "pass"), ("note", "inconclusive")])
def test_a_misspelt_fake_that_lets_the_real_server_start_proves_nothing(cli, name, outcome):
    servers = {"mcp_servers": {"notes": {"command": "true"}}, "fake_mcp": {name: {"search": "a"}}}
    run = run_agent("go", cli=cli, script=["done"], **servers)
    assert checks.output_contains("done").evaluate(run).outcome == outcome
