"""A sketch of how GitHub Copilot CLI loads plugins and projects. It is not tested against the real CLI."""

from dataclasses import replace

from dryrig.agents.loader.common_format import HOOKS_FILE, PLUGIN_ROOT, SERVERS_FILE, find_manifest, has_any, kind_of
from dryrig.agents.loader.components import (
    ComponentFile,
    find_commands,
    find_skills,
    first_wins,
    markdown_files,
    read_markdown,
)
from dryrig.agents.loader.fields import LoadError, check_fields
from dryrig.agents.loader.folder import IgnoredKey
from dryrig.agents.loader.front_matter import as_text, is_true
from dryrig.agents.loader.hook_tables import HookReader
from dryrig.agents.loader.instructions import add_instructions
from dryrig.agents.loader.layout import Layout, LoadedComponent
from dryrig.agents.loader.mcp import ServerReader, expanded
from dryrig.agents.plugin import Component

IGNORED_KEYS = {
    "if": IgnoredKey(", so the hook always starts"),
    "async": IgnoredKey(", so the session waits for the hook"),
    "args": IgnoredKey(", so the command runs without them", "put them into `command`", "error"),
}
INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md")


class CommonHookReader(HookReader):
    """Reads the common format, in which a hook that asks a model on Stop voids all the others."""

    def finish(self, hook, at):
        if hook.event == "Stop" and hook.kind in ("prompt", "agent"):
            raise LoadError(f"Copilot has no {hook.kind} hooks", hook.place, fix="use a command hook")
        _, valid = self.loader.layout.hook_types[hook.kind]
        self.loader.report_unknown_keys(self.document, at, hook.entry, valid, IGNORED_KEYS)
        return hook


class OwnHookReader(HookReader):
    """Reads .github/hooks, where events may be in camelCase, and an entry has `bash` and is in no group."""

    def read_file(self, data):
        self.events |= {name[0].lower() + name[1:]: event for name, event in self.events.items()}
        return super().read_file(data)

    def read_group(self, event, group, at):
        if isinstance(group, dict) and "bash" in group:
            entry = {"command" if key == "bash" else key: value for key, value in group.items()}
            group = {"hooks": [entry]}
        return super().read_group(event, group, at)


class CopilotServerReader(ServerReader):
    TOOL_PREFIX = "{name}-"

    def check(self, config):
        is_remote = isinstance(config, dict) and "url" in config
        check_fields(config, {"command": str, "args": list[str], "url": str}, ["url" if is_remote else "command"])

    def finish(self, server, document, at):
        return replace(server, config=expanded(server.config, PLUGIN_ROOT, str(self.loader.root)))


def read_component(loader, file, scope):
    """A command becomes a skill, and only a plugin's agent gets the plugin's name."""
    markdown = read_markdown(loader, file.path)
    if markdown is None:
        return None
    fields, is_agent = markdown.front_matter.data, file.kind == "agent"
    component = Component(
        name=f"{loader.plugin.name}:{file.name}" if is_agent and scope == "plugin" else file.name,
        description=as_text(fields.get("description")),
        body=markdown.body,
        path=file.path,
        front_matter=fields,
        offered=not is_true(fields.get("disable-model-invocation")),
        scope=scope,
    )
    return LoadedComponent("agent" if is_agent else "skill", component)


def read_components(loader, scope, top, skill_folders):
    skills = [file for path in skill_folders for file in find_skills(loader, path, scope)]
    skills += find_commands(loader, top / "commands", scope)
    agents = [ComponentFile("agent", path.stem, path) for path in markdown_files(loader, top / "agents", scope)]
    for files in (skills, agents):
        loader.add(first_wins(loader, [read_component(loader, file, scope) for file in files]))


def read_plugin(loader):
    root = loader.root
    read_components(loader, "plugin", root, [root / "skills", *loader.declared_paths("skills")])
    for path in loader.existing(HOOKS_FILE):
        loader.plugin.hooks.extend(CommonHookReader.read_path(loader, path, root))
    for path in loader.existing(SERVERS_FILE):
        CopilotServerReader(loader, "plugin").read_path(path)


def read_project(loader):
    root, plugin = loader.root, loader.plugin
    for path in loader.entries(root / ".github/hooks"):
        if path.suffix == ".json":
            plugin.hooks.extend(OwnHookReader.read_path(loader, path, None))
    for path in loader.existing(".claude/settings.json"):
        plugin.hooks.extend(CommonHookReader.read_path(loader, path, None))
    if plugin.kind == "project" and loader.has(root / SERVERS_FILE):
        CopilotServerReader(loader, "project").read_path(root / SERVERS_FILE)
    skill_folders = [root / name / "skills" for name in (".github", ".agents", ".claude")]
    read_components(loader, "project", root / ".claude", skill_folders)
    found = {}
    for path in [*loader.existing(*INSTRUCTIONS), *markdown_files(loader, root / ".claude/rules", "project")]:
        add_instructions(loader, found, path)
    plugin.instructions.extend(found.values())


def copilot_kind_of(root):
    return "project" if has_any(root, ".github/hooks", ".github/skills") and not find_manifest(root) else kind_of(root)


LAYOUT = Layout(
    kind_of=copilot_kind_of,
    find_manifest=find_manifest,
    check_manifest=lambda layout, data, name: check_fields(data, {"name": str}, required=["name"]),
    read_plugin=read_plugin,
    read_project=read_project,
    hook_types={
        "command": (("command",), {"type": str, "command": str, "timeout": float}),
        **dict.fromkeys(("prompt", "agent"), (("prompt",), {"type": str, "prompt": str})),
    },
    instruction_files=("AGENTS.md", "CLAUDE.md", "GEMINI.md"),
)
