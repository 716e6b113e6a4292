"""What reading alone shows under Codex, and under both CLIs side by side."""

import pytest

from dryrig.audit.api import audit
from support import hooks, write
from support.portable_plugins import PORTABLE, UNPORTABLE, markdown, with_hooks

BOTH = "claude,codex"


def faults(result):
    return [finding for finding in result.findings if finding.severity != "note"]


def test_reading_alone_shows_the_commonest_losses(tmp_path):
    found = {item.file: item.works_in for item in faults(audit(write(tmp_path, UNPORTABLE), cli=BOTH, static=True))}
    assert {found[file] for file in ("hooks/mute.sh", "hooks/root.sh", ".mcp.json", "agents/checker.md")} == {"claude"}


@pytest.mark.parametrize(
    "script",
    [
        "jq -r .tool_input.file_path >a\njq -r .tool_input.command <a",
        'cd "${CLAUDE_PROJECT_DIR:-.}"',
        """python3 -c 'import os; os.environ.get("CLAUDE_PROJECT_DIR", ".")'""",
        "make check || exit 2",
    ],
)
def test_a_hook_that_provides_for_both_is_not_blamed(script, tmp_path):
    write(tmp_path, with_hooks(("PreToolUse", "Write", "guard.sh", script)))
    assert [item.message for item in faults(audit(tmp_path, cli=BOTH, static=True)) if item.works_in] == []


def test_a_project_loses_parts_in_both_directions(tmp_path):
    files = {".claude/settings.json": hooks(Stop="true"), ".agents/skills/notes/SKILL.md": markdown("Use for notes.")}
    found = {(item.file, item.cli) for item in faults(audit(write(tmp_path, files), cli=BOTH, static=True))}
    assert found == {(".claude/settings.json", "codex"), (".agents/skills/notes/SKILL.md", "claude")}


def test_codex_reads_its_own_marketplace_and_holds_it_to_the_manifests(tmp_path):
    entries = [{"name": name, "source": {"source": "local", "path": "./plugins/demo"}} for name in ("demo", "other")]
    write(tmp_path, {".agents/plugins/marketplace.json": {"name": "shop", "plugins": entries}})
    write(tmp_path / "plugins/demo", PORTABLE)
    result = audit(tmp_path, cli="codex", static=True)
    assert [item.name for item in result.plugins] == ["demo", "other"]
    assert [item.code for item in faults(result)] == ["bad-listing"]
