"""One skill, command or agent, from its Markdown file."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.clis.claude.loader.front_matter import Markdown, parse_markdown
from dryrig.agents.clis.claude.loader.hook_tables import BrokenGuard, HookReader
from dryrig.agents.loader.folder import near_miss
from dryrig.agents.loader.front_matter import as_text, flag
from dryrig.agents.plugin import Component, Hook, Scope
from dryrig.core.errors import Place
from dryrig.core.text import shorten
from dryrig.files.documents import display_path

Kind = Literal["skill", "command", "agent"]

# The CLI skips a larger file.
MAX_BYTES = 2**20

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
# Skills and agents have different words for one thing.
_MEANT = {"allowed-tools": "tools", "allowedTools": "tools", "allowed_tools": "tools", "tools": "allowed-tools"}
_IGNORED_IN_A_PLUGIN_AGENT = {
    "hooks": "move them to hooks/hooks.json",
    "mcpServers": "move them to .mcp.json",
    "permissionMode": "it runs in the session's mode",
}
# Only the model chooses a skill by a description that says when to use it.
_FOR_THE_MODEL = re.compile(
    r"(?i)\b(when(ever)?\b(?! you (choose|want|like))"
    r"|triggers?\b|automatic|proactive|use (this|it|for|if|before|after)\b)"
)
_FOR_A_PERSON = re.compile(r"(?i)\b(explicit\w*|manual\w*|slash command|user-invo\w+)\b|(?<!\S)/[a-z]")


@dataclass(frozen=True)
class Part:
    """A component with the hooks that it brings. If it loses its name to another, so do they."""

    kind: Kind
    component: Component
    hooks: list[Hook]


def read_markdown(folder: Folder, path: Path) -> Markdown | None:
    text = folder.read_text(path, MAX_BYTES)
    if text is None:
        return None
    markdown = parse_markdown(text, display_path(path))
    if fault := markdown.fault:
        lost = "part of the front matter is lost" if markdown.header.data else "the front matter is ignored"
        folder.warn("bad-front-matter", "error", f"{lost}: {fault.cause}", fault.place or path)
    return markdown


def make_callable(folder: Folder, kind: Kind, name: str, path: Path, markdown: Markdown, scope: Scope) -> Part:
    """A skill or a command: the CLI treats them nearly alike."""
    header, fields = markdown.header, markdown.header.data
    _check_keys(folder, markdown, _SKILL_KEYS)
    description = as_text(fields.get("description"))
    described = bool(description or as_text(fields.get("when_to_use")))
    hidden = flag(fields.get("disable-model-invocation"))
    user_invocable = flag(fields.get("user-invocable", True))
    waits_for_paths = scope == "project" and kind == "skill" and bool(fields.get("paths"))
    if hidden:
        place = header.place(("disable-model-invocation",))
        if not user_invocable:
            folder.warn("hidden", "error", f"neither the model nor a person can call the {kind} {name}", place)
        elif kind == "skill":
            message = f"disable-model-invocation hides the skill {name} from the model; only /{name} calls it"
            for_a_person = "argument-hint" in fields or _FOR_A_PERSON.search(description)
            awaits_the_model = _FOR_THE_MODEL.search(description) and not for_a_person
            folder.warn("hidden", "warning" if awaits_the_model or "when_to_use" in fields else "note", message, place)
    elif not described and (kind == "skill" or "description" in fields):
        effect = "is not offered to the model" if scope == "plugin" else "is offered with only its first line"
        message = f"the {kind} {name} {effect}, since Claude Code finds no `description` text in its front matter"
        folder.warn(
            "no-description", "error" if kind == "skill" else "warning", message, header.place(("description",))
        )
    if any(character.isspace() for character in name):
        folder.warn(
            "bad-name", "warning", f"the {kind} {name!r} has a space in its name, so /name cannot call it", path
        )
    component = Component(
        name=name,
        description=description or markdown.body.lstrip().partition("\n")[0].lstrip("# ")[:100],
        body=markdown.body,
        path=path,
        front_matter=fields,
        offered=not hidden and not waits_for_paths and (described or scope == "project"),
        user_invocable=user_invocable,
        scope=scope,
    )
    part = Part(kind, component, [])
    if fields.get("hooks") is None:
        return part
    if kind == "command" and scope == "plugin":
        message = "hooks in a plugin command's front matter never run; move them to a skill or to hooks/hooks.json"
        folder.warn("ignored-in-plugin", "error", message, header.place(("hooks",)))
        return part
    # A project's skill is given its own folder as CLAUDE_PLUGIN_ROOT.
    root = folder.root if scope == "plugin" else path.parent if kind == "skill" else None
    try:
        return replace(part, hooks=HookReader(folder, header, root, name).table(fields["hooks"], ("hooks",)))
    except BrokenGuard as error:
        folder.warn("hook-dropped", "error", f"no hook of {name} loads: {error.cause}", error.place or path)
        return part


def make_plugin_agent(folder: Folder, prefix: str, path: Path, markdown: Markdown) -> Part:
    """It loads whatever its front matter says. `prefix` is the plugin's name and the folders below agents/."""
    header, fields = markdown.header, markdown.header.data
    _check_keys(folder, markdown, _AGENT_KEYS)
    name = f"{prefix}:{written_name(markdown) or path.name.removesuffix('.md')}"
    for key, advice in _IGNORED_IN_A_PLUGIN_AGENT.items():
        if fields.get(key):
            message = f"Claude Code ignores `{key}` in a plugin agent's front matter; {advice}"
            folder.warn("ignored-in-plugin", "error", message, header.place((key,)))
    description = next(
        filter(None, (as_text(fields.get(key)) for key in ("description", "when_to_use", "when-to-use"))), ""
    )
    if not description:
        message = f"the agent {name} has no `description` that Claude Code can read, so the model cannot tell its use"
        folder.warn("no-description", "warning", message, header.place(("description",)))
    return Part(
        "agent", Component(name=name, description=description, body=markdown.body, path=path, front_matter=fields), []
    )


def make_project_agent(folder: Folder, path: Path, markdown: Markdown) -> Part | None:
    header, fields = markdown.header, markdown.header.data
    _check_keys(folder, markdown, _AGENT_KEYS)

    def drop(cause: str, place: Place | None) -> None:
        folder.warn(
            "agent-dropped", "error" if fields else "warning", f"this agent does not load: {cause}", place or path
        )

    for key in ("name", "description"):
        if not isinstance(fields.get(key), str) or not fields[key]:
            drop(f"its front matter needs `{key}`, as text", header.place((key,)))
            return None
    name = fields["name"]
    if name.startswith("-") or ":" in name:
        drop("its name may not start with '-' or hold ':'", header.place(("name",)))
        return None
    try:
        hooks = HookReader(folder, header, None, name).table(fields.get("hooks") or {}, ("hooks",))
    except BrokenGuard as error:
        drop(error.cause, error.place)
        return None
    if hooks:
        message = f"the hooks of the agent {name} run only in a project that the user has trusted"
        folder.warn("needs-trust", "note", message, header.place(("hooks",)))
    component = Component(
        name=name,
        description=fields["description"],
        body=markdown.body,
        path=path,
        front_matter=fields,
        scope="project",
    )
    return Part("agent", component, hooks)


def written_name(markdown: Markdown) -> str:
    name = markdown.header.data.get("name")
    return ",".join(map(as_text, name)) if isinstance(name, list) else as_text(name)


def first_of_each_name(folder: Folder, parts: list[Part]) -> list[Part]:
    """`parts` comes in order of precedence."""
    winners: dict[str, Part] = {}
    for part in parts:
        name, path = part.component.name, part.component.path
        winner = winners.setdefault(name, part)
        if winner.component.path != path:
            other = f"the {winner.kind} in {folder.relative(winner.component.path)}"
            message = f"the {part.kind} {name} never loads: {other} has the same name and shadows it; rename one"
            folder.warn("shadowed", "error", message, path)
    return list(winners.values())


def _check_keys(folder: Folder, markdown: Markdown, valid: tuple[str, ...]) -> None:
    """Front matter often holds keys for other tools, so only those that look like a slip are reported."""
    for key in markdown.header.data:
        if key not in valid and (meant := _MEANT[key] if _MEANT.get(key) in valid else near_miss(key, valid)):
            message = f"Claude Code ignores the key {shorten(key, 80)!r} here; did you mean {meant!r}?"
            folder.warn("ignored-key", "warning", message, markdown.header.place((key,)))
