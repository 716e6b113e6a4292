"""Hooks and servers that are written out, and that nothing makes the CLI load or find."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.plugin import Plugin
from dryrig.core.text import shorten
from dryrig.sandbox.trees import read_regular_file

_MOST_FILES, _SMALL_FILE = 200, 100_000
_CONFIGS = (".json", ".jsonc", ".json5", ".yaml", ".yml", ".toml")
_DECLARES_HOOKS = re.compile(rf"""\b(?:{"|".join(EVENTS)})["']?\s*[:=\]]""")
_IS_A_HOOK = re.compile(r"hookSpecificOutput|\btool_input\b|stop_hook_active")
_NOT_TO_BE_LOADED = re.compile(
    r"(?i)example|sample|template|snippet|schema|disabled|test|codex|cursor|gemini|copilot|settings|marketplace"
)
_OF_NO_HOOK = ("misplaced", "missing-path", "path-outside", "ignored-in-plugin", "ignored-key", "not-inspected")
_OWN_PATH = re.compile(r"(?:\./)?(?!package|tsconfig|pyproject)[a-z][\w./-]{1,100}\.\w+")
_BEFORE_ANY_CALL = ("Setup", "SessionStart")


def check_strays(folder: Folder, plugin: Plugin) -> None:
    """Only where none of a kind loads: beside one that does, a further file is likely there for another tool."""
    faults = [one for one in plugin.warnings if one.severity != "note"]
    if plugin.rejected or any(one.code in _OF_NO_HOOK or re.search("hook|event|mcp", one.code) for one in faults):
        return
    root = plugin.root
    texts = _texts(folder, (path for name in ("hooks", ".claude-plugin", "") for path in folder.entries(root / name)))
    texts = {path: text for path, text in texts.items() if not _NOT_TO_BE_LOADED.search(path.name)}
    configs = {path: text for path, text in texts.items() if path.suffix in _CONFIGS and path.name != "plugin.json"}
    strays: list[tuple[Path, str]] = []
    if not plugin.hooks and not os.path.exists(root / "hooks/hooks.json"):
        files = [path for path, text in configs.items() if _DECLARES_HOOKS.search(text) and "command" in text]
        strays += [(path, "these hooks never load; they belong in hooks/hooks.json") for path in files]
        scripts = [path for path in texts if path.parent.name == "hooks" and path.suffix != ".md" and not files]
        message = "this hook never runs, since nothing declares it; list it in hooks/hooks.json"
        strays += [(path, message) for path in scripts if _IS_A_HOOK.search(texts[path])][:1]
    if not plugin.mcp_servers:
        files = [path for path, text in configs.items() if "mcpServers" in text and "CLAUDE_PLUGIN_ROOT" in text]
        strays += [(path, "these servers never load; they belong in .mcp.json") for path in files]
    for path, message in strays:
        # Another tool's manifest may load it, and a manual may tell users to install it by hand.
        others = _texts(folder, (*root.glob(".*-plugin/plugin.json"), root / "README.md")).values()
        if not is_named(folder, plugin, path) and not any(path.name in text for text in others):
            folder.warn("misplaced", "warning", message, path)


def is_named(folder: Folder, plugin: Plugin, path: Path) -> bool:
    """Whether a component, or a script that a hook may run, has a use for the file."""
    written = [part.body for part in (*plugin.skills, *plugin.commands, *plugin.agents)]
    commands = " ".join(word for hook in plugin.hooks for word in (hook.command, *(hook.args or ())))
    scripts = (plugin.root / name for name in re.findall(r'PLUGIN_ROOT\}?"?/([\w./-]+)', commands))
    return any(path.name in text for text in (commands, *written, *_texts(folder, scripts).values()))


def check_relative_scripts(folder: Folder, plugin: Plugin) -> None:
    """A hook starts in the folder that the agent's shell is in, which is the project's root only until a `cd`."""
    for hook in (hook for hook in plugin.hooks if hook.kind == "command" and hook.event not in _BEFORE_ANY_CALL):
        try:
            words = [hook.command, *hook.args] if hook.args is not None else shlex.split(hook.command[:2_000])
        except ValueError:
            continue
        for word in words[:3] if "cd" not in words else ():
            is_relative = re.fullmatch(r"[\w.][\w./-]*", word) and re.search(r"/|\.(?:sh|py|[cm]?[jt]s|rb|pl)$", word)
            if is_relative and os.path.isfile(plugin.root / word):
                message = (
                    f"the {hook.event} hook does not find {shorten(word, 80)} once the agent has changed folder; "
                    f'write "$CLAUDE_PROJECT_DIR"/{shorten(word.removeprefix("./"), 80)}'
                )
                folder.warn("relative-path", "warning", message, hook.place or folder.root)
                break


def check_unexpanded_paths(folder: Folder, plugin: Plugin) -> None:
    """Paths that reach a program as they are written, with no shell or CLI to complete them."""
    for hook in (hook for hook in plugin.hooks if hook.args is not None):
        for word in (hook.command, *(hook.args or ())):
            if found := re.match(r"\$(CLAUDE_(?:PLUGIN_ROOT|PLUGIN_DATA|PROJECT_DIR))/\S*$", word):
                message = f"the {hook.event} hook has `args`, so no shell fills in ${found[1]}; write ${{{found[1]}}}"
                folder.warn("unexpanded-variable", "warning", message, hook.place or folder.root)
    for server in (server for server in plugin.mcp_servers if server.scope == "plugin"):
        env = server.config.get("env")
        for name, value in env.items() if isinstance(env, Mapping) else ():
            if _OWN_PATH.fullmatch(str(value)) and os.path.isfile(plugin.root / value):
                message = (
                    f"the MCP server {server.name!r} starts in the user's project, where the {value} of {name} is not; "
                    f"write ${{CLAUDE_PLUGIN_ROOT}}/{value.removeprefix('./')}"
                )
                folder.warn("relative-path", "warning", message, server.place or folder.root)


def _texts(folder: Folder, paths: Iterable[Path]) -> dict[Path, str]:
    files = (path for path in islice(paths, _MOST_FILES) if os.path.isfile(path) and folder.holds(path))
    return {path: read_regular_file(path, _SMALL_FILE) or "" for path in files}
