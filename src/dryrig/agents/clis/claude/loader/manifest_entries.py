"""The entries of a manifest that Claude Code checks strictly. One fault in them makes it reject the whole plugin."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from dryrig.agents.loader.fields import LoadError, check_fields
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.validation import convert, inside, reject_unknown_keys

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


def check_lsp_server(server: Any) -> None:
    """Raise InvalidInput for an invalid entry of `lspServers`."""
    _check_strictly(server, _LSP_SERVER, required=["command", "extensionToLanguage"])
    if " " in server["command"] and not server["command"].startswith("/"):
        raise LoadError("command: it must not contain spaces", path=("command",), fix="put the arguments into `args`")
    extensions = server["extensionToLanguage"]
    if not extensions or not all(name.startswith(".") and name != "." for name in extensions):
        cause = "extensionToLanguage: it needs at least one extension, and each starts with a dot, as in '.ts'"
        raise InvalidInput(cause, path=("extensionToLanguage",))


def check_monitors(monitors: Any) -> None:
    """Raise InvalidInput for an invalid list of `monitors`."""
    names = set()
    for index, monitor in enumerate(convert(monitors, list, "monitors")):
        with inside(index):
            _check_strictly(monitor, _MONITOR, required=["name", "command", "description"])
            if not re.fullmatch(r"always|on-skill-invoke:.+", monitor.get("when", "always")):
                raise InvalidInput("when: expected 'always' or 'on-skill-invoke:SKILL'", path=("when",))
            if monitor["name"] in names:
                raise InvalidInput(f"two monitors are named {shorten(monitor['name'], 80)!r}", path=("name",))
            names.add(monitor["name"])


def check_channel(channel: Any) -> None:
    """Raise InvalidInput for an invalid entry of `channels`."""
    _check_strictly(channel, _CHANNEL, required=["server"])
    for name, option in channel.get("userConfig", {}).items():
        with inside("userConfig", name):
            check_option(option)


def check_option(option: Any) -> None:
    """Raise InvalidInput for an invalid entry of `userConfig`."""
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


def _check_strictly(entry: Any, types: Mapping[str, Any], required: Collection[str]) -> None:
    check_fields(entry, types, required)
    reject_unknown_keys(entry, types)
