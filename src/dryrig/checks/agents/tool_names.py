"""Matches the names of tools, and verifies that a name which matched nothing could have matched."""

from __future__ import annotations

import re

from dryrig.checks.evidence.near_misses import reject_misspelled_name
from dryrig.checks.framework.base import Regex, Text, pattern_of
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import ModelRequest, Session, ToolCall
from dryrig.core.patterns.search import TimedPattern
from dryrig.core.trace import Trace
from dryrig.files.validation import convert


def name_pattern(name: Text) -> TimedPattern:
    """Return the pattern for a tool's name. Raise InvalidInput for a form that could match no tool."""
    if not isinstance(name, str):
        return pattern_of(name)
    if re.fullmatch(r"[A-Z]\w+\([^|]*\)", name):
        raise InvalidInput(f"{name!r} is a permission rule, not a tool's name; give the arguments as `input`")
    if re.search(r"\w\*", name):
        raise InvalidInput(f"{name!r} is read as a regular expression; write .* in place of *")
    if re.search(r"\s|\w,", re.sub(r"\{\d*,\d*\}", "", name)):
        raise InvalidInput(f"no tool has the name {name!r}; join several names with | alone, as in Edit|Write")
    if re.search(r"^\||\|\||\|$", name):
        raise InvalidInput(f"{name!r} has an empty alternative")
    return pattern_of(convert({"regex": name}, Regex, "name"))


def has_name(tool: str, name: Text, trace: Trace, native: str = "") -> bool:
    """Return whether `name` matches a tool's portable name, its native name or one of its aliases."""
    aliases = [alias for session in trace.of_type(Session) for alias, to in session.tool_aliases.items() if to == tool]
    return any(name_pattern(name).fullmatch(spelling) for spelling in (tool, *aliases, native or tool))


def calls_named(name: Text, trace: Trace) -> list[ToolCall]:
    return [call for call in trace.of_type(ToolCall) if has_name(call.name, name, trace, call.native_name)]


def was_understood(call: ToolCall) -> bool:
    """Return whether the CLI knew the tool and accepted the call's form."""
    return call.status != "rejected" or bool(call.stopped_by)


def require_known_tool(name: Text, trace: Trace) -> None:
    """Raise unless a call in this run could have had this name."""
    require_server(name, trace)
    sessions = trace.of_type(Session)
    offered = {tool for session in sessions for tool in (*session.tools, *session.tool_aliases)}
    calls = filter(was_understood, trace.of_type(ToolCall))
    known = offered | {spelling for call in calls for spelling in (call.name, call.native_name) if spelling}
    pattern = name_pattern(name)
    reject_misspelled_name(pattern.pattern, known, "tool")
    # A CLI may list its own tools only in a request.
    if offered and trace.of_type(ModelRequest) and not any(map(pattern.fullmatch, known)):
        hint = "; an MCP server was still starting" if "pending" in sessions[-1].mcp_servers.values() else ""
        raise MissingEvidence(f"the run had no tool {name}, so no call of it could have run{hint}")


def require_supported_tool(name: Text, trace: Trace) -> None:
    """Raise MissingEvidence if the CLI lacks the tool, since the shell may have done its work."""
    if (limit := matching_limit("tool:", name, trace)) and not name_pattern(name).fullmatch("Bash"):
        trace.require_ability(limit)


def require_server(name: Text, trace: Trace) -> None:
    """Raise MissingEvidence if the tool could not run because its MCP server is missing."""
    written = _as_identifier(name_pattern(name).pattern)
    if sessions := trace.of_type(Session):
        for server, status in sessions[-1].mcp_servers.items():
            prefixes = (f"mcp__{_as_identifier(spelling)}__" for spelling in (server, server.rpartition(":")[2]))
            if status == "failed" and any(prefix in written for prefix in prefixes):
                raise MissingEvidence(f"the MCP server {server} did not connect, so none of its tools could run")
    if limit := matching_limit("no-server:", name, trace):
        trace.require_ability(limit)


def matching_limit(prefix: str, name: Text, trace: Trace) -> str | None:
    """Return the first key of `trace.limits` that is `prefix` followed by a tool with this name."""
    keys = (key for key in trace.limits if key.startswith(prefix))
    return next((key for key in keys if name_pattern(name).fullmatch(key.removeprefix(prefix))), None)


def _as_identifier(text: str) -> str:
    return re.sub(r"\W", "_", text)
