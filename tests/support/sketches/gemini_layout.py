"""A sketch of how Gemini CLI loads extensions and projects. It is not tested against the real CLI."""

from dataclasses import replace

from dryrig.agents.loader.common_format import HOOKS_FILE, SERVERS_FILE, has_any
from dryrig.agents.loader.components import find_skills, markdown_files, read_markdown
from dryrig.agents.loader.fields import check_fields, located_in
from dryrig.agents.loader.front_matter import as_text
from dryrig.agents.loader.hook_tables import HookReader
from dryrig.agents.loader.instructions import add_instructions
from dryrig.agents.loader.layout import Layout, LoadedComponent
from dryrig.agents.loader.mcp import WRAPPER, ServerReader, expanded
from dryrig.agents.plugin import Component
from dryrig.core.errors import InvalidInput
from dryrig.rules import components, plugins, portability

MANIFEST = "gemini-extension.json"
SETTINGS = ".gemini/settings.json"
ROOT = "${extensionPath}"


class GeminiHookReader(HookReader):
    def finish(self, hook, at):
        if self.plugin_root:
            hook = replace(hook, command=hook.command.replace(ROOT, str(self.plugin_root)))
        return super().finish(hook, at)


class GeminiServerReader(ServerReader):
    TOOL_PREFIX = "mcp_{name}_"

    def check(self, config):
        is_remote = isinstance(config, dict) and "url" in config
        check_fields(config, {"command": str, "args": list[str], "url": str}, ["url" if is_remote else "command"])

    def finish(self, server, document, at):
        if self.scope == "project":
            return server
        return replace(server, config=expanded(server.config, ROOT, str(self.loader.root)))


def read_markdown_component(loader, kind, path, scope):
    """Add a skill or an agent, which is named by its front matter alone."""
    markdown = read_markdown(loader, path)
    if markdown is None:
        return
    fields = markdown.front_matter.data
    try:
        with located_in(markdown.front_matter):
            check_fields(fields, {"name": str, "tools": list} if kind == "agent" else {"name": str}, ["name"])
    except InvalidInput as error:
        rule = components.AGENT_DROPPED if kind == "agent" else portability.SKILL_DROPPED
        loader.report_error(rule, f"this {kind} does not load", error, path)
        return
    description = as_text(fields.get("description"))
    component = Component(
        name=fields["name"], description=description, body=markdown.body, path=path, front_matter=fields, scope=scope
    )
    loader.add([LoadedComponent(kind, component)])


def read_commands(loader, top, scope):
    for path in loader.walk(top):
        try:
            if path.suffix != ".toml":
                raise InvalidInput("Gemini CLI reads only TOML here")
            data = loader.read_object(path).data
            check_fields(data, {"prompt": str, "description": str}, required=["prompt"])
        except InvalidInput as error:
            loader.report_error(portability.COMMAND_DROPPED, "this command does not load", error, path)
            continue
        description = data.get("description", "")
        command = Component(name=path.stem, description=description, body=data["prompt"], path=path, scope=scope)
        loader.plugin.commands.append(command)


def read_extension(loader):
    root = loader.root
    for file in find_skills(loader, root / "skills", "plugin"):
        read_markdown_component(loader, "skill", file.path, "plugin")
    for path in markdown_files(loader, root / "agents", "plugin"):
        read_markdown_component(loader, "agent", path, "plugin")
    read_commands(loader, root / "commands", "plugin")
    for path in loader.existing(HOOKS_FILE):
        loader.plugin.hooks.extend(GeminiHookReader.read_path(loader, path, root))
    GeminiServerReader(loader, "plugin").read_table(loader.manifest, (WRAPPER,), loader.manifest.data.get(WRAPPER, {}))
    loader.report_misplaced({SERVERS_FILE: MANIFEST}, general_file=MANIFEST)


def read_settings(loader, path):
    document = loader.read_object(path)
    with located_in(document):
        check_fields(document.data, loader.layout.setting_types)
    loader.plugin.settings.update(document.data)
    loader.plugin.hooks.extend(GeminiHookReader(loader, document, None).read_table(document.data.get("hooks", {})))
    GeminiServerReader(loader, "project").read_table(document, (WRAPPER,), document.data.get(WRAPPER, {}))


def read_project(loader):
    root, plugin = loader.root, loader.plugin
    for path in loader.existing(SETTINGS):
        try:
            read_settings(loader, path)
        except InvalidInput as error:
            loader.report_error(plugins.SETTINGS_VOID, "these settings do not load", error, path)
    for name in (".gemini/skills", ".agents/skills"):
        for file in find_skills(loader, root / name, "project"):
            read_markdown_component(loader, "skill", file.path, "project")
    for path in markdown_files(loader, root / ".gemini/agents", "project"):
        loader.report(portability.UNSUPPORTED, "this agent loads only once the user has acknowledged it", path)
    found = {}
    add_instructions(loader, found, root / plugin.settings.get("context", {}).get("fileName", "GEMINI.md"))
    plugin.instructions.extend(found.values())


def check_manifest(layout, data, name):
    check_fields(data, {"name": str, "version": str, WRAPPER: dict}, required=["name", "version"])


LAYOUT = Layout(
    kind_of=lambda root: "plugin" if has_any(root, MANIFEST) else "project",
    find_manifest=lambda root: root / MANIFEST if has_any(root, MANIFEST) else None,
    check_manifest=check_manifest,
    read_plugin=read_extension,
    read_project=read_project,
    hook_types={"command": (("command",), {"type": str, "command": str, "timeout": float})},
    setting_types={"hooks": dict, WRAPPER: dict, "context": {"fileName": str}},
    instruction_files=("GEMINI.md",),
)
