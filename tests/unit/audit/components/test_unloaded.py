"""The components that a diagnostic keeps from loading."""

import pytest

from dryrig.audit.components import load_for_audit, review, unloaded_components
from support.layouts import HOOKS, MANIFEST, entry, manifest, markdown, write

NOTIFICATION = {HOOKS: {"hooks": {"Notification": [{"hooks": [entry()]}]}}}


@pytest.mark.parametrize(
    ("cli", "files", "expected"),
    [
        ("claude", NOTIFICATION, []),
        ("codex", NOTIFICATION, [("hook", f"{HOOKS}:3", "broken")]),
        ("claude", {"hooks.json": {}}, [("hook", "hooks.json", "suspect")]),
        ("codex", {"agents/a.md": markdown()}, [("agent", "agents/a.md", "broken")]),
        ("codex", {"commands/a.md": "No front matter."}, [("command", "commands/a.md", "broken")]),
        ("claude", {MANIFEST: {"name": "a b"}, "agents/a.md": markdown()}, [("agent", "agents/a.md", "broken")]),
    ],
)
def test_unloaded_components(tmp_path, cli, files, expected):
    plugin = load_for_audit(write(tmp_path, manifest() | files), cli)
    assert [(found.kind, found.name, found.status) for found in unloaded_components(plugin, review(plugin))] == expected
