"""The placeholder `{session_id}`, with which a test writes a state file that belongs to the session."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from dryrig.agents.world.world import World
from dryrig.core.errors import InvalidInput
from dryrig.core.placeholders import escape_placeholder, fill_placeholder

PLACEHOLDER = "{session_id}"

_CODE_ENDINGS = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".rb", ".rs")


def world_with_session_id(world: World, session_id: str) -> World:
    """Return a world with the placeholder filled in in its `files` and its `home`."""
    home = world.home and with_session_id(world.home, session_id)
    return replace(world, files=with_session_id(world.files, session_id), home=home)


def with_session_id(files: Mapping[str, Any], session_id: str) -> dict[str, Any]:
    """Return files, or variables, with the placeholder filled in in each name, and in any content that is not code."""
    filled = {}
    for name, content in files.items():
        if PLACEHOLDER in name and not re.fullmatch(r"[\w-][\w.-]*", session_id):
            raise InvalidInput(f"the session id {session_id!r} cannot be a part of the path {name}")
        filled[_fill(name, session_id)] = content if _is_code(name, content) else _fill(content, session_id)
    return filled


def escaped_files(files: Mapping[str, str]) -> dict[str, str]:
    """Return the files that `with_session_id` turns into these, whose names must lack the placeholder."""
    return {
        name: text if _is_code(name, text) else escape_placeholder(text, "session_id") for name, text in files.items()
    }


def _is_code(name: str, content: Any) -> bool:
    """Return whether a file is a script, in which the placeholder is more likely a field of an f-string."""
    return isinstance(content, str) and (content.startswith("#!") or name.endswith(_CODE_ENDINGS))


def _fill(value: Any, session_id: str) -> Any:
    if isinstance(value, Mapping):
        return {_fill(key, session_id): _fill(item, session_id) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_fill(item, session_id) for item in value]
    return fill_placeholder(value, "session_id", session_id) if isinstance(value, str) else value
