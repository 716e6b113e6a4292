"""Parts that are written out and never found. Only the files are read."""

import json

import pytest

from dryrig import load_plugin
from dryrig.audit.components import review
from support import hooks, write

KIT = {".claude-plugin/plugin.json": '{"name": "kit"}', "commands/go.md": "---\ndescription: Go\n---\nGo.\n"}
GREETING = hooks(SessionStart="echo hello")
GUARD = {"hooks/guard.sh": "jq .tool_input\n"}


def server(path):
    return {".mcp.json": json.dumps({"db": {"command": "sh", "env": {"DB": path}}}), "data.json": "{}"}


def with_arguments(root):
    return {"hooks/hooks.json": hooks(Stop={"type": "command", "command": "sh", "args": [f"{root}/hooks/guard.sh"]})}


def described(description):
    return {"skills/triage/SKILL.md": f"---\ndescription: {description}\n---\nSteps.\n"}


def project(command):
    return {".claude/settings.json": hooks("Bash", PreToolUse=command), **GUARD}


def reviewed(root, files):
    """The codes that the review adds to those of loading."""
    plugin = load_plugin(write(root, files))
    return [found.code for found in review(plugin) if found not in plugin.diagnostics]


@pytest.mark.parametrize(
    ("code", "broken", "sound"),
    [
        ("misplaced", KIT | {"hooks/mine.json": GREETING}, KIT | {"hooks/cursor.json": GREETING}),
        ("misplaced", KIT | GUARD, KIT | GUARD | {"README.md": "Add guard.sh to your settings."}),
        ("relative-path", project("sh hooks/guard.sh"), project('cd "$CLAUDE_PROJECT_DIR" && sh hooks/guard.sh')),
        ("relative-path", KIT | server("./data.json"), KIT | server("${CLAUDE_PLUGIN_ROOT}/data.json")),
        ("description-cut", KIT | described("Triage #alerts"), KIT | described("Triage alerts # keep it short")),
        (
            "unexpanded-variable",
            KIT | GUARD | with_arguments("$CLAUDE_PLUGIN_ROOT"),
            KIT | GUARD | with_arguments("${CLAUDE_PLUGIN_ROOT}"),
        ),
        (
            "ignored-in-plugin",
            KIT | {"CLAUDE.md": "Use pnpm."},
            KIT
            | {"CLAUDE.md": "Use pnpm.", "hooks/hooks.json": hooks(SessionStart='cat "$CLAUDE_PLUGIN_ROOT/CLAUDE.md"')},
        ),
    ],
)
def test_only_the_broken_twin_gets_a_warning(tmp_path, code, broken, sound):
    assert reviewed(tmp_path / "broken", broken) == [code]
    assert reviewed(tmp_path / "sound", sound) == []


@pytest.mark.parametrize(("cli", "is_reported"), [("claude", False), ("codex", True)])
def test_hooks_excuse_an_empty_skill_only_where_they_run(tmp_path, cli, is_reported):
    skill = f"---\ndescription: Guards\nhooks: {json.dumps(GREETING['hooks'])}\n---\n"
    plugin = load_plugin(write(tmp_path, KIT | {"skills/guard/SKILL.md": skill}), cli=cli)
    assert ("empty-body" in [found.code for found in review(plugin)]) == is_reported
