"""Codex starts each MCP server twice: for the conversation, and to list its tools."""

import pytest

from dryrig import checks, run_agent

SLOW_ONCE = """\
import contextlib, json, os, sys, time
with contextlib.suppress(FileExistsError):
    os.mkdir(sys.argv[1])
    time.sleep(2)
hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = hello if message["method"] == "initialize" else {"tools": []}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


@pytest.mark.sandbox
@pytest.mark.parametrize("attempt", range(3))
def test_the_run_waits_for_a_server_whichever_copy_of_it_is_slow(attempt):
    """Which copy starts first is a race, hence the attempts."""
    servers = {"slow": {"command": "python3", "args": ["-c", SLOW_ONCE, "started"]}}
    run = run_agent("go", cli="codex", sandbox="strict", script=["done"], mcp_servers=servers)
    run.expect(checks.mcp_connected("slow"))
