"""`dryrig audit` under Codex, and under both CLIs side by side."""

import json

import click
import pytest

from dryrig.audit.api import audit
from dryrig.reports.audit.terminal import audit_report
from support import dryrig, write
from support.portable_plugins import NARROWED, PORTABLE, UNPORTABLE, markdown, with_hooks

BOTH = "claude,codex"


def faults(result):
    return [finding for finding in result.findings if finding.severity != "note"]


@pytest.fixture(scope="module")
def unportable(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("audit") / "demo", UNPORTABLE)
    done = dryrig("audit", "demo", "--cli", BOTH, "--json", cwd=folder.parent)
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)


@pytest.mark.sandbox
def test_each_loss_is_reported_once_with_its_cause(unportable):
    expected = {
        "hooks/mute.sh": ("codex", "error", "exit status 2 when stderr is empty"),
        ".mcp.json": ("codex", "error", "${CLAUDE_PLUGIN_ROOT} in `args`, which Codex does not expand"),
        "hooks/bare.sh": ("codex", "error", '"deny" without a reason'),
        "hooks/ask.sh": ("codex", "error", 'does not support "ask"'),
        "hooks/stray.sh": ("codex", "error", 'no key "version"'),
        "hooks/path.sh": ("codex", "error", "apply_patch with only the patch"),
        "hooks/root.sh": ("codex", "error", "$CLAUDE_PROJECT_DIR"),
        "hooks/plain.sh": ("claude", "error", "plain stdout does not reach the model"),
        "hooks/hooks.json": ("codex", "warning", "no Notification event"),
        "agents/checker.md": ("codex", "warning", "cannot bring agents"),
        "commands/greet.md": ("codex", "warning", "$ARGUMENTS"),
    }
    found = [item for item in unportable["findings"] if item["severity"] != "note"]
    assert sorted(item["file"] for item in found) == sorted(expected), found
    for item in found:
        cli, severity, words = expected[item["file"]]
        assert (item["cli"], item["severity"], {item["cli"], item["works_in"]}) == (cli, severity, {"claude", "codex"})
        assert all(part in item["message"] for part in (words, "Claude Code", "Codex")), item
        assert item["fix"]


@pytest.mark.sandbox
def test_components_stand_side_by_side(unportable):
    rows = {}
    for item in unportable["components"]:
        rows.setdefault((item["row"], item["name"]), {})[item["cli"]] = item["status"]
    statuses = {name: (row["claude"], row["codex"]) for (_, name), row in rows.items()}
    assert statuses.pop("SubagentStart plain.sh") == ("broken", "working")
    assert list(statuses.values()) == [("working", "broken")] * 10


@pytest.mark.sandbox
def test_a_portable_plugin_raises_no_alarm(tmp_path):
    result = audit(write(tmp_path, PORTABLE), cli=BOTH, for_cases=True)
    assert (faults(result), result.exit_status(strict=True)) == ([], 0)
    assert [item.status for item in result.components] == ["working"] * 10
    assert {draft.cli for draft in result.plugins[0].drafts} == {"claude", "codex"}
    assert [draft.failure for draft in result.plugins[0].drafts if draft.failure] == []
    lines = list(map(click.unstyle, audit_report(result, 80)))
    assert "  working        working        MCP server notes" in lines
    assert max(map(len, lines)) <= 80


@pytest.mark.sandbox
def test_an_ignored_if_and_an_endless_stop_are_shown(tmp_path):
    found = {(item.code, item.cli): item for item in faults(audit(write(tmp_path, NARROWED), cli=BOTH))}
    assert found.keys() == {("ignored-key", "codex"), ("hook-stop-loop", "claude"), ("hook-stop-loop", "codex")}
    assert 'Codex ignores the hook\'s `if`, so it blocks Bash "ls"' in found["ignored-key", "codex"].message
    assert "never ends" in found["hook-stop-loop", "codex"].message


@pytest.mark.sandbox
def test_a_project_for_codex_alone(tmp_path):
    files = {
        ".codex/agents/checker.toml": 'name = "checker"\ndescription = "Checks."\ndeveloper_instructions = "Check."',
        ".codex/config.toml": '[mcp_servers.keyed]\ncommand = "python3"\nargs = ["keyed.py"]\n',
        "keyed.py": "import os\nos.environ['NOTES_API_KEY']",
        ".agents/skills/notes/SKILL.md": markdown("Use for notes."),
    }
    result = audit(write(tmp_path, files), cli="codex")
    assert {item.name: item.status for item in result.components} == {
        "notes": "working",
        "checker": "working",
        "keyed": "not-exercised",
    }
    assert faults(result) == []


@pytest.mark.sandbox
def test_codex_alone_shows_a_guard_that_sees_commands_but_no_paths(tmp_path):
    script = """text=$(sed -n 's/.*"file_path":"\\([^"]*\\)".*/\\1/p; s/.*"Bash".*"command":"\\([^"]*\\)".*/\\1/p')
case "$text" in *secrets.txt) echo 'That is off limits.' >&2; exit 2;; esac"""
    result = audit(write(tmp_path, with_hooks(("PreToolUse", "Bash|Write", "guard.sh", script))), cli="codex")
    found = {item.code: item.message for item in faults(result)}
    assert found.keys() == {"hook-misreads-input"}
    assert "on a file's change" in found["hook-misreads-input"]


def test_an_unknown_cli_is_bad_usage(tmp_path):
    done = dryrig("audit", ".", "--cli", "claude,codx", "--static", cwd=write(tmp_path, PORTABLE))
    assert (done.returncode, "did you mean 'codex'" in done.stderr) == (2, True)
