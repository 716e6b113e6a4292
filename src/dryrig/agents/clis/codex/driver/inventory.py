"""`CodexInventory`: what Codex says that it loaded, compared with what the run was given."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from dryrig.agents.clis.codex.driver.fakes import plugin_of_fake
from dryrig.agents.clis.codex.driver.launch import PROVIDER, CodexSetup
from dryrig.agents.clis.codex.driver.names import CodexNames
from dryrig.agents.driver import RunContext
from dryrig.agents.json_lines import Message
from dryrig.agents.plugin import LoadWarning
from dryrig.core.events import Session
from dryrig.core.text import shorten
from dryrig.files.documents import display_path

_TRUST_BYPASSED = "--dangerously-bypass-hook-trust"
# Warnings after which the hook still runs.
_HARMLESS = re.compile(r"clamping|running async|loading hooks from both|ignoring additionalContextLimit")


def event_name(hook: Message) -> str:
    """Return the event of a listed hook or a hook run, as hook files spell it."""
    name: str = hook["eventName"]
    return name[:1].upper() + name[1:]


class CodexInventory:
    """Holds Codex's answers to the requests that come before the first prompt."""

    def __init__(self, run: RunContext, setup: CodexSetup, names: CodexNames) -> None:
        self.version = self.model = self.provider = ""
        self.hooks: list[Message] = []
        self.servers: list[Message] = []
        self.warnings: list[str] = []
        self._run, self._setup, self._names = run, setup, names
        self._hook_errors: list[str] = []
        self._skill_errors: list[str] = []
        self._skips_config_layer = False
        self._hooks_disabled = False
        state = re.escape(run.workspace.inner_state)
        self._plugin_path = re.compile(rf"{state}/(?:plugins/cache/([\w-]+)/[^/]+/[\w.+-]+|markets/([\w-]+)/plugin)")

    def record_loaded(self, config: Message, hooks: Message, skills: Message) -> None:
        """Record the results of `config/read`, `hooks/list` and `skills/list`."""
        self._skips_config_layer = any(layer.get("disabledReason") for layer in config["layers"])
        self._hooks_disabled = (config["config"].get("features") or {}).get("hooks") is False
        self.hooks = hooks["hooks"]
        self._hook_errors = [*hooks["warnings"], *_errors_in(hooks)]
        self._names.skills = {skill["name"]: skill["path"] for skill in skills["skills"] if skill["enabled"]}
        self._skill_errors = _errors_in(skills)

    def record_servers(self, servers: list[Message]) -> None:
        self.servers = servers
        for server in servers:
            server["pluginId"] = plugin_of_fake(self._run, server["name"]) or server.get("pluginId")
            tools = [name for name, tool in server["tools"].items() if _is_for_model(tool)]
            self._names.add_server(server["name"], _plugin_of(server), tools)

    @property
    def commands(self) -> list[str]:
        """The command of each hook, without repeats."""
        return list(dict.fromkeys(hook["command"] for hook in self.hooks if "command" in hook))

    @property
    def unreported(self) -> dict[str, str]:
        """The event of each hook command whose runs Codex does not report."""
        silent = (hook for hook in self.hooks if hook.get("async") or hook["eventName"] == "sessionEnd")
        return {hook["command"]: event_name(hook) for hook in silent if "command" in hook}

    def problems(self) -> Iterator[str]:
        """Yield each reason why the run could not be scored. They are known before the first prompt."""
        settings, state = self._setup.settings, self._run.workspace.inner_state
        if self.provider != PROVIDER:
            yield f"the settings select the provider {self.provider}, which would bypass dryrig's model"
        for root in self._setup.not_plugins:
            yield f"Codex found no plugin in {display_path(root)}; for a project, pass plugin= in place of plugin_dir="
        for error in self._hook_errors:
            if error.startswith("failed to") or (f"{state}/hooks.json" in error and not _HARMLESS.search(error)):
                yield f"Codex did not load hooks: {self.with_user_paths(error)}"
        for warning in self.warnings:
            for key in re.findall(rf"{re.escape(state)}/config\.toml\): `([^`]+)` is ignored", warning):
                if key.partition(".")[0] in (*settings.native_keys, "mcp_servers"):
                    yield f"Codex does not know the setting {key}"
        if self._skips_config_layer:
            yield "Codex does not trust the workspace, and would skip its .codex/ folder"
        untrusted = [hook for hook in self.hooks if hook["trustStatus"] not in ("trusted", "managed")]
        if untrusted and not any(_TRUST_BYPASSED in warning for warning in self.warnings):
            file = self.with_user_paths(untrusted[0]["sourcePath"])
            yield f"Codex does not trust the hooks in {file}, and would skip them"
        events = self._run.profile.load_hooks().events
        has_inline = any(group["hooks"] for groups in settings.hooks.values() for group in groups)
        has_hooks = has_inline or any(hook.event in events for plugin in self._run.plugins for hook in plugin.hooks)
        if has_hooks and self._hooks_disabled and not settings.hooks_disabled:
            yield "Codex loaded none of the hooks that were declared, since its `hooks` feature is disabled"

    def not_loaded(self) -> Iterator[str]:
        """Yield a description of each hook that Codex left out."""
        yield from self._setup.settings.not_loaded
        if self._hooks_disabled:
            yield "hooks are disabled"
        for error in self._hook_errors:
            if not _HARMLESS.search(error):
                yield f"Codex left out a hook: {self.with_user_paths(error)}"
        for hook in self.hooks:
            if not hook["enabled"]:
                yield f"a {event_name(hook)} hook in {self.with_user_paths(hook['sourcePath'])} is disabled"

    def never_fired(self) -> list[str]:
        """Return a description of each hook that was declared for an event that Codex lacks."""
        diagnostics = (diagnostic for plugin in self._run.plugins for diagnostic in plugin.diagnostics)
        unsupported = (found for found in diagnostics if found.code == "unsupported" and "event" in found.data)
        return [*self._setup.settings.never_fired, *(str(LoadWarning.of(found)) for found in unsupported)]

    def notes(self) -> Iterator[str]:
        for warning in (*self.warnings, *self._skill_errors):
            if _TRUST_BYPASSED not in warning:
                yield f"Codex reports: {shorten(self.with_user_paths(warning), 400)}"
        for name, error in self._server_errors().items():
            yield f"the MCP server {name} did not connect: {shorten(error, 300)}"

    def session(self, offered_tools: Iterable[str]) -> Session:
        return Session(
            version=self.version,
            model=self.model,
            tools=tuple(dict.fromkeys([*offered_tools, "Agent", *self._names.mcp_portable.values()])),
            skills=tuple(self._names.skills),
            commands=tuple(self._names.skill_aliases),
            plugins=tuple(install.name for install in self._setup.installs),
            mcp_servers={_server_name(server): server.get("runtimeStatus") or "pending" for server in self.servers},
            mcp_errors=self._server_errors(),
            tool_aliases=self._names.tool_aliases,
            skill_aliases=self._names.skill_aliases,
            plugin_errors=tuple(map(self.with_user_paths, [*self._hook_errors, *self._skill_errors])),
        )

    def as_declared(self, command: str) -> str:
        """Return a hook's command as the author wrote it, without this run's path of the plugin."""
        return self._plugin_path.sub("${CLAUDE_PLUGIN_ROOT}", command)

    def with_user_paths(self, text: str) -> str:
        """Return `text` with the run's own paths replaced by those that the user knows."""
        roots = {install.marketplace: display_path(install.root) for install in self._setup.installs}
        text = self._run.with_user_paths(text)
        return self._plugin_path.sub(lambda match: roots.get(match[1] or match[2], match[0]), text)

    def _server_errors(self) -> dict[str, str]:
        failed = (server for server in self.servers if server.get("toolsError"))
        return {_server_name(server): self.with_user_paths(server["toolsError"]) for server in failed}


def _is_for_model(tool: Message) -> bool:
    """A server may keep a tool for its own user interface."""
    match tool:
        case {"_meta": {"ui": {"visibility": list(users)}}}:
            return "model" in users
    return True


def _errors_in(listing: Message) -> list[str]:
    return [f"{error['path']}: {error['message']}" for error in listing["errors"]]


def _plugin_of(server: Message) -> str:
    return str(server.get("pluginId") or "").partition("@")[0]


def _server_name(server: Message) -> str:
    return f"plugin:{_plugin_of(server)}:{server['name']}" if _plugin_of(server) else str(server["name"])
