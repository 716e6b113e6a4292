"""Compares the hooks of two versions, which differ by replacements in their files."""

import json
from concurrent.futures import ThreadPoolExecutor

from dryrig import load_plugin
from dryrig.changes.hooks.api import compare_hooks
from dryrig.changes.versions import Versions
from support import write

COMMANDS = {"hook.sh": "bash", "hook.py": "python3", "hook.js": "node", "hook.pl": "perl"}


def entry(script, matcher="Bash", **fields):
    command = f'{COMMANDS[script]} "${{CLAUDE_PLUGIN_ROOT}}/hooks/{script}"'
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **fields}]}


def plugin(script, code, event="PreToolUse", matcher="Bash", **files):
    return {
        ".claude-plugin/plugin.json": '{"name": "demo"}',
        "hooks/hooks.json": json.dumps({"hooks": {event: [entry(script, matcher)]}}),
        f"hooks/{script}": code,
        **files,
    }


def edited(files, old, new):
    assert any(old in text for text in files.values())
    return {name: text.replace(old, new) for name, text in files.items()}


def compare(tmp_path, old, new, cli="claude", budget=0.4):
    roots = write(tmp_path / "old/demo", old), write(tmp_path / "new/demo", new)
    changed = frozenset(name for name in old | new if old.get(name) != new.get(name))
    with ThreadPoolExecutor(4) as pool:
        return compare_hooks(Versions(*(load_plugin(root, cli=cli) for root in roots), changed, pool, budget))


def of_kind(part, kind):
    return [change for change in part.changes if change.kind == kind]
