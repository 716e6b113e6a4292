"""The loader serves CLIs that it was not written for, as sketches of their layouts show."""

from dataclasses import replace

import pytest

from dryrig.agents.loader.assembly import load
from dryrig.agents.plugin import InvalidManifest
from dryrig.agents.registry import profile_for
from support.layouts import DEFAULTS, HOOKS, SETTINGS, entry, manifest, markdown, server, table, write
from support.sketches import copilot_hooks, copilot_layout, gemini_hooks, gemini_layout

COPILOT = replace(profile_for("claude"), layout=copilot_layout.LAYOUT, hooks=copilot_hooks.HOOKS)
GEMINI = replace(profile_for("claude"), layout=gemini_layout.LAYOUT, hooks=gemini_hooks.HOOKS)
EXTENSION = {"gemini-extension.json": {"name": "kit", "version": "1.0.0"}}


def codes(plugin):
    return [fault.code for fault in plugin.faults]


def names(plugin):
    return [(kind, component.name) for kind, component in plugin.components()]


def test_copilot_loads_a_claude_plugin_unchanged(tmp_path):
    files = DEFAULTS | manifest() | {".mcp.json": {"mcpServers": {"db": server("${CLAUDE_PLUGIN_ROOT}/db.py")}}}
    plugin = load(write(tmp_path, files), COPILOT)
    assert (plugin.name, plugin.kind, codes(plugin)) == ("demo", "plugin", [])
    assert names(plugin) == [("skill", "s"), ("skill", "c"), ("agent", "demo:a")]
    assert [(hook.event, hook.plugin_root) for hook in plugin.hooks] == [("SessionStart", tmp_path)]
    assert [(db.tool_prefix, db.config["args"]) for db in plugin.mcp_servers] == [("db-", [f"{tmp_path}/db.py"])]


def test_copilot_drops_every_hook_of_a_plugin_for_a_prompt_hook_on_stop(tmp_path):
    hooks = {**table("start"), "Stop": [{"hooks": [{"type": "prompt", "prompt": "Done?"}]}]}
    plugin = load(write(tmp_path, DEFAULTS | {HOOKS: {"hooks": hooks}}), COPILOT)
    assert (plugin.hooks, [fault.code for fault in plugin.hook_load_failures]) == ([], ["hooks-file-void"])


def test_copilot_ignores_the_condition_of_a_hook(tmp_path):
    hooks = {"PreToolUse": [{"hooks": [entry(**{"if": "Bash(git *)"})]}]}
    plugin = load(write(tmp_path, {HOOKS: {"hooks": hooks}}), COPILOT)
    assert ([hook.condition for hook in plugin.hooks], codes(plugin)) == ([None], ["ignored-key"])


def test_copilot_reads_its_own_files_and_those_of_other_clis_in_a_project(tmp_path):
    files = {
        ".github/hooks/guard.json": {"version": 1, "hooks": {"preToolUse": [{"type": "command", "bash": "guard"}]}},
        SETTINGS: {"hooks": table("start")},
        ".github/skills/own/SKILL.md": markdown(),
        ".claude/skills/manual/SKILL.md": markdown("disable-model-invocation: true"),
        **dict.fromkeys(("AGENTS.md", "CLAUDE.md"), "Be brief."),
    }
    project = load(write(tmp_path, files), COPILOT)
    assert (project.kind, codes(project)) == ("project", [])
    assert [(hook.event, hook.command) for hook in project.hooks] == [
        ("PreToolUse", "guard"),
        ("SessionStart", "echo mark-start"),
    ]
    assert [(skill.name, skill.offered) for skill in project.skills] == [("own", True), ("manual", False)]
    assert [file.path.name for file in project.instructions] == ["AGENTS.md", "CLAUDE.md"]


def test_gemini_loads_an_extension(tmp_path):
    guard = {"type": "command", "command": "${extensionPath}/guard.sh", "timeout": 2000}
    files = {
        "gemini-extension.json": {"name": "kit", "version": "1.0.0", "mcpServers": {"db": server("${extensionPath}")}},
        HOOKS: {"hooks": {"BeforeTool": [{"hooks": [guard]}]}},
        "skills/folder/SKILL.md": markdown("name: greet"),
        "agents/a.md": markdown("name: reviewer"),
        "commands/note.toml": 'prompt = "Note {{args}}"',
        "GEMINI.md": "@more.md",
        "more.md": "Be brief.",
    }
    plugin = load(write(tmp_path, files), GEMINI)
    assert (plugin.name, plugin.kind, codes(plugin)) == ("kit", "plugin", [])
    assert names(plugin) == [("skill", "greet"), ("command", "note"), ("agent", "reviewer")]
    assert [(hook.event, hook.command, hook.timeout) for hook in plugin.hooks] == [
        ("PreToolUse", f"{tmp_path}/guard.sh", 2)
    ]
    assert [(db.tool_prefix, db.config["args"]) for db in plugin.mcp_servers] == [("mcp_db_", [str(tmp_path)])]
    assert [file.path.name for file in plugin.instructions] == ["GEMINI.md", "more.md"]


def test_gemini_says_which_parts_of_a_claude_plugin_it_leaves_out(tmp_path):
    hooks = {**table("start"), **table("guard", "PreToolUse")}
    plugin = load(write(tmp_path, DEFAULTS | EXTENSION | {HOOKS: {"hooks": hooks}}), GEMINI)
    assert ([hook.event for hook in plugin.hooks], names(plugin)) == (["SessionStart"], [("agent", "a")])
    assert sorted(codes(plugin)) == ["command-dropped", "misplaced", "skill-dropped", "unknown-event"]


def test_gemini_rejects_an_extension_without_a_version(tmp_path):
    with pytest.raises(InvalidManifest, match="rejects the whole plugin: the key 'version' is missing"):
        load(write(tmp_path, {"gemini-extension.json": {"name": "kit"}}), GEMINI)


def test_gemini_reads_only_its_own_settings_in_a_project(tmp_path):
    settings = {"hooks": table("own"), "mcpServers": {"db": server("db")}, "context": {"fileName": "AGENTS.md"}}
    files = {".gemini/settings.json": settings, SETTINGS: {"hooks": table("other")}, "AGENTS.md": "Be brief."}
    project = load(write(tmp_path, files), GEMINI)
    assert ([hook.command for hook in project.hooks], codes(project)) == (["echo mark-own"], [])
    assert [db.scope for db in project.mcp_servers] == ["project"]
    assert [file.text for file in project.instructions] == ["Be brief."]
