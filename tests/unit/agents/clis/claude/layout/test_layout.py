"""What load_plugin makes of a folder under Claude Code's layout."""

import json
import os
import pickle
from pathlib import Path, PurePath

import pytest

from dryrig import InvalidInput, load_plugin
from dryrig.agents.clis.claude.layout import LAYOUT
from dryrig.agents.loader import folder
from dryrig.agents.loader.front_matter import parse_markdown
from support.layouts import (
    DEFAULTS,
    HOOKS,
    MANIFEST,
    REJECTED_MANIFESTS,
    SETTINGS,
    entry,
    manifest,
    markdown,
    table,
    with_guard,
    write,
)

ROOT = "${CLAUDE_PLUGIN_ROOT}"


@pytest.fixture
def load(tmp_path):
    return lambda files: load_plugin(write(tmp_path / "demo", files))


def faults(plugin):
    return [warning.code for warning in plugin.warnings if warning.severity != "note"]


def only(plugin, code):
    (warning,) = [warning for warning in plugin.warnings if warning.code == code]
    return warning


def test_a_hook_keeps_what_was_written_and_where(load, tmp_path):
    written = {"type": "command", "command": f'echo "{ROOT}"', "if": "Bash(git *)", "timeout": 5, "async": True}
    http = {"type": "http", "url": "https://hooks.example/x", "headers": {"A": "b"}}
    plugin = load({HOOKS: {"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [written, http]}]}}})
    first, second = plugin.hooks
    assert (first.event, first.matcher, first.condition, first.timeout) == ("PreToolUse", "Bash", "Bash(git *)", 5)
    assert first.is_async
    assert first.plugin_root == first.origin == tmp_path / "demo"
    assert (first.command, first.resolved_command) == (written["command"], f'echo "{tmp_path}/demo"')
    assert json.dumps(written["command"]) in Path(first.place.file).read_text().split("\n")[first.place.line - 1]
    assert (second.kind, second.command, second.entry) == ("http", http["url"], http)
    assert plugin.warnings == []


def test_a_server_has_the_root_filled_in(load, tmp_path):
    (server,) = load({".mcp.json": {"my.db": {"command": "cat", "env": {"A": f"{ROOT}/a"}}}}).mcp_servers
    assert server.config["env"] == {"A": f"{tmp_path}/demo/a"}
    assert (server.name, server.tool_prefix) == ("my.db", "mcp__plugin_demo_my_db__")


def test_nothing_runs(load, tmp_path):
    touch = f"touch {tmp_path}/ran"
    hooks = {"hooks": {"SessionStart": [{"hooks": [entry(command=touch)]}]}}
    plugin = load({HOOKS: hooks, ".mcp.json": {"s": {"command": "sh", "args": ["-c", touch]}}})
    assert plugin.hooks
    assert plugin.mcp_servers
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("content", "cause"), REJECTED_MANIFESTS)
def test_a_rejected_manifest_names_file_line_and_cause(load, content, cause):
    with pytest.raises(InvalidInput, match=r"plugin\.json:\d+: Claude Code rejects") as raised:
        load({MANIFEST: content})
    assert cause in str(raised.value)


def test_an_ignored_key_names_its_line_and_the_nearest_key(load):
    warning = only(load(DEFAULTS | manifest(mcpServer="./x.json")), "ignored-key")
    assert warning.endswith("plugin.json:3: Claude Code ignores the key 'mcpServer'; did you mean 'mcpServers'?")
    copy = pickle.loads(pickle.dumps(warning))
    assert (copy, copy.code, copy.severity, copy.place.line) == (warning, "ignored-key", "warning", 3)


@pytest.mark.parametrize(
    ("files", "code", "text"),
    [
        ({}, "empty", "nothing loads"),
        (manifest(), "empty", "nothing loads"),
        (
            {".claude-plugin/marketplace.json": {"plugins": [{"source": "./x/a"}, {"name": "b"}]}},
            "marketplace",
            "x/a, b",
        ),
        ({f"plugins/a/{MANIFEST}": {"name": "a"}, "CLAUDE.md": "Hi."}, "marketplace", "plugins/a"),
        ({SETTINGS: with_guard({"hooks": [entry(timeout="5")]})}, "settings-void", "timeout: expected a number"),
        ({SETTINGS: '{"hooks": {}, // no\n}'}, "settings-void", "settings.json:1"),
        ({SETTINGS: {"hook": table("a")}}, "ignored-key", "did you mean 'hooks'"),
        ({SETTINGS: {"mcpServers": {}}}, "ignored-key", ".mcp.json"),
        ({".claude/hooks.json": {}}, "misplaced", ".claude/settings.json"),
        ({".claude/agents/a.md": markdown()}, "agent-dropped", "needs `name`"),
        (manifest() | {".claude-plugin/commands/a.md": "Hi."}, "misplaced", "belongs in commands"),
        (manifest() | {".claude-plugin/skills/a/SKILL.md": markdown()}, "misplaced", "skills/a/SKILL.md"),
        (manifest() | {"skills/a/skill.md": markdown()}, "misplaced", "skills/a/SKILL.md"),
        (manifest() | {"skills/a.md": markdown()}, "misplaced", "skills/a/SKILL.md"),
        (DEFAULTS | {"plugin.json": {"name": "x"}}, "misplaced", MANIFEST),
        (DEFAULTS | manifest(agents=[]), "not-listed", "agents/a.md"),
        (DEFAULTS | manifest(dependencies=["other"]), "needs-plugins", "other"),
        (manifest(skills="./link") | {"link": PurePath("..")}, "path-outside", "leads out"),
        ({HOOKS: with_guard({"hooks": [entry(matcher="Bash")]})}, "ignored-key", "belongs beside"),
        ({HOOKS: "\ufeff{}"}, "hooks-file-void", "byte-order mark"),
        ({"skills/a/SKILL.md": markdown().encode("utf-16")}, "wrong-encoding", "UTF-16"),
        ({"skills/a/SKILL.md": markdown(description="a --- b")}, "bad-front-matter", "SKILL.md:2: part of"),
        ({"skills/a/SKILL.md": "\n" + markdown()}, "bad-front-matter", "first character"),
        ({"skills/a/SKILL.md": markdown("allowed_tools: Read")}, "ignored-key", "'allowed-tools'"),
        ({".mcp.json": {"a": {"url": "https://mcp.example"}}}, "mcp-server-dropped", '"type": "http"'),
        ({HOOKS: with_guard({"hooks": [{"type": "prompt", "prompt": "Safe?"}]})}, "needs-model", "prompt hook"),
        ({HOOKS: {"hooks": {"Setup": [{"hooks": [{"type": "agent", "prompt": "?"}]}]}}}, "never-fires", "no agent"),
        (DEFAULTS | {"commands/skill.md": markdown()}, "shadowed", "hides 1 command (c.md)"),
        (DEFAULTS | {"settings.json": {"hooks": table("a")}}, "ignored-in-plugin", "hooks/hooks.json"),
        ({"CLAUDE.md": "Hi."}, "needs-model", "CLAUDE.md is followed"),
    ],
)
def test_warning(load, files, code, text):
    assert text in only(load(files), code)


@pytest.mark.parametrize(
    ("command", "codes"),
    [
        (f'"{ROOT}"/run.sh', ["not-executable"]),
        (f'A=1 node --no-warnings "{ROOT}/gone.js" x', ["missing-script"]),
        (f'cat | "{ROOT}/gone"', ["missing-script"]),
        (f'"{ROOT}/crlf.sh"', ["crlf-script"]),
        ('sh "$CLAUDE_PROJECT_DIR/run.sh"', ["relative-path"]),
        ("sh run.sh", ["relative-path"]),
        (f'sh "{ROOT}/run.sh" "{ROOT}/out.log"', []),
        (f'cd "{ROOT}" && sh run.sh', []),
        (f'[ -f "{ROOT}/gone.sh" ] && sh "{ROOT}/gone.sh"', []),
        (f"sh -c '{ROOT}/$NAME.sh'", []),
        (f'echo "a; {ROOT}/gone" # ; ./run.sh', []),
        ("./gradlew check", []),
    ],
)
def test_scripts_of_a_plugin(tmp_path, command, codes):
    files = {HOOKS: with_guard({"hooks": [entry(command=command)]}), "run.sh": "true", "crlf.sh": "#!/bin/sh\r\n"}
    (write(tmp_path, files) / "crlf.sh").chmod(0o755)
    assert faults(load_plugin(tmp_path)) == codes


@pytest.mark.parametrize(
    ("command", "code"), [('"$CLAUDE_PROJECT_DIR"/gone.sh', "missing-script"), (f"sh {ROOT}/a.sh", "no-plugin-root")]
)
def test_scripts_of_a_project(load, command, code):
    assert faults(load({SETTINGS: with_guard({"hooks": [entry(command=command)]})})) == [code]


def test_a_folder_that_is_both(load):
    shared = {"hooks": table("shared"), "permissions": {"deny": ["A"]}, "model": "a"}
    local = {"permissions": {"deny": ["A", "B"]}, "model": "b"}
    plugin = load(DEFAULTS | {SETTINGS: shared, ".claude/settings.local.json": local, "CLAUDE.md": "Hi."})
    assert [hook.plugin_root for hook in plugin.hooks] == [plugin.root, None]
    assert plugin.settings == shared | local
    assert "CLAUDE.md" in only(plugin, "project-only")
    assert "plugin_dir=" in only(plugin, "project-only")


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ([MANIFEST, "CLAUDE.md"], "plugin"),
        (["skills/a/SKILL.md", SETTINGS], "plugin"),
        (["commands/a.md"], "plugin"),
        ([".mcp.json"], "plugin"),
        ([".mcp.json", ".git/HEAD"], "project"),
        (["commands/README.md", "CLAUDE.md"], "project"),
        (["hooks/useThing.ts", "agents/a.py"], "project"),
        ([], "project"),
    ],
)
def test_layout_kind(tmp_path, names, kind):
    assert LAYOUT.kind_of(write(tmp_path, dict.fromkeys(names, ""))) == kind


@pytest.mark.parametrize("name", [HOOKS, ".mcp.json", "skills/a/SKILL.md", "agents/a.md", SETTINGS, "CLAUDE.md"])
def test_a_pipe_is_not_waited_for(tmp_path, name):
    (write(tmp_path, manifest() | {name: ""}) / name).unlink()
    os.mkfifo(tmp_path / name)
    assert any("not a regular file" in warning for warning in load_plugin(tmp_path).warnings)


def test_a_loop_of_links_ends(load):
    plugin = load({".claude/commands/a.md": "Hi.", ".claude/commands/loop": PurePath(".")})
    assert [command.name for command in plugin.commands] == ["a"]


def test_an_import_from_outside_is_not_read(load, tmp_path):
    (tmp_path / "private.md").write_text("Mine.")
    plugin = load({"CLAUDE.md": f"@../private.md @{tmp_path}/private.md"})
    assert [file.path.name for file in plugin.instructions] == ["CLAUDE.md"]


def test_too_many_files_are_rejected(load, monkeypatch):
    monkeypatch.setattr(folder, "MAX_ENTRIES", 10)
    with pytest.raises(InvalidInput, match="limit of 10 files"):
        load({f"commands/{number}.md": "" for number in range(11)})


def test_aliases_cannot_multiply_without_end():
    lines = ["a0: &a0 [x]", *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12))]
    assert len(str(parse_markdown(markdown("\n".join(lines)), "a.md").front_matter.data)) < 2000
