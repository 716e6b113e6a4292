"""The `home` argument: the files that a run finds in its home folder."""

from __future__ import annotations

import json
import posixpath
import tomllib
from collections.abc import Collection, Iterator
from typing import Any

from dryrig.agents.arguments import checked_files
from dryrig.core.errors import InvalidInput
from dryrig.core.home_record import home_path
from dryrig.sandbox.workspace import Workspace


def parse_home(value: object) -> dict[str, Any] | None:
    """Validate `home`, and return it with each path as `~/path`. `Workspace.write_home` builds it."""
    return None if value is None else checked_files(value, "home", normalize=_checked_path)


def _checked_path(path: Any) -> str:
    normal = home_path(path)
    if normal.startswith(("~/~", "~/$", "~/{cwd}")):
        raise InvalidInput(f"home: {path!r} is not expanded; give a path relative to the home, as in .claude/flag")
    return normal


def unused_settings(workspace: Workspace, events: Collection[str]) -> Iterator[str]:
    """Yield each user-level setting in `home` that would change which hooks run on `events`, or how.

    Only the CLI itself reads those.
    """
    home = workspace.home
    for path, content in home.given.items():
        if home.config and posixpath.dirname(path) == f"~/{home.config.name}":
            settings = _parsed(path, content)
            hooks = settings.get("hooks")
            keys = [key for key in ("env", "disableAllHooks") if settings.get(key)]
            keys += [f"hooks.{event}" for event in events if isinstance(hooks, dict) and hooks.get(event)]
            yield from (f"run_hook does not apply {key} in {path}; use run_agent" for key in keys)


def take_settings(workspace: Workspace, name: str) -> dict[str, Any]:
    """Return what `home` has in a JSON or TOML file of the CLI's folder, for a driver that writes that file itself.

    Raises InvalidInput if the file cannot be parsed.
    """
    content = workspace.take_state(name)
    return {} if content is None else parse_settings(name, content)


def parse_settings(name: str, content: bytes) -> dict[str, Any]:
    """Return the mapping in a JSON or TOML file of `home`. Raises InvalidInput if it holds none."""
    try:
        # A mapping in `home` is written as JSON, whatever the file's name. No TOML starts with a brace.
        is_toml = name.endswith(".toml") and not content.lstrip().startswith(b"{")
        settings = tomllib.loads(content.decode()) if is_toml else json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"home: {name} cannot be parsed: {error}", path=("home",)) from None
    if not isinstance(settings, dict):
        raise InvalidInput(f"home: {name} must hold a mapping", path=("home",))
    return settings


def _parsed(path: str, content: bytes) -> dict[str, Any]:
    try:
        return parse_settings(path, content)
    except InvalidInput:
        return {}
