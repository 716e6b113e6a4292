"""How Claude Code reads a plugin's manifest and a marketplace: what it rejects, and what it only ignores."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from dryrig.agents.clis.claude.layout.mcp import check_server
from dryrig.agents.loader.common_format import MARKETPLACE, PLUGIN_ROOT, has_any, kind_of
from dryrig.agents.loader.fields import LoadError, as_list, check_fields, did_you_mean, is_url
from dryrig.agents.loader.folder import listed
from dryrig.agents.loader.layout import KeyTypes, Layout, Loader, MarketplaceFormat
from dryrig.core.edits import RemoveKey, replacing
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.validation import convert, inside, reject_unknown_keys
from dryrig.rules import layout, notes

_STRICT: dict[str, Any] = {
    "name": str,
    "version": str,
    "defaultEnabled": bool,
    "dependencies": list[str | dict[str, Any]],
    "userConfig": dict,
    "channels": list[dict[str, Any]],
    "settings": dict,
    "types": str,
}
# A wrong value for one of these keys is ignored, and the plugin loads.
_DESCRIPTIVE: dict[str, Any] = {
    **dict.fromkeys(("$schema", "displayName", "description", "homepage", "repository", "license"), str),
    **dict.fromkeys(("experimental", "metadata", "engines", "binaries", "network"), dict),
    "author": {"name": str, "email": str, "url": str},
    "keywords": list[str],
    "icon": Any,
}
# The keys that take paths, and how such a path must end.
_PATH_ENDINGS = {
    "skills": ("",),
    "commands": ("",),
    "agents": (".md",),
    "hooks": (".json",),
    "mcpServers": (".json", ".mcpb", ".dxt"),
    "lspServers": (".json",),
    "monitors": (".json",),
    "outputStyles": ("",),
    "themes": ("",),
    "workflows": ("",),
    "types": (".d.ts",),
}
_COMMAND: dict[str, Any] = {
    **dict.fromkeys(("source", "content", "description", "argumentHint", "model"), str),
    "allowedTools": list[str],
}
_TEXT = Annotated[str, Meta(min_length=1)]
_LSP_SERVER: dict[str, Any] = {
    "command": _TEXT,
    "args": list[_TEXT],
    "extensionToLanguage": dict[str, _TEXT],
    "transport": Literal["stdio", "socket"],
    "env": dict[str, str],
    "workspaceFolder": str,
    "maxRestarts": Annotated[int, Meta(ge=0)],
    **dict.fromkeys(("startupTimeout", "shutdownTimeout", "requestTimeout"), Annotated[int, Meta(gt=0)]),
    **dict.fromkeys(("restartOnCrash", "diagnostics"), bool),
    **dict.fromkeys(("initializationOptions", "settings"), Any),
}
_MONITOR: dict[str, Any] = dict.fromkeys(("name", "command", "description", "when"), _TEXT)
_CHANNEL: dict[str, Any] = {"server": _TEXT, "displayName": str, "userConfig": dict}
_OPTION: dict[str, Any] = {
    "type": Literal["string", "number", "boolean", "directory", "file"],
    **dict.fromkeys(("title", "description"), str),
    **dict.fromkeys(("required", "sensitive", "multiple"), bool),
    **dict.fromkeys(("min", "max"), float),
    "default": str | float | bool | list[str],
    "options": Annotated[list[Annotated[str, Meta(min_length=1, max_length=64)]], Meta(min_length=1)],
}
# The parts that dryrig does not read, by their key in the manifest, each with its default path.
_UNINSPECTED = {
    "lspServers": ".lsp.json",
    "workflows": "workflows",
    "monitors": "monitors/monitors.json",
    "themes": "themes",
}
_LIST_AGENTS = "list each file, or remove the key to load the agents/ folder"
_PROJECT_PARTS = (".mcp.json", ".claude/settings.json", ".claude/skills", ".claude/commands", ".claude/agents")


def check_manifest(cli: Layout, data: dict[str, Any], name: str) -> None:
    """Raise InvalidInput if Claude Code rejects the plugin."""
    check_fields(data, _STRICT, required=["name"])
    if not re.fullmatch(r"[^\s@:/\\]+", data["name"]) or not data["name"].isprintable():
        cause = f"name: {shorten(data['name'], 80)!r} must not be empty or contain spaces, '@', ':' or slashes"
        raise InvalidInput(cause, path=("name",))
    _check_parts(cli, data, _PATH_ENDINGS)
    if isinstance(experimental := data.get("experimental"), dict):
        with inside("experimental"):
            check_fields(experimental, {"evals": str | list[str]})
            _check_parts(cli, experimental, ("monitors", "themes", "outputStyles"))
    for index, channel in enumerate(data.get("channels", [])):
        with inside("channels", index):
            _check_strictly(channel, _CHANNEL, required=["server"])
            for key, option in channel.get("userConfig", {}).items():
                with inside("userConfig", key):
                    _check_option(option)
    for key, option in data.get("userConfig", {}).items():
        with inside("userConfig", key):
            if not re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII):
                raise InvalidInput(f"userConfig: {shorten(key, 80)!r} may contain only letters, digits and '_'")
            _check_option(option)


def _check_parts(cli: Layout, data: dict[str, Any], keys: Iterable[str]) -> None:
    for key in filter(data.__contains__, keys):
        value = data[key]
        with inside(key):
            if key == "agents" and as_list(value) in (["./agents"], ["./agents/"]):
                cause = f"agents: {as_list(value)[0]!r} must be a file that ends in .md"
                raise LoadError(cause, fix=_LIST_AGENTS, edits=[RemoveKey("", key)])
            if key == "monitors" and not isinstance(value, str):
                _check_monitors(value)
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    with inside(index):
                        _check_part(cli, key, item, in_list=True)
            else:
                _check_part(cli, key, value, in_list=False)


def _check_part(cli: Layout, key: str, value: Any, *, in_list: bool) -> None:
    takes_table = key in ("hooks", "mcpServers", "lspServers") or (key == "commands" and not in_list)
    if isinstance(value, str):
        _check_path(key, value)
    elif not isinstance(value, dict) or not takes_table:
        raise InvalidInput(f"{key}: expected a path such as './{key}', or a list of paths")
    elif key != "hooks":
        for name, entry in value.items():
            with inside(name):
                _check_named_entry(cli, key, name, entry)


def _check_named_entry(cli: Layout, key: str, name: str, entry: Any) -> None:
    if key == "lspServers":
        _check_lsp_server(entry)
    elif key == "mcpServers":
        if name == "mcpServers" and isinstance(entry, dict) and not {"command", "url"} & entry.keys():
            raise InvalidInput("the servers go directly in `mcpServers`, without a second `mcpServers` around them")
        check_server(cli, entry)
    else:
        check_fields(entry, _COMMAND)
        if bool(entry.get("source")) == bool(entry.get("content")):
            raise InvalidInput(f"the command {shorten(name, 80)!r} needs either `source` or `content`")
        if "source" in entry:
            _check_path(key, entry["source"])


def _check_path(key: str, path: str) -> None:
    is_bundle = key == "mcpServers" and path.endswith((".mcpb", ".dxt"))
    if not (path.startswith("./") or (key == "skills" and path == ".") or (is_bundle and is_url(path))):
        guess = None if path.startswith(("..", "/")) else "./" + path.removeprefix(PLUGIN_ROOT).lstrip("/")
        cause = f"{key}: the path {shorten(path)!r} must start with './'{did_you_mean(guess and shorten(guess))}"
        raise LoadError(cause, edits=replacing(path, guess))
    if not path.endswith(_PATH_ENDINGS[key]):
        fix = _LIST_AGENTS if key == "agents" else ""
        raise LoadError(f"{key}: {shorten(path)!r} must be a file that ends in {_PATH_ENDINGS[key][0]}", fix=fix)


def _check_lsp_server(server: Any) -> None:
    _check_strictly(server, _LSP_SERVER, required=["command", "extensionToLanguage"])
    if " " in server["command"] and not server["command"].startswith("/"):
        raise LoadError("command: it must not contain spaces", path=("command",), fix="put the arguments into `args`")
    extensions = server["extensionToLanguage"]
    if not extensions or not all(name.startswith(".") and name != "." for name in extensions):
        cause = "extensionToLanguage: it needs at least one extension, and each starts with a dot, as in '.ts'"
        raise InvalidInput(cause, path=("extensionToLanguage",))


def _check_monitors(monitors: Any) -> None:
    names = set()
    for index, monitor in enumerate(convert(monitors, list, "monitors")):
        with inside(index):
            _check_strictly(monitor, _MONITOR, required=["name", "command", "description"])
            if not re.fullmatch(r"always|on-skill-invoke:.+", monitor.get("when", "always")):
                raise InvalidInput("when: expected 'always' or 'on-skill-invoke:SKILL'", path=("when",))
            if monitor["name"] in names:
                raise InvalidInput(f"two monitors are named {shorten(monitor['name'], 80)!r}", path=("name",))
            names.add(monitor["name"])


def _check_option(option: Any) -> None:
    _check_strictly(option, _OPTION, required=["type", "title", "description"])
    if "options" not in option:
        return
    choices = option["options"]
    with inside("options"):
        if option["type"] != "string" or option.get("multiple") or option.get("sensitive"):
            raise InvalidInput("options: only a string that is neither `multiple` nor `sensitive` can have them")
        if len({choice.lower() for choice in choices}) < len(choices):
            raise InvalidInput("options: a value is listed twice, whatever its letter case")
        for choice in choices:
            if choice != choice.strip() or any(unicodedata.category(letter) == "Cc" for letter in choice):
                raise InvalidInput(f"options: {choice!r} has a control character, or a space at one end")
    if "default" in option and option["default"] not in choices:
        cause = f"default: {shorten(repr(option['default']), 80)} is not one of the `options`"
        raise InvalidInput(cause, path=("default",))
    if "default" not in option and not option.get("required"):
        raise InvalidInput('a field with `options` needs a `default` among them, or "required": true')


def _check_strictly(entry: Any, types: KeyTypes, required: Collection[str]) -> None:
    check_fields(entry, types, required)
    reject_unknown_keys(entry, types)


def lint_manifest(loader: Loader) -> None:
    """Report what a valid manifest leaves without effect, and the parts that dryrig does not read."""
    if loader.plugin.kind != "plugin":
        return
    document, data = loader.manifest, loader.manifest.data
    loader.report_unknown_keys(document, (), data, {*_STRICT, *_DESCRIPTIVE, *_PATH_ENDINGS})
    for key in filter(_DESCRIPTIVE.__contains__, data):
        try:
            _check_descriptive(key, data[key])
        except InvalidInput as error:
            effect = "Claude Code ignores this value, and earlier versions reject the plugin"
            loader.report_error(layout.IGNORED_VALUE, effect, error, document.place((key,)))
    for key in filter(data.__contains__, ("commands", "agents")):
        unread = [path for path in loader.walk(loader.root / key) if path not in loader.seen]
        if names := [loader.relative(path) for path in unread if path.name.lower().endswith(".md")]:
            message = f"`{key}` replaces the folder {key}/, so these do not load: {listed(names)}"
            loader.report(layout.NOT_LISTED, message, document.place((key,)))
    _note_uninspected(loader)
    if data.get("dependencies"):
        message = f"the plugin loads only if the plugins that it depends on are installed: {listed(dependencies(data))}"
        loader.report(notes.NEEDS_PLUGINS, message, document.place(("dependencies",)), severity="warning")
    if data.get("defaultEnabled") is False:
        message = "defaultEnabled is false, so nothing in the plugin loads until `enabledPlugins` in settings names it"
        loader.report(notes.DISABLED_BY_DEFAULT, message, document.place(("defaultEnabled",)), severity="warning")


def dependencies(manifest: dict[str, Any]) -> list[str]:
    """Return the names of the plugins that a manifest depends on."""
    return [str(entry.get("name") if isinstance(entry, dict) else entry) for entry in manifest.get("dependencies", ())]


def _check_descriptive(key: str, value: Any) -> None:
    check_fields({key: value}, _DESCRIPTIVE)
    if key == "author" and not value.get("name"):
        raise InvalidInput("author: it needs a `name`")
    if key == "homepage" and not is_url(value):
        raise InvalidInput("homepage: not a URL")


def _note_uninspected(loader: Loader) -> None:
    data, experimental = loader.manifest.data, loader.manifest.data.get("experimental")
    for key, default in _UNINSPECTED.items():
        list(loader.declared_paths(key))  # This reports the paths that are missing.
        message = f"dryrig does not list or check a plugin's {key}"
        if data.get(key) or (isinstance(experimental, dict) and experimental.get(key)):
            at = (key,) if key in data else ("experimental", key)
            loader.report(notes.NOT_INSPECTED, message, loader.manifest.place(at))
        elif os.path.exists(loader.root / default):
            loader.report(notes.NOT_INSPECTED, message, loader.root / default)


def _check_marketplace(data: dict[str, Any]) -> None:
    owner = dict.fromkeys(("name", "email", "url"), str)
    types = {"name": str, "owner": owner, "plugins": list, "metadata": dict, "description": str, "version": str}
    check_fields(data, types, required=["name", "owner", "plugins"])
    if not data["owner"].get("name"):
        raise InvalidInput("its owner needs a `name`", path=("owner",))
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", data["name"]) or ".." in data["name"]:
        cause = "its name must start with a letter or digit, and contain only a-z, A-Z, digits, - _ and single dots"
        raise InvalidInput(f"{cause}, as in my-marketplace", path=("name",))


def _normalize_source(data: dict[str, Any], source: Any) -> Any:
    """A path that does not start with `./` is inside the folder that `metadata.pluginRoot` names."""
    base = data["metadata"].get("pluginRoot") if isinstance(data.get("metadata"), dict) else None
    if isinstance(source, str) and isinstance(base, str) and source != "." and not source.startswith("./"):
        return Path(base, source)
    return source


MARKETPLACE_FORMAT = MarketplaceFormat(
    files=(MARKETPLACE,),
    is_project=lambda root: kind_of(root) == "project" and has_any(root, *_PROJECT_PARTS),
    check=_check_marketplace,
    normalize_source=_normalize_source,
)
