"""Repositories and results for the tests of `dryrig diff`."""

import os
import subprocess

from dryrig.changes.result import Change, Diff
from support import hooks, write

MANIFEST = ".claude-plugin/plugin.json"


def git(folder, *arguments):
    identity = {f"GIT_{who}_{what}": "t@example.test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **identity}
    command = ["git", "-c", "protocol.file.allow=always", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, files=None):
    """Commit all files, in a new repository if there is none, and return the folder."""
    write(folder, files or {})
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "change")
    return folder


def plugin(script="exit 0", event="PreToolUse", name="demo", at=""):
    """The files of a plugin with one hook."""
    files = {
        MANIFEST: {"name": name, "version": "1.0.0"},
        "hooks/hooks.json": hooks(**{event: "${CLAUDE_PLUGIN_ROOT}/hooks/hook.sh"}),
        "hooks/hook.sh": f"#!/bin/sh\n{script}\n",
    }
    return {f"{at}{path}": content for path, content in files.items()}


def marketplace(*entries):
    listed = [{"name": one, "source": f"./plugins/{one}"} if isinstance(one, str) else one for one in entries]
    return {".claude-plugin/marketplace.json": {"name": "shop", "owner": {"name": "team"}, "plugins": listed}}


def change(**fields):
    defaults = {"component": "hook Stop x.sh", "file": "x.sh", "kind": "context", "old": "", "new": "new"}
    return Change(**defaults | fields)


def result(changes=(), gaps=(), **fields):
    defaults = {"old": "HEAD", "new": ".", "cli": "claude", "changed_files": ["x.sh"], "runs": 4, "duration_ms": 5}
    return Diff(changes=sorted(changes, key=lambda one: one.rank), gaps=list(gaps), **defaults | fields)
