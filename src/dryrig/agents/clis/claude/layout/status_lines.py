"""How Claude Code finds the commands that draw its status lines."""

import contextlib
from typing import Any

from dryrig.agents.loader.common_format import MANIFEST_DECODING
from dryrig.agents.loader.layout import Loader
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput
from dryrig.files.documents import Document, KeyPath

_EVENTS = {"statusLine": "StatusLine", "subagentStatusLine": "SubagentStatusLine"}


def read_plugin_status_line(loader: Loader) -> None:
    """Add the status line of subagents, which is the only one that a plugin can set."""
    _add(loader, loader.manifest, ("settings", "subagentStatusLine"), in_plugin=True)
    for path in loader.existing("settings.json"):
        # Claude Code ignores a malformed file here.
        with contextlib.suppress(InvalidInput):
            _add(loader, loader.read_object(path, MANIFEST_DECODING), ("subagentStatusLine",), in_plugin=True)


def read_project_status_lines(loader: Loader, settings: Document) -> None:
    for key in _EVENTS:
        _add(loader, settings, (key,), in_plugin=False)


def _add(loader: Loader, document: Document, at: KeyPath, *, in_plugin: bool) -> None:
    """Add the status line that a document has at `at`, if any, in place of one that was read before."""
    entry: Any = document.data
    for key in at:
        entry = entry.get(key) if isinstance(entry, dict) else None
    if not (isinstance(entry, dict) and entry.get("type") == "command" and isinstance(entry.get("command"), str)):
        return
    event, lines = _EVENTS[str(at[-1])], loader.plugin.status_lines
    lines[:] = [line for line in lines if line.event != event]
    plugin_root, place = loader.root if in_plugin else None, document.place((*at, "command"))
    lines.append(Hook(event=event, command=entry["command"], plugin_root=plugin_root, origin=loader.root, place=place))
