"""What Codex says that it loaded, held against what the run was given."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from dryrig.agents.clis.codex.driver.channel import Message
from dryrig.agents.clis.codex.driver.names import Names
from dryrig.agents.clis.codex.driver.setup import PROVIDER, Setup
from dryrig.agents.clis.codex.hooks.events import EVENTS
from dryrig.core.events import Session
from dryrig.core.text import shorten
from dryrig.files.documents import display_path

_TRUST_BYPASSED = "--dangerously-bypass-hook-trust"
# A warning that leaves the hook in force.
_HARMLESS = re.compile(r"clamping|running async|loading hooks from both|ignoring additionalContextLimit")


def event_name(native: str) -> str:
    return native[:1].upper() + native[1:]


class Inventory:
    def __init__(self, setup: Setup, names: Names, project: str) -> None:
        """`project` is what the user calls the folder that was copied into the workspace."""
        self._setup, self._names, self._project = setup, names, project
        self.version = self.model = self.provider = ""
        self.hooks: list[Message] = []
        self._hook_complaints: list[str] = []
        self._skill_complaints: list[str] = []
        self._skips_a_layer = self._hooks_off = False
        self._servers: list[Message] = []
        self._warnings: list[str] = []
        state = re.escape(setup.workspace.inner_state)
        self._installed = re.compile(rf"{state}/(?:plugins/cache/([\w-]+)/[^/]+/[\w.+-]+|markets/([\w-]+)/plugin)")

    def take_config(self, read: Message) -> None:
        self._skips_a_layer = any(layer.get("disabledReason") for layer in read["layers"])
        self._hooks_off = (read["config"].get("features") or {}).get("hooks") is False

    def take_hooks(self, listed: Message) -> None:
        self.hooks = listed["hooks"]
        self._hook_complaints = [*listed["warnings"], *(f"{one['path']}: {one['message']}" for one in listed["errors"])]

    def take_skills(self, listed: Message) -> None:
        self._names.skills = {skill["name"]: skill["path"] for skill in listed["skills"] if skill["enabled"]}
        self._skill_complaints = [f"{one['path']}: {one['message']}" for one in listed["errors"]]

    def take_servers(self, servers: list[Message]) -> None:
        self._servers = servers
        for server in servers:
            self._names.add_server(server["name"], _plugin_of(server), list(server["tools"]))

    def take_warnings(self, warnings: Iterable[Message]) -> None:
        self._warnings = list(dict.fromkeys(str(one.get("message") or one.get("summary")) for one in warnings))

    @property
    def commands(self) -> list[str]:
        return list(dict.fromkeys(hook["command"] for hook in self.hooks if "command" in hook))

    @property
    def unreported(self) -> dict[str, str]:
        """The event of each command of whose runs Codex says nothing."""
        silent = (hook for hook in self.hooks if hook.get("async") or hook["eventName"] == "sessionEnd")
        return {hook["command"]: event_name(hook["eventName"]) for hook in silent if "command" in hook}

    def problems(self) -> Iterator[str]:
        """Why no check may pass on this run. They are known before the first prompt."""
        settings = self._setup.settings
        if self.provider != PROVIDER:
            yield f"the settings select the provider {self.provider}, which would take the run away from dryrig's model"
        for root in self._setup.not_plugins:
            yield f"Codex found no plugin in {display_path(root)}; for a project, pass plugin= in place of plugin_dir="
        inline = f"{self._setup.workspace.inner_state}/hooks.json"
        for complaint in self._hook_complaints:
            if complaint.startswith("failed to") or (inline in complaint and not _HARMLESS.search(complaint)):
                yield f"Codex did not load hooks: {self.in_users_terms(complaint)}"
        for warning in self._warnings:
            for key in re.findall(r"/config\.toml\): `([^`]+)` is ignored", warning):
                if key.partition(".")[0] in (*settings.own_keys, "mcp_servers") and self._is_inline(warning, key):
                    yield f"Codex does not know the setting {key}"
        if self._skips_a_layer:
            yield "Codex does not trust the workspace, and would skip its .codex/ folder"
        untrusted = [hook for hook in self.hooks if hook["trustStatus"] not in ("trusted", "managed")]
        if untrusted and not any(_TRUST_BYPASSED in warning for warning in self._warnings):
            file = self.in_users_terms(untrusted[0]["sourcePath"])
            yield f"Codex does not trust the hooks in {file}, and would skip them"
        if self._hooks_off and not settings.hooks_off and self._declared():
            yield "Codex loaded none of the hooks that were declared, since its `hooks` feature is switched off"

    def not_loaded(self) -> Iterator[str]:
        yield from self._setup.settings.not_loaded
        if self._hooks_off:
            yield "hooks are switched off"
        yield from self._setup.left_out
        for complaint in self._hook_complaints:
            if not _HARMLESS.search(complaint):
                yield f"Codex left out a hook: {self.in_users_terms(complaint)}"
        for hook in self.hooks:
            if not hook["enabled"]:
                yield f"a {event_name(hook['eventName'])} hook in {self.in_users_terms(hook['sourcePath'])} is disabled"
        for plugin in self._setup.loaded:
            yield from map(str, plugin.hooks_left_out)

    def never_fired(self) -> list[str]:
        """The hooks that were declared for events which Codex lacks."""
        faults = (fault for plugin in self._setup.loaded for fault in plugin.faults if fault.code == "unsupported")
        return [*self._setup.settings.never_fired, *(str(fault) for fault in faults if "never runs" in fault.message)]

    def notes(self) -> Iterator[str]:
        for said in (*self._warnings, *self._skill_complaints):
            if _TRUST_BYPASSED not in said:
                yield f"Codex reports: {shorten(self.in_users_terms(said), 400)}"
        for name, error in self._server_errors().items():
            yield f"the MCP server {name} did not connect: {shorten(error, 300)}"

    def session(self, offered: Iterable[str]) -> Session:
        tools = [*offered, "Agent", *self._names.mcp_portable.values()]
        return Session(
            version=self.version,
            model=self.model,
            tools=tuple(dict.fromkeys(tools)),
            skills=tuple(self._names.skills),
            commands=tuple(self._names.skill_aliases),
            plugins=tuple(install.name for install in self._setup.installs),
            mcp_servers={_registered(server): server.get("runtimeStatus") or "pending" for server in self._servers},
            mcp_errors=self._server_errors(),
            tool_aliases=self._names.tool_aliases,
            skill_aliases=self._names.skill_aliases,
            plugin_errors=tuple(map(self.in_users_terms, [*self._hook_complaints, *self._skill_complaints])),
        )

    def as_declared(self, command: str) -> str:
        """With the plugin's root as its author wrote it, and not as this run's path."""
        return self._installed.sub("${CLAUDE_PLUGIN_ROOT}", command)

    def in_users_terms(self, text: str) -> str:
        """`text` with the run's own paths replaced by those that the user knows."""
        workspace = self._setup.workspace
        roots = {install.market: display_path(install.root) for install in self._setup.installs}
        text = self._installed.sub(lambda found: roots.get(found[1] or found[2], found[0]), text)
        for name in ("hooks.json", "config.toml"):
            text = text.replace(f"{workspace.inner_state}/{name}", "the inline settings")
        return text.replace(f"{workspace.inner_project}/", self._project)

    def _is_inline(self, warning: str, key: str) -> bool:
        return f"{self._setup.workspace.inner_state}/config.toml): `{key}`" in warning

    def _declared(self) -> bool:
        inline = (group["hooks"] for groups in self._setup.settings.hooks.values() for group in groups)
        return any(inline) or any(hook.event in EVENTS for plugin in self._setup.loaded for hook in plugin.hooks)

    def _server_errors(self) -> dict[str, str]:
        failed = (server for server in self._servers if server.get("toolsError"))
        return {_registered(server): self.in_users_terms(server["toolsError"]) for server in failed}


def _plugin_of(server: Message) -> str:
    return str(server.get("pluginId") or "").partition("@")[0]


def _registered(server: Message) -> str:
    return f"plugin:{_plugin_of(server)}:{server['name']}" if _plugin_of(server) else str(server["name"])
