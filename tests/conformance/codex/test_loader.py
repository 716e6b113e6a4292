"""load_plugin against what the real Codex installs, lists and runs."""

import os

import pytest

from dryrig import InvalidInput, RunError, load_plugin, run_agent
from support import hooks, write

CLAUDE, CODEX = ".claude-plugin/plugin.json", ".codex-plugin/plugin.json"


def skill(name=None, description="Does it.", extra="", body="Do it."):
    header = f"name: {name}\n" * bool(name) + f"description: {description}\n" * bool(description)
    return f"---\n{header}{extra}---\n{body}\n"


def marking(mark, **keys):
    return hooks(SessionStart={"type": "command", "command": f"echo mark-{mark}", **keys})


def servers(*names):
    return {name: {"command": "true", "args": [name]} for name in names}


USUAL = {
    "hooks/hooks.json": marking("usual"),
    "skills/a/SKILL.md": skill(),
    "commands/c.md": skill(),
    ".mcp.json": {"mcpServers": servers("usual")},
    "x/hooks.json": marking("other"),
    "x/b/SKILL.md": skill(),
    "x/servers.json": servers("other"),
    "y/k.md": skill(),
}
SKILLS = {
    "named": skill("other-name"),
    "no-description": skill("n", None),
    "no-header": "Do it.",
    "colon": skill(None, "Use when: it rains"),
    "group/deep": skill(),
    "1/2/3/4/5/six": skill(),
    "1/2/3/4/5/6/seven": skill(),
    ".hidden": skill(),
    "long": skill("l" * 65),
    "bom": "\ufeff" + skill(),
    "crlf": skill().replace("\n", "\r\n"),
    "hint": skill(extra="argument-hint: [a] [b]\n"),
    "list": skill(None, "[a, b]"),
    "twice": skill(extra="description: Again.\n"),
    "dashes": skill(None, "a --- b"),
    "late": "\n" + skill(),
    "quoted": skill(None, '"a" b'),
    "folded": skill(None, '"a\nb"'),
    "metadata": skill(extra="metadata: x\n"),
    "manual": skill(extra="disable-model-invocation: true\n"),
    "private": skill(),
}
COMMANDS = {
    "group/Deep_One": skill(),
    "README": skill(),
    "no-header": "Do it.",
    "arguments": skill(body="Do $ARGUMENTS."),
    "price": skill(body="It costs $5."),
    "inline": skill(body="See !`ls`."),
    "mention": skill(body="See @notes.txt."),
    "address": skill(body="Write to jo@example.test."),
    "template": skill(body="Say {{this}}."),
    "hint": skill(extra="argument-hint: [a] [b]\n"),
    "a-b": skill(),
    "a/b": skill(),
    "fits": skill(body="x" * 3816),
    "over": skill(body="x" * 3817),
}
PLUGINS = {
    "components": {
        CLAUDE: {"name": "demo", "author": 3},
        **{f"skills/{name}/SKILL.md": text for name, text in SKILLS.items()},
        "skills/private/agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n",
        "skills/lower/skill.md": skill(),
        "SKILL.md": skill("root"),
        **{f"commands/{name}.md": text for name, text in COMMANDS.items()},
        "hooks/hooks.json": {"hooks": {**marking("a", **{"if": "Bash(x)"})["hooks"], "Notification": 3}},
        ".mcp.json": {**servers("a-b"), "bad": {"command": "true", "args": "x"}, "both": {"command": "x", "url": "y"}},
    },
    "own-manifest": {
        **USUAL,
        CLAUDE: {"name": "demo"},
        CODEX: {"name": "demo", "hooks": "./x/hooks.json", "skills": "./x", "mcpServers": "./x/servers.json"},
    },
    "inline": {
        **USUAL,
        CLAUDE: {"name": "demo", "hooks": [marking("in")], "mcpServers": servers("in"), "commands": "./y"},
    },
    "unusable-paths": {
        **USUAL,
        CLAUDE: {
            "name": "demo",
            "hooks": marking("in")["hooks"],
            "skills": "x",
            "mcpServers": ["./x"],
            "commands": "y",
        },
    },
    "no-manifest": USUAL,
    "open-format": {
        **USUAL,
        "skills/group/deep/SKILL.md": skill(),
        "plugin.json": {"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json", "name": "demo"},
    },
}
PROJECT = {
    ".codex/hooks.json": marking("json"),
    ".codex/config.toml": (
        'hooks.SessionStart = [{hooks = [{type = "command", command = "echo mark-toml"}]}]\n'
        'mcp_servers.own.command = "true"\n'
    ),
    ".claude/settings.json": marking("claude"),
    ".agents/skills/a/SKILL.md": skill(),
    ".codex/skills/b/SKILL.md": skill(),
    ".codex/skills/d/SKILL.md": skill(),
    f".codex/skills/d/{CLAUDE}": {"name": "owner"},
    ".claude/skills/c/SKILL.md": skill(),
    ".mcp.json": {"mcpServers": servers("claude")},
    "AGENTS.override.md": "mark-override",
    "AGENTS.md": "mark-agents",
    "CLAUDE.md": "mark-memory",
}


def compare(plugin, trace):
    skills, request = plugin.skills + plugin.commands, trace.model_requests[0]
    assert {part.name for part in skills} == set(trace.session.skills)
    assert {part.name: part.description for part in skills if part.offered} == request.skills
    assert {part.name for part in plugin.mcp_servers} == {name.rpartition(":")[2] for name in trace.session.mcp_servers}
    texts = [*(hook.command for hook in plugin.hooks), *(file.text for file in plugin.instructions)]
    assert {text.split()[-1] for text in texts} == {word for word in request.text.split() if word.startswith("mark-")}


@pytest.mark.parametrize("name", PLUGINS)
def test_a_plugin_has_the_same_parts(name, tmp_path):
    root = write(tmp_path / "demo", PLUGINS[name])
    if name == "components":
        os.symlink("../x", write(root, {"x/SKILL.md": skill()}) / "skills/linked")
    compare(
        load_plugin(root, cli="codex"), run_agent("hello", cli="codex", plugin_dir=root, sandbox=False, strict=False)
    )


def test_a_project_has_the_same_parts(tmp_path):
    root = write(tmp_path, PROJECT)
    compare(load_plugin(root, cli="codex"), run_agent("hello", cli="codex", plugin=root, sandbox=False))


@pytest.mark.parametrize(
    "document",
    [
        {**marking("a"), "$schema": "x"},
        marking("a", timeout=1.5),
        hooks(Stop={"type": "http", "url": "http://x.test/"}),
    ],
    ids=["unknown-key", "fraction", "http"],
)
def test_a_file_that_codex_rejects_is_void(document, tmp_path):
    root = write(tmp_path, {CLAUDE: {"name": "demo"}, "hooks/hooks.json": document})
    plugin = load_plugin(root, cli="codex")
    assert (plugin.hooks, [part.code for part in plugin.hook_load_failures]) == ([], ["hooks-file-void"])
    with pytest.raises(RunError, match="failed to parse"):
        run_agent("hello", cli="codex", plugin_dir=root, sandbox=False)


def test_a_manifest_that_codex_rejects_is_rejected(tmp_path):
    root = write(tmp_path, {CLAUDE: {"name": "demo", "keywords": "x"}, "skills/a/SKILL.md": skill()})
    with pytest.raises(InvalidInput, match=r"plugin\.json:3: Codex rejects the whole plugin"):
        load_plugin(root, cli="codex")
    with pytest.raises(RunError, match="did not load the plugin"):
        run_agent("hello", cli="codex", plugin_dir=root, sandbox=False)
