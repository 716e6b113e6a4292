"""Checks for a local MCP server that relies on a working folder, which Claude Code does not give it."""

import os
import re
from pathlib import Path

from dryrig.agents.loader.common_format import PLUGIN_ROOT
from dryrig.agents.loader.layout import Loader
from dryrig.agents.loader.mcp import server_subject
from dryrig.agents.plugin import McpServer
from dryrig.core.text import shorten
from dryrig.rules import startup

# What other clients call the folder in which a server starts. Claude Code always starts it in the user's project.
_FOLDER_KEYS = ("cwd", "workingDirectory", "working_directory", "workdir")

_BASE = re.compile(r"\$\{\w+(?::-[^}]*)?\}/*")
_NAMES_FOLDER = re.compile(r"--(?:directory|project|prefix|cwd|manifest)|-C$|[$/]")
# These start a program that the files of the current folder define.
_PROJECT_FILES = {
    **dict.fromkeys(("uv", "poetry", "pdm"), "pyproject.toml"),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "package.json"),
    "cargo": "Cargo.toml",
    "go": "go.mod",
}


def check_folder(loader: Loader, server: McpServer) -> str | None:
    """Report a server that finds its own files only from the folder that it asks for. Return the key, if so."""
    key = next((key for key in _FOLDER_KEYS if isinstance(server.config.get(key), str)), None)
    if key is None:
        return None
    folder = Path(os.path.normpath(loader.root / _BASE.sub("", server.config[key], count=1)))
    words = [server.config["command"], *server.config.get("args", [])]
    names = [word for word in words if not word.startswith(("-", "/", "$")) and re.search(r"\w[./]\w|^\./", word)]
    if "-m" in words[:-1]:
        module = words[words.index("-m") + 1].partition(".")[0]
        names += [module, f"{module}.py"]
    if {"run", "start"} & {*words} and not any(map(_NAMES_FOLDER.match, words)):
        names.append(_PROJECT_FILES.get(words[0], ""))

    def is_only_there(name: str) -> bool:
        is_in_project = server.scope == "project" and os.path.exists(loader.root / name)
        return loader.contains(folder / name) and os.path.exists(folder / name) and not is_in_project

    needed = next(filter(is_only_there, filter(None, names)), None)
    on_path = "-m" in words and "PYTHONPATH" in server.config.get("env", {})
    if needed is None or on_path:
        return None
    root = PLUGIN_ROOT if server.scope == "plugin" else "."
    right = os.path.join(root, os.path.relpath(folder / needed, loader.root))
    fix = f"give the program the folder {os.path.dirname(right)}, in an argument or a variable such as PYTHONPATH"
    message = (
        f"{server_subject(server.name)} does not find {shorten(needed, 80)}: "
        f"Claude Code ignores `{key}`, and starts the server in the user's project"
    )
    if needed in words and "-m" not in words:
        loader.report(startup.RELATIVE_PATH, message, server.place, fix=f"write {right}", swap=(needed, right))
    else:
        # The program may also be installed, and then starts from any folder.
        loader.report(startup.RELATIVE_PATH, message, server.place, severity="warning", fix=fix)
    return key
