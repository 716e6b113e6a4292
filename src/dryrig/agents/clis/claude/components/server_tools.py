"""Compares the tools that an MCP server lists with those that Claude Code offers to the model."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from dryrig.agents.clis.claude.components.agent_tools import offered_in
from dryrig.agents.components import rule_names
from dryrig.agents.loader.folder import listed
from dryrig.agents.plugin import McpServer, Plugin
from dryrig.core.diagnostics import Diagnostic, Severity
from dryrig.core.errors import MissingEvidence
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace
from dryrig.rules import components

_MAX_NAME = 128
_FOLDER = ".dryrig-tap"
# Claude Code starts each local server, hook and shell command through its shell prefix. A server keeps its process
# and its streams' content, and says on stderr where the copy of its answers is.
_TAP = f"""#!/bin/sh
[ -z "$CLAUDE_PID" ] || exec "${{SHELL:-sh}}" -c "$1"
eval "set -- $1"
copy="${{0%/*}}/$$"
# Unlike a shell, Claude Code does not start a script that has no #! line.
if [ -x "$1" ] && grep -Iq . "$1" 2>/dev/null && [ "$(head -c 2 "$1")" != '#!' ]; then
    echo "ENOEXEC error: $1 has no #! line" >&2
    exit 126
fi
mkfifo "$copy.pipe" || exec "$@"
tee "$copy" <"$copy.pipe" &
exec >"$copy.pipe"
rm "$copy.pipe"
echo "[{_FOLDER}/$$]" >&2
exec "$@"
"""
TAP_HOME = {f"{_FOLDER}/tap": _TAP}
TAP_ENV = {"CLAUDE_CODE_SHELL_PREFIX": f"{{home}}/{_FOLDER}/tap"}
_TAP_LINE = re.compile(rf"\[({re.escape(_FOLDER)}/\d+)\]\n?")


def without_tap(output: str) -> str:
    """Return a server's stderr as it would be if Claude Code had started it directly."""
    return re.sub(rf"\S*{_FOLDER}/tap: (?:line )?\d+: (?:exec: )?", "", _TAP_LINE.sub("", output)).strip()


def unoffered_tools(plugin: Plugin, server: McpServer, output: str, trace: Trace) -> Iterator[Diagnostic]:
    """Yield a finding for each reason why tools that the server lists are not in the first request."""
    tools, offered = _listed_tools(output, trace), offered_in(trace.model_requests[0])
    by_cause: dict[tuple[str, str, Severity], list[str]] = {}
    first: dict[str, str] = {}
    for tool in tools:
        name = str(tool.get("name"))
        full_name = server.tool_prefix + re.sub(r"[^A-Za-z0-9_-]", "_", name)
        cause: tuple[str, str, Severity] | None = None
        if full_name not in offered:
            cause = _why_left_out(plugin, tool, full_name, output)
        elif full_name in first:
            problem = f"it gets the same name as {shorten(first[full_name], 60)!r}, {shorten(full_name, 100)}"
            cause = problem, "give each tool a name of its own, of letters, digits, _ and -", "error"
        first.setdefault(full_name, name)
        if cause:
            by_cause.setdefault(cause, []).append(name)
    own = [name for name in offered if name.startswith(server.tool_prefix)]
    evidence = f"it answers tools/list with {count(len(tools), 'tool')}, and the request offers {len(own):,}"
    for (problem, fix, severity), names in by_cause.items():
        message = f"the MCP server {server.name!r} lists {listed(names, 20)}, which the model is not offered: {problem}"
        yield components.TOOL_NOT_OFFERED.report(message, severity=severity, fix=fix, evidence=evidence)


def _listed_tools(output: str, trace: Trace) -> list[dict[str, Any]]:
    """Return the tools in the server's own answers. A page that was asked for twice counts once."""
    pages: dict[str, list[Any]] = {}
    for name in _TAP_LINE.findall(output):
        with contextlib.suppress(MissingEvidence):
            for line in (trace.file(f"~/{name}") or "").split("\n"):
                with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                    result = json.loads(line)["result"]
                    pages[str(result.get("nextCursor"))] = [*result["tools"]] if isinstance(result, dict) else []
    return [tool for page in pages.values() for tool in page if isinstance(tool, dict)]


def _why_left_out(
    plugin: Plugin, tool: dict[str, Any], full_name: str, output: str
) -> tuple[str, str, Severity] | None:
    """Return the cause, its fix and its severity, or None for a tool that is not meant for the model."""
    schema = tool.get("inputSchema")
    if '"visibility"' in json.dumps(tool.get("_meta")):
        return None
    if len(full_name) > _MAX_NAME:
        return f"its full name has more than {_MAX_NAME} characters", "shorten the tool's or the server's name", "error"
    if not isinstance(schema, dict) or schema.get("type") != "object":
        return 'its `inputSchema` lacks "type": "object"', 'give it an `inputSchema` with "type": "object"', "error"
    if found := re.search(
        rf'Skipping tool "{re.escape(str(tool.get("name")))}": (.*?)(?:\. Other tools|$)', output, re.M
    ):
        return shorten(found[1], 300), "make its `inputSchema` valid JSON Schema 2020-12", "error"
    permissions = plugin.settings.get("permissions")
    for rule in rule_names(permissions.get("deny") if isinstance(permissions, dict) else None):
        if re.fullmatch(re.escape(rule).replace(r"\*", ".*") + "(__.*)?", full_name):
            return f"the deny rule {shorten(rule, 100)} removes it", "remove the rule if the tool is needed", "note"
    return "Claude Code leaves it out", "check its definition against the MCP specification", "warning"
