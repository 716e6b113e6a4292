"""Plugins whose hooks need packages, and `dryrig deps`."""

import json
import os
from pathlib import Path

from support import dryrig, write

PEP_723 = '# /// script\n# dependencies = ["greet"]\n# ///\n'
PRINTS = "import greet\nprint(greet.VALUE)\n"


def plugin(folder, commands, files=None, *, as_project=False):
    """A plugin, or a project, with these commands as UserPromptSubmit hooks."""
    entries = [{"type": "command", "command": line} for line in ([commands] if isinstance(commands, str) else commands)]
    table = {"hooks": {"UserPromptSubmit": [{"hooks": entries}]}}
    if as_project:
        return write(folder, {".claude/settings.json": table, **(files or {})})
    return write(folder, {".claude-plugin/plugin.json": {"name": "p"}, "hooks/hooks.json": table, **(files or {})})


def fetch(*arguments, status=0):
    """Run the command, and return what it says about the last entry."""
    done = dryrig("deps", "--json", *arguments, cwd=Path.cwd())
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)["entries"][-1]


def snapshot(folder):
    """The size and time of everything in a folder."""
    paths = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in (*folders, *files))
    return {path: (path.lstat().st_size, path.lstat().st_mtime_ns) for path in paths}
