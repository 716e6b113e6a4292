"""Where Claude Code finds skills, commands and agents, and how it reads their front matter."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from dryrig.agents.clis.claude.layout.hook_tables import ClaudeHookReader
from dryrig.agents.loader.common_format import SKILL_FILE
from dryrig.agents.loader.components import (
    ComponentFile,
    distinct,
    find_commands,
    find_skills,
    first_wins,
    markdown_files,
    read_markdown,
)
from dryrig.agents.loader.fields import as_list, likely_typo_of
from dryrig.agents.loader.folder import IgnoredKey
from dryrig.agents.loader.front_matter import Markdown, as_text, is_true, parse_markdown
from dryrig.agents.loader.hook_tables import MalformedGuard
from dryrig.agents.loader.layout import LoadedComponent, Loader
from dryrig.agents.plugin import Component, Hook, Kind, Scope
from dryrig.core.diagnostics import Severity
from dryrig.core.errors import InvalidInput
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.core.text import count
from dryrig.core.typos import only_correction
from dryrig.files.documents import Document
from dryrig.rules import components, layout, notes, startup

_SHARED_KEYS = ("name", "description", "when_to_use", "model", "effort", "hooks", "background", "disallowedTools")
SKILL_KEYS = (
    *_SHARED_KEYS,
    *("allowed-tools", "disallowed-tools", "argument-hint", "arguments", "disable-model-invocation"),
    *("user-invocable", "context", "agent", "paths", "shell", "version", "license", "compatibility", "metadata"),
)
AGENT_KEYS = (
    *_SHARED_KEYS,
    *("tools", "skills", "color", "memory", "isolation", "maxTurns", "permissionMode"),
    *("mcpServers", "initialPrompt", "omitClaudeMd", "when-to-use"),
)
_DEFAULTS = {"user-invocable": True, "disable-model-invocation": False, "background": False}
# Skills and agents have different keys for their tools.
_OTHER_KIND_KEYS = dict.fromkeys(("allowed-tools", "allowedTools", "allowed_tools"), "tools")
_OTHER_KIND_KEYS["tools"] = "allowed-tools"
IGNORED_IN_PLUGIN_AGENTS = {
    "hooks": "move them to hooks/hooks.json",
    "mcpServers": "move them to .mcp.json",
    "permissionMode": "remove it, since the agent runs in the session's mode",
}
# A description that says when to use a skill is written for the model.
_FOR_THE_MODEL = lazy_pattern(
    r"(?i)\b(when(ever)?\b(?! you (choose|want|like))"
    r"|triggers?\b|automatic|proactive|use (this|it|for|if|before|after)\b)"
)
_FOR_A_PERSON = lazy_pattern(r"(?i)\b(explicit\w*|manual\w*|slash command|user-invo\w+)\b|(?<!\S)/[a-z]")


def read_plugin_components(loader: Loader) -> list[LoadedComponent]:
    """Return the plugin's components. The manifest adds to the folder of skills, but replaces the other two."""
    callables = first_wins(loader, [*_plugin_commands(loader), *_plugin_skills(loader)])
    top = loader.root / "agents"
    if "agents" in loader.manifest.data:
        agents = [_read_plugin_agent(loader, path, ()) for path in loader.declared_paths("agents")]
    else:
        files = markdown_files(loader, top, "plugin")
        agents = [_read_plugin_agent(loader, path, path.parent.relative_to(top).parts) for path in files]
    return callables + _last_wins(loader, agents)


def read_project_components(loader: Loader) -> list[LoadedComponent]:
    """Return the components in .claude/."""
    top = loader.root / ".claude"
    files = [*find_skills(loader, top / "skills", "project"), *find_commands(loader, top / "commands", "project")]
    callables = [_read_callable(loader, file, "project") for file in distinct(loader, files)]
    agents = [_read_project_agent(loader, path) for path in markdown_files(loader, top / "agents", "project")]
    return first_wins(loader, callables) + _last_wins(loader, agents)


def _last_wins(loader: Loader, loaded: list[LoadedComponent | None]) -> list[LoadedComponent]:
    return first_wins(loader, reversed(loaded))[::-1]


def _plugin_skills(loader: Loader) -> Iterator[LoadedComponent]:
    root = loader.root
    tops = [root / "skills"]
    if "skills" not in loader.manifest.data and not os.path.exists(tops[0]) and os.path.lexists(root / SKILL_FILE):
        tops = [root]
    loaded_anyway = []
    for at, written in loader.declared("skills"):
        path = loader.existing_path(written, at)
        if path and os.path.isdir(path):
            tops.append(path)
        elif path and path.name == SKILL_FILE and path.parent.parent == root / "skills":
            loaded_anyway.append(at)
        elif path:
            message = f"no skill loads from {loader.relative(path)}: `skills` takes folders, not files"
            loader.report(layout.MISSING_PATH, message, loader.manifest.place(at))
    if loaded_anyway:
        message = f"`skills` takes folders, so Claude Code rejects {count(len(loaded_anyway), 'path')} to a SKILL.md"
        message += ", and loads these skills only because they are in skills/"
        place = loader.manifest.place(loaded_anyway[0])
        loader.report(layout.MISSING_PATH, message, place, severity="warning", fix="remove these paths")
    # The name in the front matter counts only if the skill is not first found in a folder of skills.
    is_standalone: dict[ComponentFile, bool] = {}
    for top in tops:
        for file in find_skills(loader, top, "plugin"):
            is_standalone.setdefault(file, file.path.parent == top)
    for file in distinct(loader, is_standalone):
        if markdown := read_markdown(loader, file.path):
            written = _written_name(markdown).removeprefix(f"{loader.plugin.name}:") if is_standalone[file] else ""
            name = re.sub(r"[^A-Za-z0-9_-]", "-", written or file.name)
            yield _make_callable(loader, file._replace(name=name), markdown, "plugin")


def _plugin_commands(loader: Loader) -> Iterator[LoadedComponent | None]:
    declared = loader.manifest.data.get("commands")
    if declared is None:
        yield from _commands_at(loader, loader.root / "commands")
    elif isinstance(declared, dict):
        for name, entry in declared.items():
            yield from _inline_command(loader, name, entry)
    else:
        for path in loader.declared_paths("commands"):
            yield from _commands_at(loader, path)


def _commands_at(loader: Loader, top: Path) -> Iterator[LoadedComponent | None]:
    files = []
    if os.path.isdir(top):
        files = list(find_commands(loader, top, "plugin"))
    elif top.name.endswith(".md"):
        files = [ComponentFile("command", top.name.removesuffix(".md"), top)]
    elif os.path.exists(top) and "commands" in loader.manifest.data:
        loader.report(layout.MISPLACED, "this file is listed in `commands`, but only .md files load", top)
    return (_read_callable(loader, file, "plugin") for file in files if file.path not in loader.seen)


def _inline_command(loader: Loader, name: str, entry: dict[str, str]) -> Iterator[LoadedComponent | None]:
    """Read a command that the manifest maps by name to a `source` or a `content`."""
    if "source" in entry:
        path = loader.existing_path(entry["source"], ("commands", name, "source"))
        if path and os.path.isdir(path):
            yield from _commands_at(loader, path)
            return
        markdown = read_markdown(loader, path) if path else None
    else:
        path, markdown = loader.manifest_path, parse_markdown(entry["content"], loader.manifest.file)
    if path and markdown:
        if entry.get("description"):
            markdown.front_matter.data["description"] = entry["description"]
        yield _make_callable(loader, ComponentFile("command", name, path), markdown, "plugin")


def _report_typos(loader: Loader, header: Document, valid: tuple[str, ...]) -> None:
    """Report only likely typos, since front matter often has keys for other tools."""
    for key in header.data:
        if key not in valid:
            guess = _OTHER_KIND_KEYS[key] if _OTHER_KIND_KEYS.get(key) in valid else likely_typo_of(key, valid)
            if guess:
                # An author who writes `tools` means to limit them, whereas `allowed-tools` approves them.
                meant = guess if _OTHER_KIND_KEYS.get(key) == guess == "tools" else only_correction(key, valid)
                is_default = guess in _DEFAULTS and is_true(header.data[key]) == _DEFAULTS[guess]
                severity: Severity = "note" if is_default else "warning"
                ignored = IgnoredKey(f" here; did you mean {guess!r}?", severity=severity, meant=meant)
                loader.report_ignored_key(key, ignored, header.place((key,)), shared=f"{severity} {key} {guess}")


def _written_name(markdown: Markdown) -> str:
    return ",".join(map(as_text, as_list(markdown.front_matter.data.get("name"))))


def _read_callable(loader: Loader, file: ComponentFile, scope: Scope) -> LoadedComponent | None:
    markdown = read_markdown(loader, file.path)
    return _make_callable(loader, file, markdown, scope) if markdown else None


def _make_callable(loader: Loader, file: ComponentFile, markdown: Markdown, scope: Scope) -> LoadedComponent:
    """Make a skill or a command, which Claude Code treats almost alike."""
    kind, header, fields = file.kind, markdown.front_matter, markdown.front_matter.data
    name = f"{loader.plugin.name}:{file.name}" if scope == "plugin" else file.name
    _report_typos(loader, header, SKILL_KEYS)
    description = as_text(fields.get("description"))
    is_described = bool(description or as_text(fields.get("when_to_use")))
    is_hidden = is_true(fields.get("disable-model-invocation"))
    waits_for_paths = scope == "project" and kind == "skill" and bool(fields.get("paths"))
    if is_hidden:
        _report_hidden(loader, kind, name, header)
    elif not is_described and (kind == "skill" or "description" in fields):
        effect = "is not offered to the model" if scope == "plugin" else "is offered with only its first line"
        message = f"the {kind} {name} {effect}, since Claude Code finds no `description` text in its front matter"
        severity: Severity = "error" if kind == "skill" and scope == "plugin" else "warning"
        loader.report(components.NO_DESCRIPTION, message, header.place(("description",)), severity=severity)
    if any(character.isspace() for character in name):
        message = f"the {kind} {name!r} has a space in its name, so /name cannot call it"
        loader.report(components.BAD_NAME, message, file.path)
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
    return LoadedComponent(kind, component, _callable_hooks(loader, file, name, header, scope))


def _report_hidden(loader: Loader, kind: Kind, name: str, header: Document) -> None:
    fields, place = header.data, header.place(("disable-model-invocation",))
    if not is_true(fields.get("user-invocable", True)):
        message = f"neither the model nor a user can call the {kind} {name}"
        loader.report(components.HIDDEN, message, place, severity="error")
    elif kind == "skill":
        description = as_text(fields.get("description"))
        for_a_person = "argument-hint" in fields or _FOR_A_PERSON.search(description)
        for_the_model = "when_to_use" in fields or (_FOR_THE_MODEL.search(description) and not for_a_person)
        message = f"disable-model-invocation hides the skill {name} from the model; only /{name} calls it"
        loader.report(components.HIDDEN, message, place, severity="warning" if for_the_model else "note")


def _callable_hooks(loader: Loader, file: ComponentFile, name: str, header: Document, scope: Scope) -> list[Hook]:
    if header.data.get("hooks") is None:
        return []
    root: Path | None = loader.root
    if scope == "project":
        # A project's skill gets its own folder as CLAUDE_PLUGIN_ROOT.
        root = file.path.parent if file.kind == "skill" else None
    elif file.kind == "command":
        message = "hooks in a plugin command's front matter never run"
        fix = "move them to a skill or to hooks/hooks.json"
        loader.report(layout.IGNORED_IN_PLUGIN, message, header.place(("hooks",)), fix=fix)
        return []
    try:
        return ClaudeHookReader(loader, header, root, name).read_table(header.data["hooks"])
    except MalformedGuard as error:
        loader.report_error(startup.HOOK_DROPPED, f"no hook of {name} loads", error, file.path)
        return []


def _read_plugin_agent(loader: Loader, path: Path, subfolders: tuple[str, ...]) -> LoadedComponent | None:
    """Read a plugin's agent, which loads whatever its front matter says."""
    markdown = read_markdown(loader, path)
    if markdown is None:
        return None
    header, fields = markdown.front_matter, markdown.front_matter.data
    _report_typos(loader, header, AGENT_KEYS)
    name = ":".join([loader.plugin.name, *subfolders, _written_name(markdown) or path.name.removesuffix(".md")])
    for key, fix in IGNORED_IN_PLUGIN_AGENTS.items():
        if fields.get(key):
            message = f"Claude Code ignores `{key}` in a plugin agent's front matter"
            loader.report(layout.IGNORED_IN_PLUGIN, message, header.place((key,)), fix=fix)
    descriptions = (as_text(fields.get(key)) for key in ("description", "when_to_use", "when-to-use"))
    description = next(filter(None, descriptions), "")
    if not fields and not markdown.error and path.stem.isupper():
        message = f"this file looks like a document, but loads as the agent {name}"
        loader.report(components.NO_DESCRIPTION, message, path, severity="note", fix="move it out of the agents")
    elif not description:
        message = f"the agent {name} has no `description` that Claude Code can read, so the model cannot tell its use"
        loader.report(components.NO_DESCRIPTION, message, header.place(("description",)), severity="warning")
    agent = Component(name=name, description=description, body=markdown.body, path=path, front_matter=fields)
    return LoadedComponent("agent", agent)


def _read_project_agent(loader: Loader, path: Path) -> LoadedComponent | None:
    markdown = read_markdown(loader, path)
    if markdown is None:
        return None
    header, fields = markdown.front_matter, markdown.front_matter.data
    _report_typos(loader, header, AGENT_KEYS)
    try:
        for key in ("name", "description"):
            if not isinstance(fields.get(key), str) or not fields[key]:
                raise InvalidInput(f"its front matter needs `{key}`, as text", header.place((key,)))
        name, description = fields["name"], fields["description"]
        if name.startswith("-") or ":" in name:
            raise InvalidInput("its name may not start with '-' or contain ':'", header.place(("name",)))
        hooks = ClaudeHookReader(loader, header, None, name).read_table(fields.get("hooks") or {})
    except InvalidInput as error:
        message = f"this agent does not load: {error.cause}"
        loader.report(components.AGENT_DROPPED, message, error.place, severity="error" if fields else "warning")
        return None
    if hooks:
        message = f"the hooks of the agent {name} run only in a project that the user has trusted"
        loader.report(notes.NEEDS_TRUST, message, header.place(("hooks",)))
    agent = Component(
        name=name, description=description, body=markdown.body, path=path, front_matter=fields, scope="project"
    )
    return LoadedComponent("agent", agent, hooks)
