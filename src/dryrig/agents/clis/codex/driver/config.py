"""From run_agent's `settings` and `mcp_servers` to Codex's configuration."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dryrig.agents.clis.codex.hooks.events import EVENTS
from dryrig.agents.clis.codex.limits import STORED_LIMITS as LIMITS
from dryrig.core.errors import InvalidInput
from dryrig.files.validation import convert, inside
from dryrig.sandbox.process import checked_environment

_KINDS_LACKING = {"prompt": "feature:prompt-hooks", "agent": "feature:prompt-hooks", "http": "feature:http-hooks"}


@dataclass
class Translated:
    """`config` is for config.toml, and `hooks` for hooks.json."""

    config: dict[str, Any] = field(default_factory=dict)
    hooks: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    allowed_tools: list[str] = field(default_factory=list)
    # The names of the settings that went to Codex as they are.
    own_keys: list[str] = field(default_factory=list)
    hooks_off: bool = False
    unplayed: list[str] = field(default_factory=list)
    not_loaded: list[str] = field(default_factory=list)
    # The hooks for events that Codex lacks.
    never_fired: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def translate(settings: Mapping[str, Any], mcp_servers: Mapping[str, Mapping[str, Any]]) -> Translated:
    """A key in snake_case is Codex's own, and Codex says whether it knows it."""
    result = Translated()
    for key, value in settings.items():
        with inside("settings", key):
            if key == "hooks":
                _hooks(value, result)
            elif key == "env":
                result.env = checked_environment(value)
            elif key == "disableAllHooks":
                result.hooks_off = convert(value, bool, key)
            elif key == "permissions":
                rules = convert(value, dict[str, Any], key)
                if others := sorted(rules.keys() - {"allow"}):
                    raise InvalidInput(f"settings: Codex has nothing like permissions.{others[0]}; only allow is used")
                result.allowed_tools = convert(rules.get("allow", []), list[str], "permissions.allow")
            elif key != key.lower():
                portable = "hooks, env, model, disableAllHooks, permissions.allow and the keys of its config.toml"
                raise InvalidInput(f"settings: Codex has nothing like {key}; it takes {portable}")
            elif key != "$schema":
                toml(value)
                result.config[key] = value
                result.own_keys.append(key)
    for name, server in mcp_servers.items():
        with inside("mcp_servers", name):
            result.config = merged(result.config, {"mcp_servers": {name: _server(name, server)}})
    return result


def merged(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in upper if isinstance(lower.get(key), Mapping) and isinstance(upper[key], Mapping)}
    return {**lower, **upper, **{key: merged(lower[key], upper[key]) for key in both}}


def toml_document(table: Mapping[str, Any]) -> str:
    return "".join(f"{toml(key)} = {toml(value)}\n" for key, value in table.items())


def toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{toml(str(key))} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml, value))}]"
    if value is None:
        raise InvalidInput("Codex's configuration is TOML, which has no null; leave the key out")
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _hooks(table: object, result: Translated) -> None:
    for event, groups in convert(table, dict[str, list[dict[str, Any]]], "hooks").items():
        if f"event:{event}" in LIMITS:
            result.never_fired.append(f"an inline hook never runs: {LIMITS[f'event:{event}']}")
        elif event not in EVENTS:
            result.not_loaded.append(f"the inline settings have hooks for {event}, which is no event")
        else:
            with inside(event):
                result.hooks[event] = [_group(event, group, result) for group in groups]


def _group(event: str, group: dict[str, Any], result: Translated) -> dict[str, Any]:
    kept = []
    for entry in convert(group.get("hooks"), list[dict[str, Any]], f"`hooks` in each group of {event}"):
        if lacking := _KINDS_LACKING.get(str(entry.get("type"))):
            result.unplayed.append(LIMITS[lacking])
            continue
        result.notes += [f"Codex ignores the `{key}` of a hook" for key in ("if", "args", "once") if key in entry]
        kept.append(entry)
    return {**group, "hooks": kept}


def _server(name: str, server: Mapping[str, Any]) -> dict[str, Any]:
    if server.get("type", "stdio") not in ("stdio", "http"):
        raise InvalidInput(f"mcp_servers: Codex cannot reach {name} over {server['type']}; it speaks stdio and http")
    translated = {"http_headers" if key == "headers" else key: value for key, value in server.items() if key != "type"}
    toml(translated)
    return translated
