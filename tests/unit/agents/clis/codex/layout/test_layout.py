"""What load_plugin says about the parts that Codex ignores."""

import pytest

from dryrig import load_plugin
from support import hooks, write
from support.portable_plugins import PORTABLE, markdown

MANIFEST = {".claude-plugin/plugin.json": {"name": "demo"}, "skills/a/SKILL.md": markdown("Does it.")}
AGENT = 'name = "checker"\ndescription = "Checks."\ndeveloper_instructions = "Check it."\n'


def in_plugin(**commands):
    return {**MANIFEST, "hooks/hooks.json": hooks(**commands)}


def server(**config):
    return {**MANIFEST, "s.py": "", ".mcp.json": {"mcpServers": {"s": config}}}


def command(**keys):
    return {"type": "command", "command": "true", **keys}


CASES = {
    "agent": ({**MANIFEST, "agents/x.md": markdown("Checks.", name="x")}, "unsupported", "agents/x.md"),
    "event": (in_plugin(Notification="true"), "unsupported", "no Notification event"),
    "typo": (in_plugin(PreTooluse="true"), "unknown-event", "did you mean 'PreToolUse'"),
    "prompt": (in_plugin(Stop={"type": "prompt", "prompt": "Done?"}), "hook-dropped", "no prompt hook"),
    "if": (in_plugin(PreToolUse=command(**{"if": "Bash(git *)"})), "ignored-key", "ignores the key 'if'"),
    "args": (in_plugin(PreToolUse=command(args=["x"])), "ignored-key", "runs without them"),
    "matcher": (in_plugin(matcher="Read", PreToolUse="true"), "never-fires", "no Read tool"),
    "project-dir": (in_plugin(Stop='"$CLAUDE_PROJECT_DIR"/x.sh'), "unset-variable", "${CLAUDE_PROJECT_DIR:-$PWD}"),
    "script": (in_plugin(Stop="'${PLUGIN_ROOT}/x.sh'"), "missing-script", "x.sh, which does not exist"),
    "root": (server(command="python3", args=["${CLAUDE_PLUGIN_ROOT}/s.py"]), "unexpanded-variable", "goes missing"),
    "secret": (server(command="srv", env={"KEY": "${KEY}"}), "unexpanded-variable", "list KEY in `env_vars`"),
    "relative": (server(command="python3", args=["s.py"]), "relative-path", '"cwd": "."'),
    "headers": (server(url="http://x.test/", headers={"A": "b"}), "ignored-key", "http_headers"),
    "arguments": ({**MANIFEST, "commands/c.md": markdown("C.", "Do $1.")}, "command-dropped", "c.md:4"),
    "manual": (
        {**MANIFEST, "skills/a/SKILL.md": markdown("A.", **{"disable-model-invocation": "true"})},
        "unsupported",
        "allow_implicit_invocation",
    ),
    "replaced": (
        {**MANIFEST, ".claude-plugin/plugin.json": {"name": "demo", "skills": "./x"}, "x/b/SKILL.md": markdown("B.")},
        "not-listed",
        "skills/a/SKILL.md",
    ),
    "settings": ({"AGENTS.md": "Hi", ".claude/settings.json": hooks(Stop="true")}, "hook-dropped", ".codex/hooks.json"),
    "memory": ({".codex/hooks.json": hooks(Stop="true"), "CLAUDE.md": "Hi"}, "unsupported", "CLAUDE.md"),
    "project-skill": (
        {"AGENTS.md": "Hi", ".claude/skills/a/SKILL.md": markdown("A.")},
        "unsupported",
        ".agents/skills",
    ),
    "long": ({"AGENTS.md": "x" * 40_000}, "instructions-cut", "32,768 bytes"),
    "import": ({"AGENTS.md": "@more.md\n", "more.md": "Hi"}, "unsupported", "does not expand @more.md"),
    "config": (
        {"AGENTS.md": "Hi", ".codex/config.toml": "[mcp_servers.s]\nargs = 1\n"},
        "settings-void",
        "config.toml:1",
    ),
    "decimal-limit": (in_plugin(Stop=command(additionalContextLimit=5.0)), "hooks-file-void", "no decimal point"),
    "decimal-size": (
        {"AGENTS.md": "Hi", ".codex/config.toml": "project_doc_max_bytes = 5.0"},
        "settings-void",
        "no decimal point",
    ),
    "bad-agent": (
        {"AGENTS.md": "Hi", ".codex/agents/x.toml": 'name = "x"'},
        "agent-dropped",
        "'description' is missing",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_one_fault_gives_one_warning(name, tmp_path):
    files, code, words = CASES[name]
    (fault,) = load_plugin(write(tmp_path, files), cli="codex").faults
    assert (fault.code, words in fault) == (code, True), fault


def test_a_portable_plugin_has_no_fault(tmp_path):
    plugin = load_plugin(write(tmp_path, PORTABLE), cli="codex")
    assert plugin.faults == []
    assert [part.name for part in plugin.skills + plugin.commands] == ["demo:notes", "demo:source-command-greet"]
    assert [server.tool_prefix for server in plugin.mcp_servers] == ["mcp__notes__"]


def test_a_project_with_a_counterpart_for_each_file_has_no_fault(tmp_path):
    files = {
        **dict.fromkeys((".claude/settings.json", ".codex/hooks.json"), hooks(Stop="true")),
        **dict.fromkeys((".claude/skills/a/SKILL.md", ".agents/skills/a/SKILL.md"), markdown("A.")),
        ".claude/agents/checker.md": markdown("Checks.", name="checker"),
        ".codex/agents/checker.toml": AGENT,
        "CLAUDE.md": "@AGENTS.md",
        "AGENTS.md": "Be brief.",
    }
    project = load_plugin(write(tmp_path, files), cli="codex")
    assert (project.kind, project.faults) == ("project", [])
    assert [part.name for part in project.skills + project.agents] == ["a", "checker"]
    assert [file.text for file in project.instructions] == ["Be brief."]
