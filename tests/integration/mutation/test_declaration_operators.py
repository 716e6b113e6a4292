import dataclasses

import pytest

from dryrig import load_plugin
from dryrig.mutation.subjects import Subject
from support import hooks, write

SKILL = """---
description: Takes notes
hooks:
  PreToolUse:
    - matcher: Write
      hooks: [{type: command, command: 'test -f é || exit 2'}]
---
Write notes.
"""


def mutated(root, cli="claude"):
    """Yield each mutant with the plugin that it makes."""
    for mutant in list(Subject(root, cli, is_whole=True).mutants()):
        original = mutant.path.read_text()
        mutant.path.write_text(mutant.content())
        yield mutant, load_plugin(root, cli=cli)
        mutant.path.write_text(original)


def summary(plugin):
    return {
        *(f"{hook.event}({hook.matcher}) {hook.command_text}" for hook in (*plugin.hooks, *plugin.status_lines)),
        *(f"{item.name}: {item.description}: {item.body.strip()}" for _, item in plugin.components()),
        *(f"{kind} {rule}" for kind, rules in plugin.settings.get("permissions", {}).items() for rule in rules),
        *(f"server {server.name}" for server in plugin.mcp_servers),
        *(f"instructions {item.text}" for item in plugin.instructions if item.text),
        *plugin.faults,
    }


def test_each_mutant_of_a_project_changes_just_what_it_says(tmp_path):
    settings = hooks("Bash|Edit", PreToolUse={"type": "command", "command": "sh", "args": ["-c", "exit 2"]})
    settings["hooks"] |= hooks("*", Stop="true")["hooks"]
    settings |= {"permissions": {"deny": ["Bash(rm *)"], "allow": ["Bash(ls)"]}}
    settings |= {"statusLine": {"type": "command", "command": "date"}}
    files = {".claude/settings.json": settings, ".claude/skills/notes/SKILL.md": SKILL, "CLAUDE.md": "Be brief."}
    write(tmp_path, files | {".mcp.json": {"mcpServers": {"db": {"command": "cat"}}}})
    before = summary(load_plugin(tmp_path))

    changes = [(mutant.operator, *(before ^ summary(plugin))) for mutant, plugin in mutated(tmp_path)]

    guard, own = "PreToolUse(Bash|Edit) sh -c exit 2", "PreToolUse(Write) test -f é || exit 2"
    expected = [
        *(("drop-registration", one) for one in (guard, own, "Stop(*) true", "StatusLine(None) date", "server db")),
        ("break-matcher", guard, guard.replace("Bash|Edit", "a^")),
        ("break-matcher", own, own.replace("Write", "a^")),
        ("drop-matcher-alternative", guard, guard.replace("Bash|", "")),
        ("drop-matcher-alternative", guard, guard.replace("|Edit", "")),
        ("exit-2-to-1", guard, guard.replace("2", "1")),
        ("exit-2-to-1", own, own.replace("2", "1")),
        ("negate-condition", own, own.replace("||", "&&")),
        ("empty-component", "notes: Takes notes: Write notes.", "notes: Takes notes: "),
        ("empty-component", "instructions Be brief."),
        ("remove-rule", "deny Bash(rm *)"),
        ("remove-rule", "allow Bash(ls)"),
    ]
    assert sorted(map(sorted, changes)) == sorted(map(sorted, expected))


def test_a_codex_project_has_mutants_of_its_own_files(tmp_path):
    config = '[[hooks.PreToolUse]]\nmatcher = "Bash"\n[[hooks.PreToolUse.hooks]]\ntype = "command"\ncommand = "true"\n'
    rules = 'prefix_rule(\n  pattern=["rm"],\n  decision="forbidden",\n)\nprefix_rule(pattern=["ls"])\n'
    write(tmp_path, {".codex/config.toml": config, ".codex/rules/team.rules": rules})

    found = {
        mutant.change: (mutant.content(), [hook.matcher for hook in plugin.hooks])
        for mutant, plugin in mutated(tmp_path, "codex")
    }

    assert found["remove the PreToolUse hook `true`"][1] == []
    assert found["make the PreToolUse matcher `Bash` match nothing"][1] == ["a^"]
    assert found["remove the deny rule `rm`"][0] == 'prefix_rule(pattern=["ls"])\n'
    assert "ls" not in found["remove the allow rule `ls`"][0]


@pytest.mark.parametrize("name", ["hooks/guard.sh", "skills/notes/SKILL.md"])
def test_a_file_outside_the_plugin_is_not_mutated(tmp_path, name):
    files = {".claude-plugin/plugin.json": {"name": "p"}, "hooks/guard.sh": "exit 2", "skills/notes/SKILL.md": "Hi"}
    root = write(tmp_path / "p", files | {"hooks/hooks.json": hooks(Stop='sh "$CLAUDE_PLUGIN_ROOT/hooks/guard.sh"')})
    subject = Subject(root, "claude", is_whole=True)
    before = {mutant.path for mutant in subject.mutants()}
    (root / name).symlink_to((root / name).rename(tmp_path / "outside"))
    assert {mutant.path for mutant in dataclasses.replace(subject).mutants()} == before - {root / name}
