"""Where Claude Code finds skills, commands and agents, and how it reads their front matter."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dryrig.agents.loader.common_format import SKILL_FILE
from dryrig.agents.loader.components import (
    ComponentFile,
    ComponentSource,
    LoadedComponent,
    Namespace,
    Search,
    find_agents,
    find_commands,
    find_skills,
    first_wins,
    last_wins,
)
from dryrig.agents.loader.fields import as_list, likely_typo_of
from dryrig.agents.loader.folder import Folder
from dryrig.agents.loader.front_matter import Markdown, as_text, is_true, parse_markdown
from dryrig.agents.loader.hook_tables import HookReader, MalformedGuard
from dryrig.agents.loader.manifest import InlineTable, Location
from dryrig.agents.plugin import Component, Hook, Kind
from dryrig.core.diagnostics import Severity
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.documents import Document, display_path
from dryrig.rules import components, layout, notes, startup

# Claude Code skips a larger file.
_MAX_BYTES = 2**20

_SHARED_KEYS = ("name", "description", "when_to_use", "model", "effort", "hooks", "background", "disallowedTools")
_SKILL_KEYS = (
    *_SHARED_KEYS,
    *("allowed-tools", "disallowed-tools", "argument-hint", "arguments", "disable-model-invocation"),
    *("user-invocable", "context", "agent", "paths", "shell", "version", "license", "compatibility", "metadata"),
)
_AGENT_KEYS = (
    *_SHARED_KEYS,
    *("tools", "skills", "color", "memory", "isolation", "maxTurns", "permissionMode"),
    *("mcpServers", "initialPrompt", "omitClaudeMd", "when-to-use"),
)
# Skills and agents have different keys for their tools.
_OTHER_KIND_KEYS = {
    "allowed-tools": "tools",
    "allowedTools": "tools",
    "allowed_tools": "tools",
    "tools": "allowed-tools",
}
_IGNORED_IN_PLUGIN_AGENTS = {
    "hooks": "move them to hooks/hooks.json",
    "mcpServers": "move them to .mcp.json",
    "permissionMode": "remove it, since the agent runs in the session's mode",
}
# A description that says when to use a skill is written for the model.
_FOR_THE_MODEL = re.compile(
    r"(?i)\b(when(ever)?\b(?! you (choose|want|like))"
    r"|triggers?\b|automatic|proactive|use (this|it|for|if|before|after)\b)"
)
_FOR_A_PERSON = re.compile(r"(?i)\b(explicit\w*|manual\w*|slash command|user-invo\w+)\b|(?<!\S)/[a-z]")


def _read_markdown(folder: Folder, path: Path) -> Markdown | None:
    text = folder.read_any_text(path, _MAX_BYTES)
    if text is None:
        return None
    markdown = parse_markdown(text, display_path(path))
    if markdown.error:
        effect = "part of the front matter is lost" if markdown.front_matter.data else "the front matter is ignored"
        folder.report_error(layout.BAD_FRONT_MATTER, effect, markdown.error, path)
    return markdown


def _report_typos(folder: Folder, header: Document, valid: tuple[str, ...]) -> None:
    """Report only likely typos, since front matter often has keys for other tools."""
    for key in header.data:
        if key in valid:
            continue
        guess = _OTHER_KIND_KEYS[key] if _OTHER_KIND_KEYS.get(key) in valid else likely_typo_of(key, valid)
        if guess:
            message = f"Claude Code ignores the key {shorten(key, 80)!r} here; did you mean {guess!r}?"
            folder.report(layout.IGNORED_KEY, message, header.place((key,)))


def _written_name(header: Document) -> str:
    return ",".join(map(as_text, as_list(header.data.get("name"))))


def _read_callable(search: Search, file: ComponentFile) -> LoadedComponent | None:
    markdown = _read_markdown(search.folder, file.path)
    return _make_callable(search, file, markdown) if markdown else None


def _read_plugin_skill(search: Search, file: ComponentFile) -> LoadedComponent | None:
    """Read a skill. The name in its front matter counts only if it was not found in a folder of skills."""
    markdown = _read_markdown(search.folder, file.path)
    if markdown is None:
        return None
    written = _written_name(markdown.front_matter).removeprefix(f"{search.manifest.name}:") if file.standalone else ""
    return _make_callable(search, replace(file, name=re.sub(r"[^A-Za-z0-9_-]", "-", written or file.name)), markdown)


def _make_callable(search: Search, file: ComponentFile, markdown: Markdown) -> LoadedComponent:
    """Make a skill or a command, which Claude Code treats almost alike."""
    folder, scope, kind, header = search.folder, search.scope, file.kind, markdown.front_matter
    name, fields = f"{search.manifest.name}:{file.name}" if scope == "plugin" else file.name, header.data
    _report_typos(folder, header, _SKILL_KEYS)
    description = as_text(fields.get("description"))
    is_described = bool(description or as_text(fields.get("when_to_use")))
    is_hidden = is_true(fields.get("disable-model-invocation"))
    waits_for_paths = scope == "project" and kind == "skill" and bool(fields.get("paths"))
    if is_hidden:
        _report_hidden(folder, kind, name, header)
    elif not is_described and (kind == "skill" or "description" in fields):
        effect = "is not offered to the model" if scope == "plugin" else "is offered with only its first line"
        message = f"the {kind} {name} {effect}, since Claude Code finds no `description` text in its front matter"
        severity: Severity = "error" if kind == "skill" else "warning"
        folder.report(components.NO_DESCRIPTION, message, header.place(("description",)), severity=severity)
    if any(character.isspace() for character in name):
        message = f"the {kind} {name!r} has a space in its name, so /name cannot call it"
        folder.report(components.BAD_NAME, message, file.path)
    component = Component(
        name=name,
        description=description or markdown.body.lstrip().partition("\n")[0].lstrip("# ")[:100],
        body=markdown.body,
        path=file.path,
        front_matter=fields,
        offered=not is_hidden and not waits_for_paths and (is_described or scope == "project"),
        user_invocable=is_true(fields.get("user-invocable", True)),
        scope=scope,
    )
    return LoadedComponent(kind, component, _callable_hooks(search, file, name, header))


def _report_hidden(folder: Folder, kind: Kind, name: str, header: Document) -> None:
    fields, place = header.data, header.place(("disable-model-invocation",))
    if not is_true(fields.get("user-invocable", True)):
        message = f"neither the model nor a user can call the {kind} {name}"
        folder.report(components.HIDDEN, message, place, severity="error")
    elif kind == "skill":
        description = as_text(fields.get("description"))
        for_a_person = "argument-hint" in fields or _FOR_A_PERSON.search(description)
        for_the_model = "when_to_use" in fields or (_FOR_THE_MODEL.search(description) and not for_a_person)
        message = f"disable-model-invocation hides the skill {name} from the model; only /{name} calls it"
        folder.report(components.HIDDEN, message, place, severity="warning" if for_the_model else "note")


def _callable_hooks(search: Search, file: ComponentFile, name: str, header: Document) -> list[Hook]:
    folder = search.folder
    if header.data.get("hooks") is None:
        return []
    if search.scope == "plugin" and file.kind == "command":
        message, fix = (
            "hooks in a plugin command's front matter never run",
            "move them to a skill or to hooks/hooks.json",
        )
        folder.report(layout.IGNORED_IN_PLUGIN, message, header.place(("hooks",)), fix=fix)
        return []
    root: Path | None = folder.root
    if search.scope == "project":
        # A project's skill gets its own folder as CLAUDE_PLUGIN_ROOT.
        root = file.path.parent if file.kind == "skill" else None
    try:
        return HookReader(folder, search.hooks, header, root, name).read_table(header.data["hooks"], ("hooks",))
    except MalformedGuard as error:
        folder.report_error(startup.HOOK_DROPPED, f"no hook of {name} loads", error, file.path)
        return []


def _read_plugin_agent(search: Search, file: ComponentFile) -> LoadedComponent | None:
    """Read a plugin's agent, which loads whatever its front matter says."""
    folder = search.folder
    markdown = _read_markdown(folder, file.path)
    if markdown is None:
        return None
    header, fields = markdown.front_matter, markdown.front_matter.data
    _report_typos(folder, header, _AGENT_KEYS)
    stem = file.path.name.removesuffix(".md")
    name = f"{search.manifest.name}:{file.name.removesuffix(stem)}{_written_name(header) or stem}"
    for key, fix in _IGNORED_IN_PLUGIN_AGENTS.items():
        if fields.get(key):
            message = f"Claude Code ignores `{key}` in a plugin agent's front matter"
            folder.report(layout.IGNORED_IN_PLUGIN, message, header.place((key,)), fix=fix)
    descriptions = (as_text(fields.get(key)) for key in ("description", "when_to_use", "when-to-use"))
    description = next(filter(None, descriptions), "")
    if not description:
        message = f"the agent {name} has no `description` that Claude Code can read, so the model cannot tell its use"
        folder.report(components.NO_DESCRIPTION, message, header.place(("description",)), severity="warning")
    agent = Component(name=name, description=description, body=markdown.body, path=file.path, front_matter=fields)
    return LoadedComponent("agent", agent)


def _read_project_agent(search: Search, file: ComponentFile) -> LoadedComponent | None:
    folder = search.folder
    markdown = _read_markdown(folder, file.path)
    if markdown is None:
        return None
    header, fields = markdown.front_matter, markdown.front_matter.data
    _report_typos(folder, header, _AGENT_KEYS)
    try:
        for key in ("name", "description"):
            if not isinstance(fields.get(key), str) or not fields[key]:
                raise InvalidInput(f"its front matter needs `{key}`, as text", header.place((key,)))
        name = fields["name"]
        if name.startswith("-") or ":" in name:
            raise InvalidInput("its name may not start with '-' or contain ':'", header.place(("name",)))
        hooks = HookReader(folder, search.hooks, header, None, name).read_table(fields.get("hooks") or {}, ("hooks",))
    except InvalidInput as error:
        message = f"this agent does not load: {error.cause}"
        folder.report(components.AGENT_DROPPED, message, error.place, severity="error" if fields else "warning")
        return None
    if hooks:
        message = f"the hooks of the agent {name} run only in a project that the user has trusted"
        folder.report(notes.NEEDS_TRUST, message, header.place(("hooks",)))
    agent = Component(
        name=name,
        description=fields["description"],
        body=markdown.body,
        path=file.path,
        front_matter=fields,
        scope="project",
    )
    return LoadedComponent("agent", agent, hooks)


def _find_plugin_skills(search: Search, top: Path) -> Iterator[ComponentFile]:
    """Find skills. A plugin with no folder of skills may be one skill itself."""
    root = search.folder.root
    is_one_skill = (
        "skills" not in search.manifest.data and not os.path.exists(top) and os.path.lexists(root / SKILL_FILE)
    )
    return find_skills(search, root if is_one_skill else top)


def _find_plugin_commands(search: Search, top: Path) -> Iterator[ComponentFile]:
    files = []
    if os.path.isdir(top):
        files = list(find_commands(search, top))
    elif top.name.endswith(".md"):
        files = [ComponentFile("command", top.name.removesuffix(".md"), top)]
    elif os.path.exists(top) and "commands" in search.manifest.data:
        search.folder.report(layout.MISPLACED, "this file is listed in `commands`, but only .md files load", top)
    return (file for file in files if file.path not in search.folder.seen)


def _read_inline_commands(search: Search, commands: InlineTable) -> Iterator[LoadedComponent]:
    """Read the commands that the manifest maps by name to a `source` or a `content`."""
    manifest = search.manifest
    for name, entry in commands.table.items():
        if "source" in entry:
            path = manifest.existing_path(entry["source"], (*commands.at, name, "source"))
            if path and os.path.isdir(path):
                yield from filter(None, (_read_callable(search, file) for file in _find_plugin_commands(search, path)))
                continue
            markdown = _read_markdown(search.folder, path) if path else None
        else:
            path, markdown = manifest.path, parse_markdown(entry["content"], manifest.document.file)
        if path and markdown:
            if entry.get("description"):
                markdown.front_matter.data["description"] = entry["description"]
            yield _make_callable(search, ComponentFile("command", name, path), markdown)


def _find_project_callables(search: Search, top: Path) -> Iterator[ComponentFile]:
    yield from find_skills(search, top / "skills")
    yield from find_commands(search, top / "commands")


_PLUGIN_COMMANDS = ComponentSource(
    location=Location(("commands",), "commands", "replaces"),
    find=_find_plugin_commands,
    read=_read_callable,
    read_inline=_read_inline_commands,
    loads_files_once=False,
)
_PLUGIN_SKILLS = ComponentSource(
    location=Location(("skills",), "skills"), find=_find_plugin_skills, read=_read_plugin_skill
)
_PLUGIN_AGENTS = ComponentSource(
    location=Location(("agents",), "agents", "replaces"),
    find=find_agents,
    read=_read_plugin_agent,
    loads_files_once=False,
)
_PROJECT_CALLABLES = ComponentSource(location=Location((".claude",)), find=_find_project_callables, read=_read_callable)
_PROJECT_AGENTS = ComponentSource(
    location=Location((".claude/agents",)), find=find_agents, read=_read_project_agent, loads_files_once=False
)
NAMESPACES = (
    Namespace("plugin", (_PLUGIN_COMMANDS, _PLUGIN_SKILLS), first_wins),
    Namespace("plugin", (_PLUGIN_AGENTS,), last_wins),
    Namespace("project", (_PROJECT_CALLABLES,), first_wins),
    Namespace("project", (_PROJECT_AGENTS,), last_wins),
)
