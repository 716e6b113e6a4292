"""Values that load without complaint, and then name nothing or have no effect."""

from __future__ import annotations

import contextlib
import json
import os
import re
from pathlib import Path

from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.clis.claude.hooks.matching import why_never, why_skipped
from dryrig.agents.clis.claude.inspection.calls import BUILT_IN_AGENTS, check_calls
from dryrig.agents.clis.claude.inspection.references import check_imports, check_references
from dryrig.agents.clis.claude.inspection.strays import (
    check_relative_scripts,
    check_strays,
    check_unexpanded_paths,
    is_named,
)
from dryrig.agents.clis.claude.inspection.tool_names import name_fault, rule_names, why_no_tool
from dryrig.agents.clis.claude.loader.components import MAX_BYTES
from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.clis.claude.loader.settings import FILES
from dryrig.agents.loader.folder import listed, near_miss, place_of
from dryrig.agents.loader.front_matter import as_text
from dryrig.agents.plugin import Component, LoadWarning, Plugin, Severity
from dryrig.core.errors import InvalidInput, Place, nearest
from dryrig.core.text import shorten

_MODEL_ALIASES = ("inherit", "default", "best", "fable", "opus", "opusplan", "sonnet", "haiku")
_TOOL_KEYS = {
    "agent": ("tools", "disallowedTools"),
    "skill": ("allowed-tools", "disallowed-tools", "disallowedTools"),
}
_NOT_FOR_PLUGINS = ("permissions", "env", "mcpServers", "statusLine", "model")
# Beside one of these, a CLAUDE.md is likely meant for the plugin's developers.
_SIGNS_OF_DEVELOPMENT = re.compile(
    r"\.git.*|\.claude|README.*|package\.json|pyproject\.toml|Makefile|tests?|AGENTS\.md"
)
_FOR_DEVELOPERS = re.compile(r"(?im)^#.*\b(?:contribut|develop|maintain)|\bplugin\.json\b")


def review(plugin: Plugin) -> list[LoadWarning]:
    folder = Folder(plugin.root)
    for kind, components in (("skill", plugin.skills), ("command", plugin.commands), ("agent", plugin.agents)):
        for component in components:
            text = Folder(plugin.root).read_text(component.path, MAX_BYTES) or ""
            _Review(folder, plugin, kind, component, text).run()
            check_references(folder, kind, component, text)
            check_calls(folder, plugin, kind, component, text)
    _check_options(folder, plugin)
    check_unexpanded_paths(folder, plugin)
    _check_hooks_on_own_servers(folder, plugin)
    _check_matchers(folder, plugin)
    _check_permission_rules(folder, plugin)
    if plugin.kind == "plugin":
        _check_what_is_not_shipped(folder, plugin)
        check_strays(folder, plugin)
    else:
        check_relative_scripts(folder, plugin)
        check_imports(folder, plugin)
    return list(folder.warnings.values())


class _Review:
    def __init__(self, folder: Folder, plugin: Plugin, kind: str, component: Component, text: str) -> None:
        self.folder, self.plugin, self.kind, self.component, self.text = folder, plugin, kind, component, text
        self.fields, self.subject = component.front_matter, f"the {kind} {component.name}"

    def warn(self, code: str, severity: Severity, key: str, message: str) -> None:
        found = re.search(rf"^['\"]?{re.escape(key)}['\"]?\s*:", self.text, re.MULTILINE)
        line = self.text.count("\n", 0, found.start()) + 1 if found else 1
        self.folder.warn(code, severity, message, place_of(self.component.path, line))

    def run(self) -> None:
        self.tools()
        self.model()
        self.description()
        if self.kind == "agent":
            self.preloads()
        else:
            self.fork()
        if not self.component.body.strip() and not self.fields.get("hooks"):
            message = f"{self.subject} has no text below its front matter, so it tells the model nothing"
            self.folder.warn("empty-body", "warning", message, self.component.path)

    def tools(self) -> None:
        for key in _TOOL_KEYS["agent" if self.kind == "agent" else "skill"]:
            value = self.fields.get(key)
            if isinstance(value, dict):
                message = f"Claude Code cannot read a mapping as `{key}` of {self.subject}; write a list of names"
                self.warn("ignored-value", "warning", key, message)
            names = rule_names(value)[:200]
            faults = [(name, *fault) for name in names if (fault := name_fault(name, self.plugin))]
            # Both names of a server's tool are often given, so that it works in and outside a plugin.
            faults = [fault for fault in faults if fault[2].rpartition(" ")[2] not in names]
            for severity in ("warning", "note"):
                if alike := [(name, cause) for name, given, cause in faults if given == severity]:
                    others = f" (nor have {listed([name for name, _ in alike[1:]], 4)})" * (len(alike) > 1)
                    message = f"{shorten(alike[0][0], 80)!r} in `{key}` of {self.subject} has no effect{others}"
                    self.warn("unknown-tool", severity, key, f"{message}: {alike[0][1]}")

    def model(self) -> None:
        model = as_text(self.fields.get("model"))
        alias = model.lower().removesuffix("[1m]")
        if model and alias not in _MODEL_ALIASES and not re.search(r"claude-\S+$|^arn:|\$", alias):
            guess = next((one for one in _MODEL_ALIASES if one in alias), None) or nearest(alias, _MODEL_ALIASES)
            message = (
                f"the model {shorten(model, 60)!r} of {self.subject} is no alias or Claude model, and is sent as is"
            )
            self.warn("unknown-model", "warning", "model", message + (f"; did you mean {guess!r}?" if guess else ""))

    def description(self) -> None:
        found = re.search(r"^description: *[^\s\"'|>#][^\n#]* (#\w.*)", self.text[:10_000], re.MULTILINE)
        read = as_text(self.fields.get("description"))
        if found and read and "#" not in read and read in found[0]:
            message = f"the description of {self.subject} ends before {shorten(found[1], 40)!r}, a comment in YAML"
            self.warn("description-cut", "warning", "description", f"{message}; put the description in quotes")

    def preloads(self) -> None:
        own = [one.name for one in (*self.plugin.skills, *self.plugin.commands)]
        known = {*own, *(name.partition(":")[2] for name in own)}
        known |= {as_text(skill.front_matter.get("name")) for skill in self.plugin.skills}
        for name in rule_names(self.fields.get("skills"))[:200]:
            if name not in known and name.rpartition(":")[0] in ("", self.plugin.name):
                guess = near_miss(name, known)
                message = (
                    f"{self.subject} preloads the skill {shorten(name, 80)!r}, which this {self.plugin.kind} lacks"
                )
                self.warn(
                    "unknown-skill", "warning", "skills", message + (f"; did you mean {guess!r}?" if guess else "")
                )

    def fork(self) -> None:
        context, agent = self.fields.get("context"), as_text(self.fields.get("agent"))
        if isinstance(context, str) and context != "fork" and near_miss(context, ["fork"]):
            message = f"`context: {shorten(context, 40)}` does not fork {self.subject}; did you mean 'fork'?"
            self.warn("ignored-value", "warning", "context", message)
        elif agent and context != "fork":
            message = f"`agent` has no effect on {self.subject}, which runs in the conversation; add `context: fork`"
            self.warn("ignored-key", "warning", "agent", message)
        elif agent:
            known = [*BUILT_IN_AGENTS, *(one.name for one in self.plugin.agents)]
            if agent not in known and agent.rpartition(":")[0] in ("", self.plugin.name):
                guess = next((name for name in known if name.endswith(f":{agent}")), None) or nearest(agent, known)
                message = f"{self.subject} forks the agent {shorten(agent, 80)!r}, which is not loaded under that name"
                self.warn(
                    "unknown-agent", "warning", "agent", message + (f"; did you mean {guess!r}?" if guess else "")
                )


def _check_options(folder: Folder, plugin: Plugin) -> None:
    declared = {*plugin.manifest.get("userConfig", {})}
    declared.update(key for channel in plugin.manifest.get("channels", ()) for key in channel.get("userConfig") or ())
    users = [(f"the MCP server {one.name!r}", one.config, one.place) for one in plugin.mcp_servers]
    users += [(f"the {hook.event} hook", hook.entry, hook.place) for hook in plugin.hooks]
    for subject, config, place in users:
        written = json.dumps(config)
        for name in re.findall(r"\$\{user_config\.(\w+)\}", written):
            if name not in declared:
                message = f"{subject} uses the option {name!r}, which `userConfig` in the manifest does not declare"
                folder.warn("unknown-option", "error", message, place or folder.root)
        root = f"(?:CLAUDE_PLUGIN_ROOT\\}}?|{re.escape(str(plugin.root))})"
        if plugin.kind == "plugin" and re.search(rf'{root}(\\")?/\.\./', written):
            message = f"{subject} reaches above the plugin's root, and installing copies only what is inside it"
            folder.warn("path-outside", "warning", message, place or folder.root)


def _check_hooks_on_own_servers(folder: Folder, plugin: Plugin) -> None:
    for server in (server for server in plugin.mcp_servers if server.scope == "plugin"):
        for hook in plugin.hooks:
            written, place = f"{hook.matcher or ''} {hook.condition or ''}", hook.place or folder.root
            if f"mcp__{server.name}__" in written and not re.search(r"mcp__\W*plugin|mcp__\W*\.[*+]", written):
                message = f"the {hook.event} hook never fires on the tools of the plugin's own server {server.name!r}"
                advice = f"write {server.tool_prefix} in place of mcp__{server.name}__"
                folder.warn("never-fires", "warning", f"{message}, which have a longer name; {advice}", place)
            if hook.kind == "mcp_tool" and hook.entry["server"] == server.name:
                message = f"the {hook.event} hook never reaches the plugin's own server under the name {server.name!r}"
                folder.warn("never-fires", "warning", f"{message}; write {server.registered_name}", place)


def _check_matchers(folder: Folder, plugin: Plugin) -> None:
    for hook in (hook for hook in plugin.hooks if hook.matcher and hook.event in EVENTS):
        matcher, subject, place = hook.matcher or "", EVENTS[hook.event].subject, hook.place or folder.root
        if subject is None and matcher.lower() not in ("*", "**", ".*", ".+", "all", hook.event.lower()):
            message = f"{hook.event} ignores the matcher {shorten(matcher, 60)!r}, so the hook runs every time"
            folder.warn("ignored-key", "warning", f"{message}; remove it, and test inside the hook", place)
        if subject == "tool_name" and not why_never(hook) and (cause := why_no_tool(matcher)):
            folder.warn("never-fires", "warning", f"the {hook.event} hook never fires: {cause}", place)
        for agent in plugin.agents if subject == "agent_type" else ():
            bare = agent.name.partition(":")[2]
            with contextlib.suppress(InvalidInput):
                if bare in re.split(r"[|,^$() ]", matcher) and why_skipped(hook, {"agent_type": agent.name}):
                    message = f"the {hook.event} hook never fires for the plugin's own agent {bare!r}"
                    advice = f"write {agent.name} in the matcher"
                    folder.warn("never-fires", "warning", f"{message}, which has a longer name; {advice}", place)


def _check_permission_rules(folder: Folder, plugin: Plugin) -> None:
    for path in (plugin.root / name for name in FILES if plugin.settings):
        with contextlib.suppress(InvalidInput):
            document = Folder(plugin.root).read_json(path, bom=True, utf16=True)
            permissions = document.data.get("permissions")
            for key in ("allow", "deny", "ask") if isinstance(permissions, dict) else ():
                rules = permissions.get(key)
                for index, rule in enumerate(rules[:1000] if isinstance(rules, list) else ()):
                    _check_rule(folder, plugin, key, rule, document.place(("permissions", key, index)))


def _check_rule(folder: Folder, plugin: Plugin, key: str, rule: object, place: Place) -> None:
    if isinstance(rule, str) and re.fullmatch(r"Write\((?!\*\)).+\)", rule):
        message = f"the {key} rule {shorten(rule, 80)!r} is never consulted; write Edit(...), which covers every write"
        covered = f"Edit{rule.removeprefix('Write')}" in plugin.settings.get("permissions", {}).get(key, ())
        folder.warn("ignored-value", "note" if covered or key == "allow" else "warning", message, place)
    for name in rule_names(rule)[:1]:
        if fault := name_fault(name, plugin):
            # A rule that was meant to forbid something leaves it open.
            severity = fault[0] if key == "allow" else "warning"
            message = f"the {key} rule {shorten(str(rule), 80)!r} has no effect: {fault[1]}"
            folder.warn("unknown-tool", severity, message, place)


def _check_what_is_not_shipped(folder: Folder, plugin: Plugin) -> None:
    root = plugin.root
    with contextlib.suppress(InvalidInput):
        document = Folder(root).read_json(root / "settings.json", bom=True)
        for key in _NOT_FOR_PLUGINS:
            if document.data.get(key):
                message = f"a plugin's settings.json cannot set `{key}`; ask users to put it in their own settings"
                folder.warn("ignored-in-plugin", "warning", message, document.place((key,)))
    parts = [*plugin.skills, *plugin.commands, *plugin.agents]
    ships = any(part.scope == "plugin" for part in parts) or any(hook.plugin_root == root for hook in plugin.hooks)
    is_opaque = plugin.rejected or any(warning.code == "not-inspected" for warning in plugin.warnings)
    if (parts or plugin.hooks) and not (ships or plugin.mcp_servers or is_opaque):
        message = (
            "all of this plugin's parts are in .claude/, so installing it brings nothing; "
            "move them to skills/, commands/, agents/ and hooks/hooks.json at its root"
        )
        folder.warn("misplaced", "error", message, root / ".claude")
    instructions = Path(root, "CLAUDE.md")
    if os.path.isfile(instructions) and not any(_SIGNS_OF_DEVELOPMENT.fullmatch(name) for name in os.listdir(root)):
        message = "a plugin's CLAUDE.md never reaches the model; move it into a skill, or print it on SessionStart"
        text = Folder(root).read_text(instructions, MAX_BYTES) or ""
        if not is_named(folder, plugin, instructions) and not _FOR_DEVELOPERS.search(text):
            folder.warn("ignored-in-plugin", "warning", message, instructions)
