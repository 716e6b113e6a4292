"""Writes a plugin with one hook, and runs it as the explorer does."""

import json

from dryrig import load_plugin
from dryrig.explore.runner import Runner
from dryrig.explore.sources import Sources


def runner_for(folder, command, files=None, event="PreToolUse", matcher="*", sandboxed=True):
    hooks = {"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}}
    written = {".claude-plugin/plugin.json": '{"name": "demo"}', "hooks/hooks.json": json.dumps(hooks), **(files or {})}
    for name, text in written.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)
    plugin = load_plugin(folder)
    return Runner(plugin, plugin.hooks[0], Sources(folder), sandboxed=sandboxed)
