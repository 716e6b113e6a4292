"""The `tool_response` that Claude Code gives hooks for the result of an MCP tool."""

import json
from collections.abc import Mapping
from typing import Any

from dryrig.core.errors import InvalidInput

# Claude Code may save a longer result to a file, and give hooks a notice in its place.
MAX_CHARACTERS = 40_000


def mcp_response(server: str, result: Mapping[str, Any]) -> Any:
    """Return the response. Raise InvalidInput if it would name a file that only the CLI writes."""
    texts = [_as_text(server, block) for block in result["content"]]
    is_structured = "structuredContent" in result
    if is_structured and all(block["type"] == "text" for block in result["content"]):
        texts = [json.dumps(result["structuredContent"], ensure_ascii=False, separators=(",", ":"))]
    elif is_structured or None in texts:
        raise _only_in_the_cli("such content")
    if sum(len(text or "") for text in texts) > MAX_CHARACTERS:
        raise _only_in_the_cli(f"more than {MAX_CHARACTERS:,} characters")
    return texts[0] if is_structured else [{"type": "text", "text": text} for text in texts]


def _as_text(server: str, block: Mapping[str, Any]) -> str | None:
    if block["type"] == "resource_link":
        description = f" ({block['description']})" if block.get("description") else ""
        return f"[Resource link: {block['name']}] {block['uri']}{description}"
    if block["type"] == "resource" and "text" in block["resource"]:
        return f"[Resource from {server} at {block['resource']['uri']}] {block['resource']['text']}"
    return str(block["text"]) if block["type"] == "text" else None


def _only_in_the_cli(what: str) -> InvalidInput:
    advice = "use run_agent, or give the event a tool_response"
    return InvalidInput(f"fake_mcp: only Claude Code itself can make the response to a result with {what}; {advice}")
