"""`FakeMcpServer`, which speaks the Model Context Protocol for all the fake servers of a run."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, BinaryIO

from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.world.fake_server import MAX_MESSAGE_BYTES, FakeServer, read_field
from dryrig.agents.world.mcp import FakeServers, FakeTool, text_result
from dryrig.checks.agents.tools import input_matches
from dryrig.core.errors import InvalidInput
from dryrig.core.typos import near_miss, unknown
from dryrig.core.value_paths import format_value
from dryrig.sandbox.workspace import Workspace

# Newest first.
PROTOCOL_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")

_PARSE_ERROR, _INVALID_REQUEST, _METHOD_NOT_FOUND, _INVALID_PARAMS = -32700, -32600, -32601, -32602


class FakeMcpServer(FakeServer):
    """Answers the requests of every fake server.

    Attributes:
        listed: The servers whose tools a client has asked for.
    """

    def __init__(self, servers: FakeServers, workspace: Workspace) -> None:
        super().__init__()
        self.listed: set[str] = set()
        self._servers, self._workspace = servers, workspace

    def serve(self, stream: BinaryIO) -> None:
        server = read_field(stream).decode(errors="replace")
        while server in self._servers and (line := stream.readline(MAX_MESSAGE_BYTES)):
            if line.strip() and (reply := self._reply_to_line(server, line)):
                stream.write(json.dumps(reply).encode() + b"\n")
                stream.flush()

    def _reply_to_line(self, server: str, line: bytes) -> object:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            return _error(None, _PARSE_ERROR, "Parse error")
        if isinstance(message, list) and message:
            return [reply for item in message if (reply := self._reply(server, item))]
        return self._reply(server, message)

    def _reply(self, server: str, message: Any) -> dict[str, Any] | None:
        if not isinstance(message, dict):
            return _error(None, _INVALID_REQUEST, "Invalid Request")
        if "id" not in message or "method" not in message:
            return None
        request_id, method, params = message["id"], message["method"], message.get("params") or {}
        if not isinstance(params, dict) or not isinstance(params.get("arguments") or {}, dict):
            return _error(request_id, _INVALID_PARAMS, "Invalid params")
        tools = self._servers[server]
        result: dict[str, Any] = {}
        if method == "initialize":
            asked = params.get("protocolVersion")
            result = {
                "protocolVersion": asked if asked in PROTOCOL_VERSIONS else PROTOCOL_VERSIONS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": server, "version": "1.0.0"},
            }
        elif method == "tools/list":
            self.listed.add(server)
            result = {"tools": [tool.listing for tool in tools.values()]}
        elif method == "tools/call":
            name = str(params.get("name"))
            result = self.call(server, name, params.get("arguments") or {})
            if name not in tools:
                return _error(request_id, _INVALID_PARAMS, f"Unknown tool: {name}")
        elif method != "ping":
            return _error(request_id, _METHOD_NOT_FOUND, "Method not found")
        return {"jsonrpc": "2.0", "id": request_id, "result": result}

    def call(self, server: str, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the result of a call of a tool."""
        tool, folders = self._servers[server].get(name, FakeTool(listing={}, answers=())), self._workspace.folders
        shown = f"the call of the tool {name} of {server} with {format_value(arguments, 200)}"
        answer = self.take((each for each in tool.answers if input_matches(each.args, arguments, folders)), shown)
        if answer is None:
            return text_result(f"dryrig: no answer in fake_mcp matches {shown}", is_error=True)
        return dict(self._workspace.fill(answer.result))

    def complete_event(self, event: dict[str, Any], dialect: HookDialect) -> dict[str, Any]:
        """Return a hook event about a fake tool with what the CLI would add after the call, unless it has that."""
        name, tool_name = event["hook_event_name"], str(event.get("tool_name", ""))
        spec = dialect.events.get(name)
        field = next((key for key in ("tool_response", "error") if spec and key in spec.fields), None)
        if not (spec and spec.about_tool and field) or field in event or not (found := self._find_tool(tool_name)):
            return event
        server, tool = found
        result = self.call(server, tool, event.get("tool_input") or {})
        if bool(result.get("isError")) != (field == "error"):
            outcome = "fails" if result.get("isError") else "succeeds"
            cause = self.unanswered[-1] if self.unanswered else f"the fake {tool_name} {outcome}"
            raise InvalidInput(f"{cause}, so {dialect.title} would not send {name}", path=("event",))
        if field == "error":
            return {**event, field: "\n".join(block["text"] for block in result["content"] if "text" in block)}
        return {**event, field: dialect.tools.mcp_response(server, result)}

    def _find_tool(self, tool_name: str) -> tuple[str, str] | None:
        """Return the fake server and tool that a tool's full name refers to, if its server is a fake."""
        owner, _, tool = tool_name.removeprefix("mcp__").partition("__")
        if not tool_name.startswith("mcp__"):
            return None
        for server in sorted(self._servers, key=len, reverse=True):
            if re.fullmatch(rf"(plugin_.+_)?{_identifier(server)}", _identifier(owner)):
                for name in self._servers[server]:
                    if _identifier(name) == _identifier(tool):
                        return server, name
                raise InvalidInput(f"fake_mcp: {unknown(f'tool of {server}', tool, self._servers[server])}")
        if meant := near_miss(owner, self._servers):
            raise InvalidInput(f"fake_mcp: {unknown('server', owner, [meant])}")
        return None


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _error(request_id: object, code: int, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}
