"""How Codex reads a project's settings, agents and instructions."""

import os
import re
from pathlib import Path
from typing import Any

from dryrig.agents.clis.codex.layout.components import SKILL_FOLDERS, read_skills
from dryrig.agents.clis.codex.layout.hook_tables import CodexHookReader
from dryrig.agents.clis.codex.layout.mcp import CodexServerReader, check_server
from dryrig.agents.loader.fields import LoadError, check_fields, located_in
from dryrig.agents.loader.folder import place_in
from dryrig.agents.loader.layout import Loader
from dryrig.agents.plugin import Component, Hook, Instructions
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.rules import components, layout, plugins, portability, startup

CONFIG = ".codex/config.toml"
_MAX_INSTRUCTIONS = 32_768
_OVERRIDE = "AGENTS.override.md"
_AGENT_KEYS = ("name", "description", "developer_instructions")
# An agent's file may have any setting of Codex. These keys of other CLIs' agents are not settings.
_FOREIGN_AGENT_KEYS = ("color", "prompt", "system_prompt", "disallowedTools", "permissionMode", "maxTurns")
SETTING_TYPES: dict[str, Any] = {
    **dict.fromkeys(("hooks", "mcp_servers", "features", "agents"), dict),
    "project_doc_max_bytes": int,
    "project_doc_fallback_filenames": list[str],
}


def read_project(loader: Loader) -> None:
    """Add the project's hooks, settings, servers, skills, agents and instructions."""
    plugin, root = loader.plugin, loader.root
    hooks = []
    for path in loader.existing(".codex/hooks.json"):
        hooks += CodexHookReader.read_path(loader, path, None)
    for path in loader.existing(*loader.layout.settings_files):
        try:
            hooks += _read_config(loader, path)
        except InvalidInput as error:
            loader.report_error(plugins.SETTINGS_VOID, "Codex does not start in this project", error, path)
    if hooks and plugin.settings.get("features", {}).get("hooks") is False:
        message = "features.hooks is false, so no hook runs in this project"
        loader.report(startup.HOOKS_DISABLED, message, root / CONFIG, fix="remove it")
    else:
        plugin.hooks.extend(hooks)
    read_skills(loader, [root / name for name in SKILL_FOLDERS], "project")
    for path in loader.walk(root / ".codex/agents"):
        try:
            if path not in loader.seen and path.suffix in (".toml", ".md") and path.stem != "README":
                plugin.agents.append(_read_agent(loader, path))
        except InvalidInput as error:
            loader.report_error(components.AGENT_DROPPED, "this agent does not load", error, path)
    plugin.instructions.extend(_read_instructions(loader, plugin.settings))


def _read_config(loader: Loader, path: Path) -> list[Hook]:
    """Add the settings with their servers and agents, and return their hooks."""
    document = loader.read_object(path, loader.layout.settings_decoding)
    data = document.data
    with located_in(document):
        check_fields(data, loader.layout.setting_types)
    for name, config in data.get("mcp_servers", {}).items():
        with located_in(document, ("mcp_servers", name)):
            check_server(loader.layout, config)
    hooks = CodexHookReader(loader, document, None).read_table(data.get("hooks", {}))
    CodexServerReader(loader, "project").read_table(document, ("mcp_servers",), data.get("mcp_servers", {}))
    loader.plugin.settings.update(data)
    for name, role in data.get("agents", {}).items():
        if isinstance(role, dict) and isinstance(role.get("description"), str):
            loader.seen.add(Path(os.path.normpath(path.parent / str(role.get("config_file")))))
            agent = Component(name=name, description=role["description"], body="", path=path, scope="project")
            loader.plugin.agents.append(agent)
    return hooks


def _read_agent(loader: Loader, path: Path) -> Component:
    if path.suffix == ".md":
        raise LoadError("Codex reads only TOML here", fix=f"write {path.stem}.toml with {', '.join(_AGENT_KEYS)}")
    document = loader.read_object(path, loader.layout.settings_decoding)
    data = document.data
    with located_in(document):
        check_fields(data, {**dict.fromkeys(_AGENT_KEYS, str), "tools": dict}, required=_AGENT_KEYS)
        for key, value in data.items():
            if key in _FOREIGN_AGENT_KEYS:
                raise InvalidInput(f"`{key}` is not a setting of Codex", path=(key,))
            if key in _AGENT_KEYS and not value.strip():
                raise InvalidInput(f"`{key}` is empty", path=(key,))
    name, description, body = (data[key].strip() for key in _AGENT_KEYS)
    return Component(name=name, description=description, body=body, path=path, front_matter=data, scope="project")


def _read_instructions(loader: Loader, settings: dict[str, Any]) -> list[Instructions]:
    """Return the start of the first instruction file that exists. Codex expands no imports."""
    names = (_OVERRIDE, "AGENTS.md", *settings.get("project_doc_fallback_filenames", []))
    candidates = (loader.root / name for name in names if "/" not in name)
    path = next((path for path in candidates if loader.has(path) and os.path.isfile(path)), None)
    if path is None:
        return []
    try:
        raw = loader.read_bytes(path)
    except InvalidInput as error:
        loader.report_error(layout.UNREADABLE_FILE, "this file does not load", error, path)
        return []
    if path.name == _OVERRIDE and os.path.isfile(loader.root / "AGENTS.md"):
        message = f"this file is not read, since there is an {_OVERRIDE}"
        loader.report(layout.SHADOWED, message, loader.root / "AGENTS.md", severity="note")
    limit = max(settings.get("project_doc_max_bytes", _MAX_INSTRUCTIONS), 0)
    text = raw[:limit].decode(errors="replace")
    if len(raw) > limit:
        message = f"Codex reads only the first {limit:,} bytes of this file"
        fix = "move the rest into skills, or shorten it"
        loader.report(portability.INSTRUCTIONS_CUT, message, place_in(path, text, len(text)), fix=fix)
    for found in list(re.finditer(r"^@([\w.][\w./-]*)\s*$", text, re.MULTILINE))[:20]:
        if os.path.isfile(loader.root / found[1]):
            message = f"Codex does not expand @{shorten(found[1], 80)}"
            fix = "copy its text here, or tell the model to read it"
            loader.report(portability.UNSUPPORTED, message, place_in(path, text, found.start()), fix=fix)
    return [Instructions(path=path, text=text)] if text.strip() else []
