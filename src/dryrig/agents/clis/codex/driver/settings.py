"""Translating the `settings` and `mcp_servers` of `run_agent` to Codex's configuration."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tomli_w

from dryrig.agents.driver import RunContext
from dryrig.agents.profile import Feature
from dryrig.core.errors import InvalidInput
from dryrig.files.validation import convert, inside
from dryrig.sandbox.process import validate_environment

_PORTABLE_KEYS = "hooks, env, model, disableAllHooks, permissions.allow and the keys of its config.toml"
_IGNORED_HOOK_KEYS = ("if", "args", "once")
_FEATURE_OF_HOOK_TYPE: dict[str, Feature] = {"prompt": "prompt-hooks", "agent": "prompt-hooks", "http": "http-hooks"}


class CodexSettings:
    """A run's inline settings in Codex's terms. A key in snake_case is Codex's own, and is passed on as it is."""

    def __init__(self, run: RunContext) -> None:
        # The contents of config.toml and hooks.json.
        self.config: dict[str, Any] = {}
        self.hooks: dict[str, list[dict[str, Any]]] = {}
        self.env: dict[str, str] = {}
        self.allowed_tools: list[str] = []
        self.hooks_disabled = False
        self.native_keys: list[str] = []
        # Hooks of a type that Codex cannot run, for unknown events, and for events that only other CLIs have.
        self.unplayed: list[str] = []
        self.not_loaded: list[str] = []
        self.never_fired: list[str] = []
        self._run, self._profile = run, run.profile
        for key, value in run.workspace.fill(run.spec.settings).items():
            with inside("settings", key):
                self._add_setting(key, value)
        for name, server in run.workspace.fill(run.spec.mcp_servers).items():
            with inside("mcp_servers", name):
                self.config = merge_tables(self.config, {"mcp_servers": {name: _translate_server(name, server)}})

    def _add_setting(self, key: str, value: Any) -> None:
        if key == "hooks":
            self._add_hooks(value)
        elif key == "env":
            self.env = validate_environment(value)
        elif key == "disableAllHooks":
            self.hooks_disabled = convert(value, bool, key)
        elif key == "permissions":
            rules = convert(value, dict[str, Any], key)
            if others := sorted(rules.keys() - {"allow"}):
                raise InvalidInput(f"settings: Codex has no equivalent of permissions.{others[0]}; only allow is used")
            self.allowed_tools = convert(rules.get("allow", []), list[str], "permissions.allow")
        elif key != key.lower():
            raise InvalidInput(f"settings: Codex has no equivalent of {key}; it takes {_PORTABLE_KEYS}")
        elif key != "$schema":
            to_toml({key: value})
            self.config[key] = value
            self.native_keys.append(key)

    def _add_hooks(self, table: object) -> None:
        for event, groups in convert(table, dict[str, list[dict[str, Any]]], "hooks").items():
            if reason := self._profile.limits.events.get(event):
                self.never_fired.append(f"an inline hook never runs: {reason}")
            elif event not in self._profile.load_hooks().events:
                self.not_loaded.append(f"the inline settings have hooks for the unknown event {event}")
            else:
                with inside(event):
                    self.hooks[event] = [{**group, "hooks": self._runnable_hooks(event, group)} for group in groups]

    def _runnable_hooks(self, event: str, group: dict[str, Any]) -> list[dict[str, Any]]:
        runnable = []
        for entry in convert(group.get("hooks"), list[dict[str, Any]], f"`hooks` in each group of {event}"):
            feature = _FEATURE_OF_HOOK_TYPE.get(str(entry.get("type")))
            if feature and feature in self._profile.limits.features:
                self.unplayed.append(self._profile.limits.features[feature])
                continue
            self._run.notes += [f"Codex ignores the `{key}` of a hook" for key in _IGNORED_HOOK_KEYS if key in entry]
            runnable.append(entry)
        return runnable


def merge_tables(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    """Return `upper` laid over `lower`, with nested tables merged."""
    nested = [key for key in upper if isinstance(lower.get(key), Mapping) and isinstance(upper[key], Mapping)]
    return {**lower, **upper, **{key: merge_tables(lower[key], upper[key]) for key in nested}}


def to_toml(table: Mapping[str, Any]) -> str:
    """Return JSON data as a TOML document. Raises InvalidInput if it holds a null."""
    try:
        return tomli_w.dumps(table)
    except TypeError:
        raise InvalidInput("Codex's configuration is TOML, which has no null; leave the key out") from None


def _translate_server(name: str, server: Mapping[str, Any]) -> dict[str, Any]:
    if (kind := server.get("type", "stdio")) not in ("stdio", "http"):
        raise InvalidInput(f"mcp_servers: Codex cannot reach {name} over {kind}; it supports only stdio and http")
    translated = {"http_headers" if key == "headers" else key: value for key, value in server.items() if key != "type"}
    to_toml(translated)
    return translated
