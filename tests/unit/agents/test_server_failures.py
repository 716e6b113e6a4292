"""The verdict on an MCP server that does not connect, from what the CLI reports."""

import pytest

from dryrig import load_plugin
from dryrig.agents.registry import CLIS, profile_for
from dryrig.core.errors import RunError
from dryrig.core.events import Egress, Session
from dryrig.core.trace import Trace
from support.layouts import manifest, write


def no_run(*prompt, **arguments):
    raise RunError("no CLI here")


def observe(tmp_path, cli, config, *events):
    plugin = load_plugin(write(tmp_path, manifest() | {".mcp.json": {"db": config}}), cli=cli)
    session = Session(mcp_servers={"plugin:demo:db": "failed"}, mcp_errors={"plugin:demo:db": "it exited"})
    trace = Trace(target="agent", observed=("session", "egress"), events=(session, *events))
    return profile_for(cli).load_components().observe_server(plugin, plugin.mcp_servers[0], trace, no_run)


@pytest.mark.parametrize("cli", CLIS)
@pytest.mark.parametrize("config", [{"command": "db"}, {"command": "db", "type": "stdio"}])
def test_a_lone_server_is_excused_only_if_it_tried_the_network(tmp_path, cli, config):
    excused = observe(tmp_path, cli, config, Egress(host="db.example.test", port=443, allowed=False))
    assert (excused.detail, excused.worked, excused.diagnostics) == ("it needs the network", False, ())
    assert [(found.code, found.severity) for found in observe(tmp_path, cli, config).diagnostics] == [
        ("mcp-failed", "error")
    ]
