"""Plugins in git repositories, for the tests of `install: true`."""

import os
import subprocess

from support import hooks, write

MARKETPLACE = ".claude-plugin/marketplace.json"
MANIFEST = "plugins/demo/.claude-plugin/plugin.json"
HOOKS = "plugins/demo/hooks/hooks.json"
SCRIPT = "plugins/demo/hooks/start.sh"
DEMO = {
    MANIFEST: {"name": "demo", "version": "1.0.0"},
    HOOKS: hooks(SessionStart='"${CLAUDE_PLUGIN_ROOT}/hooks/start.sh"'),
    SCRIPT: "#!/bin/sh\necho house rule\n",
}


def git(folder, *arguments):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    command = ["git", *identity, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True).stdout.strip()


def repository(folder, files, links=None):
    """Commit the files, and return the folder of the plugin."""
    write(folder, files)
    for name, target in (links or {}).items():
        (folder / name).symlink_to(target)
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "-m", "Start")
    return folder / "plugins/demo"


def marketplace(**entry):
    plugins = [{"name": "demo", "source": "./plugins/demo", **entry}]
    return {MARKETPLACE: {"name": "shop", "owner": {"name": "Shop"}, "plugins": plugins}}
