"""How Codex reads a project's settings, agents and instructions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dryrig.agents.clis.codex.loader.mcp import check_server
from dryrig.agents.loader.components import ComponentFile, ComponentSource, LoadedComponent, Namespace, Search
from dryrig.agents.loader.fields import LoadError, check_fields, located_in
from dryrig.agents.loader.folder import Decoding, Folder, place_in
from dryrig.agents.loader.manifest import Location
from dryrig.agents.loader.settings import SettingsFormat
from dryrig.agents.plugin import Component, Instructions, Plugin
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.validation import inside
from dryrig.rules import components, layout, portability, startup

CONFIG = ".codex/config.toml"
_TOML = Decoding(bom=True)
_MAX_INSTRUCTIONS = 32_768
_OVERRIDE = "AGENTS.override.md"
_AGENT_KEYS = ("name", "description", "developer_instructions")
# An agent's file may have any setting of Codex. These keys of other CLIs' agents are not settings.
_FOREIGN_AGENT_KEYS = ("color", "prompt", "system_prompt", "disallowedTools", "permissionMode", "maxTurns")


def _check_servers(data: dict[str, Any]) -> None:
    for name, config in data.get("mcp_servers", {}).items():
        with inside("mcp_servers", name):
            check_server(config)


SETTINGS_FORMAT = SettingsFormat(
    files=(CONFIG,),
    decoding=_TOML,
    types={
        **dict.fromkeys(("hooks", "mcp_servers", "features", "agents"), dict),
        "project_doc_max_bytes": int,
        "project_doc_fallback_filenames": list[str],
    },
    servers_key="mcp_servers",
    void_effect="Codex does not start in this project",
    check=_check_servers,
)


def apply_settings(folder: Folder, plugin: Plugin) -> Plugin:
    """Return the plugin without the project's hooks if its settings disable them."""
    plugin_hooks = [hook for hook in plugin.hooks if hook.plugin_root]
    if plugin.settings.get("features", {}).get("hooks") is not False or plugin_hooks == plugin.hooks:
        return plugin
    message = "features.hooks is false, so no hook runs in this project"
    folder.report(startup.HOOKS_DISABLED, message, folder.root / CONFIG, fix="remove it")
    return replace(plugin, hooks=plugin_hooks)


def _find_configured_agents(search: Search, config: Path) -> Iterator[ComponentFile]:
    for name, role in search.settings.get("agents", {}).items():
        if isinstance(role, dict) and isinstance(role.get("description"), str):
            search.folder.seen.add(Path(os.path.normpath(config.parent / str(role.get("config_file")))))
            yield ComponentFile("agent", name, config)


def _read_configured_agent(search: Search, file: ComponentFile) -> LoadedComponent:
    description = search.settings["agents"][file.name]["description"]
    agent = Component(name=file.name, description=description, body="", path=file.path, scope="project")
    return LoadedComponent("agent", agent)


def _find_agent_files(search: Search, top: Path) -> Iterator[ComponentFile]:
    for path in search.folder.walk(top):
        if path not in search.folder.seen and path.suffix in (".toml", ".md") and path.stem != "README":
            yield ComponentFile("agent", path.stem, path)


def _read_agent_file(search: Search, file: ComponentFile) -> LoadedComponent | None:
    try:
        if file.path.suffix == ".md":
            raise LoadError("Codex reads only TOML here", fix=f"write {file.name}.toml with {', '.join(_AGENT_KEYS)}")
        document = search.folder.read_object(file.path, _TOML)
        with located_in(document):
            _check_agent(document.data)
    except InvalidInput as error:
        search.folder.report_error(components.AGENT_DROPPED, "this agent does not load", error, file.path)
        return None
    name, description, body = (document.data[key].strip() for key in _AGENT_KEYS)
    agent = Component(
        name=name, description=description, body=body, path=file.path, front_matter=document.data, scope="project"
    )
    return LoadedComponent("agent", agent)


def _check_agent(data: dict[str, Any]) -> None:
    check_fields(data, {**dict.fromkeys(_AGENT_KEYS, str), "tools": dict}, required=_AGENT_KEYS)
    for key, value in data.items():
        if key in _FOREIGN_AGENT_KEYS:
            raise InvalidInput(f"`{key}` is not a setting of Codex", path=(key,))
        if key in _AGENT_KEYS and not value.strip():
            raise InvalidInput(f"`{key}` is empty", path=(key,))


_CONFIGURED_AGENTS = ComponentSource(
    location=Location((CONFIG,)), find=_find_configured_agents, read=_read_configured_agent, loads_files_once=False
)
_AGENT_FILES = ComponentSource(
    location=Location((".codex/agents",)), find=_find_agent_files, read=_read_agent_file, loads_files_once=False
)
AGENTS = Namespace("project", (_CONFIGURED_AGENTS, _AGENT_FILES))


def read_instructions(folder: Folder, settings: dict[str, Any]) -> list[Instructions]:
    """Return the start of the first instruction file that exists. Codex expands no imports."""
    names = (_OVERRIDE, "AGENTS.md", *settings.get("project_doc_fallback_filenames", []))
    candidates = (folder.root / name for name in names if "/" not in name)
    path = next((path for path in candidates if folder.has(path) and os.path.isfile(path)), None)
    if path is None:
        return []
    try:
        raw = folder.read_bytes(path)
    except InvalidInput as error:
        folder.report_error(layout.UNREADABLE_FILE, "this file does not load", error, path)
        return []
    if path.name == _OVERRIDE and os.path.isfile(folder.root / "AGENTS.md"):
        message = f"this file is not read, since there is an {_OVERRIDE}"
        folder.report(layout.SHADOWED, message, folder.root / "AGENTS.md", severity="note")
    limit = max(settings.get("project_doc_max_bytes", _MAX_INSTRUCTIONS), 0)
    text = raw[:limit].decode(errors="replace")
    if len(raw) > limit:
        message, fix = (
            f"Codex reads only the first {limit:,} bytes of this file",
            "move the rest into skills, or shorten it",
        )
        folder.report(portability.INSTRUCTIONS_CUT, message, place_in(path, text, len(text)), fix=fix)
    for found in list(re.finditer(r"^@([\w.][\w./-]*)\s*$", text, re.MULTILINE))[:20]:
        if os.path.isfile(folder.root / found[1]):
            message = f"Codex does not expand @{shorten(found[1], 80)}"
            fix = "copy its text here, or tell the model to read it"
            folder.report(portability.UNSUPPORTED, message, place_in(path, text, found.start()), fix=fix)
    return [Instructions(path=path, text=text)] if text.strip() else []
