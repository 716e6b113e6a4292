"""The files in Codex's folder that dryrig must write and a test's `home` may give too."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dryrig.agents.world.home import take_settings
from dryrig.core.errors import InvalidInput
from dryrig.files.validation import convert, inside
from dryrig.sandbox.workspace import Workspace


def user_config(workspace: Workspace) -> dict[str, Any]:
    """Return the `config.toml` that `home` has, or an empty table."""
    if workspace.take_state(".env") is not None:
        # It overrides the environment, so a proxy in it would receive the model's requests.
        raise InvalidInput("home: ~/.codex/.env could redirect the model; set variables with `env`", path=("home",))
    return take_settings(workspace, "config.toml")


def hooks_file(workspace: Workspace, inline: Mapping[str, list[Any]]) -> dict[str, Any]:
    """Return the content of `hooks.json`: the hooks that `home` has, and then the inline ones."""
    file = take_settings(workspace, "hooks.json")
    with inside("home"):
        own = convert(file.get("hooks", {}), dict[str, list[Any]], "home: `hooks` in hooks.json")
    return file | {"hooks": {event: [*own.get(event, ()), *inline.get(event, ())] for event in {**own, **inline}}}
