"""What Codex reads from the folder that it starts in."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dryrig.agents.clis.codex.loader import mcp
from dryrig.agents.clis.codex.loader.files import read_object, walk
from dryrig.agents.clis.codex.loader.hook_tables import HookReader, read_hooks_file
from dryrig.agents.clis.codex.loader.skills import read_skills
from dryrig.agents.loader.folder import Folder, check_fields, place_of
from dryrig.agents.plugin import Component, Hook, Instructions, McpServer
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten

CONFIG = ".codex/config.toml"
SKILL_FOLDERS = (".agents/skills", ".codex/skills")
_MAX_INSTRUCTIONS = 32_768
_CONFIG_KINDS = {
    **dict.fromkeys(("hooks", "mcp_servers", "features", "agents"), dict),
    "project_doc_max_bytes": int,
    "project_doc_fallback_filenames": list[str],
}
_AGENT_KEYS = ("name", "description", "developer_instructions")
# An agent's file may hold any setting of Codex, which these keys of Claude Code's agents are not.
_FOREIGN_AGENT_KEYS = ("color", "prompt", "system_prompt", "disallowedTools", "permissionMode", "maxTurns")


@dataclass
class Contents:
    hooks: list[Hook] = field(default_factory=list)
    skills: list[Component] = field(default_factory=list)
    commands: list[Component] = field(default_factory=list)
    agents: list[Component] = field(default_factory=list)
    servers: list[McpServer] = field(default_factory=list)
    instructions: list[Instructions] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)


def read_project(folder: Folder) -> Contents:
    root, found = folder.root, Contents()
    if folder.has(root / ".codex/hooks.json"):
        found.hooks = read_hooks_file(folder, root / ".codex/hooks.json", None)
    if folder.has(root / CONFIG):
        try:
            _read_config(folder, found)
        except InvalidInput as error:
            message = f"Codex does not start in this project: {error.cause}"
            folder.warn("settings-void", "error", message, error.place or root / CONFIG)
    if found.hooks and found.settings.get("features", {}).get("hooks") is False:
        message = "features.hooks is false, so no hook runs in this project; remove it"
        folder.warn("hooks-disabled", "warning", message, root / CONFIG)
        found.hooks = []
    found.skills = read_skills(folder, [root / name for name in SKILL_FOLDERS], None)
    found.agents += [one for path, _ in walk(folder, root / ".codex/agents") if (one := _agent(folder, path))]
    found.instructions = _instructions(folder, found.settings)
    return found


def _read_config(folder: Folder, found: Contents) -> None:
    document = read_object(folder, folder.root / CONFIG)
    data = document.data
    with document.blame():
        check_fields(data, _CONFIG_KINDS)
    for name, config in data.get("mcp_servers", {}).items():
        with document.blame(("mcp_servers", name)):
            mcp.check_server(config)
    found.hooks += HookReader(folder, document).table(data.get("hooks", {}), ("hooks",))
    found.servers = mcp.read_servers(folder, document, ("mcp_servers",), data.get("mcp_servers", {}), "project")
    found.settings = data
    for name, role in data.get("agents", {}).items():
        if isinstance(role, dict) and isinstance(description := role.get("description"), str):
            path = folder.root / CONFIG
            found.agents.append(Component(name=name, description=description, body="", path=path, scope="project"))
            folder.seen.add(Path(os.path.normpath(path.parent / str(role.get("config_file")))))


def _agent(folder: Folder, path: Path) -> Component | None:
    if path in folder.seen or path.suffix not in (".toml", ".md") or path.stem == "README":
        return None
    try:
        if path.suffix == ".md":
            raise InvalidInput(f"Codex reads only TOML here; write {path.stem}.toml with {', '.join(_AGENT_KEYS)}")
        document = read_object(folder, path)
        data = document.data
        with document.blame():
            check_fields(data, {**dict.fromkeys(_AGENT_KEYS, str), "tools": dict}, _AGENT_KEYS)
            for key in data:
                if key in _FOREIGN_AGENT_KEYS or (key in _AGENT_KEYS and not data[key].strip()):
                    raise InvalidInput(
                        f"`{key}` is {'empty' if key in _AGENT_KEYS else 'no setting of Codex'}", path=(key,)
                    )
    except InvalidInput as error:
        folder.warn("agent-dropped", "error", f"this agent does not load: {error.cause}", error.place or path)
        return None
    name, description, body = (data[key].strip() for key in _AGENT_KEYS)
    return Component(name=name, description=description, body=body, path=path, front_matter=data, scope="project")


def _instructions(folder: Folder, settings: dict[str, Any]) -> list[Instructions]:
    names = ("AGENTS.override.md", "AGENTS.md", *settings.get("project_doc_fallback_filenames", []))
    candidates = (folder.root / name for name in names if "/" not in name)
    path = next((path for path in candidates if folder.has(path) and os.path.isfile(path)), None)
    if path is None:
        return []
    try:
        raw = folder.read(path)
    except InvalidInput as error:
        folder.warn("unreadable-file", "error", f"does not load: {error.cause}", path)
        return []
    if path.name == names[0] and os.path.isfile(folder.root / "AGENTS.md"):
        folder.warn("shadowed", "note", f"is not read, since there is an {names[0]}", folder.root / "AGENTS.md")
    limit = max(settings.get("project_doc_max_bytes", _MAX_INSTRUCTIONS), 0)
    text = raw[:limit].decode(errors="replace")
    if len(raw) > limit:
        message = f"Codex reads only the first {limit:,} bytes of it; move the rest into skills, or shorten it"
        folder.warn("instructions-cut", "warning", message, place_of(path, text.count("\n") + 1))
    for found in list(re.finditer(r"^@([\w.][\w./-]*)\s*$", text, re.MULTILINE))[:20]:
        if os.path.isfile(folder.root / found[1]):
            message = (
                f"Codex does not expand @{shorten(found[1], 80)}; copy its text here, or tell the model to read it"
            )
            folder.warn("unsupported", "warning", message, place_of(path, text.count("\n", 0, found.start()) + 1))
    return [Instructions(path=path, text=text)] if text.strip() else []
