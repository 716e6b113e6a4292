"""Plugins that are broken in ways known from public bug reports, their fixed twins, and some that only look broken."""

import json
import shutil

import pytest

from dryrig.audit.api import audit
from support import DATA

pytestmark = [pytest.mark.sandbox, pytest.mark.usefixtures("without_battery")]

# The code of the one finding, and words of it that name the cause.
CAUSES = {
    "agent-allowed-tools-key": ("ignored-key", "'allowed-tools'"),
    "agent-hooks-ignored-in-plugin": ("ignored-in-plugin", "`hooks`"),
    "async-context-hook": ("hook-context-lost", "async"),
    "bad-entry-disables-siblings": ("plugin-rejected", "matcher"),
    "block-reason-on-stdout": ("hook-reason-lost", "stdout"),
    "command-shadows-skill": ("shadowed", "commands/notes.md"),
    "context-at-top-level": ("hook-context-lost", "top-level"),
    "context-over-10000-chars": ("hook-context-cut", "10,000"),
    "default-allow-skips-permissions": ("hook-approves-everything", "permission"),
    "exit-1-instead-of-2": ("hook-block-ignored", "exit status 1"),
    "guard-on-post-tool-use": ("hook-too-late", "PostToolUse"),
    "hooks-json-no-wrapper": ("plugin-rejected", 'outside the "hooks"'),
    "input-from-env-var": ("hook-unknown-variable", "CLAUDE_TOOL_INPUT"),
    "invented-decision-key": ("hook-block-ignored", '"action"'),
    "log-line-before-json": ("hook-block-ignored", "other text"),
    "manifest-agents-is-a-folder": ("plugin-rejected", "./agents/"),
    "matcher-permission-syntax": ("never-fires", "Bash(touch *)"),
    "mcp-agent-servers-ignored": ("ignored-in-plugin", "`mcpServers`"),
    "mcp-relative-path": ("relative-path", "./server.py"),
    "missing-exec-bit": ("not-executable", "hooks/hook.sh"),
    "missing-helper-fails-open": ("hook-missing-helper", "jsonpick"),
    "missing-hook-event-name": ("hook-block-ignored", "hookEventName"),
    "missing-script-blocks-everything": ("missing-script", "guard.py"),
    "misspelt-event": ("unknown-event", "PreToolCall"),
    "relative-hook-path": ("relative-path", "./hooks/hook.sh"),
    "single-quoted-plugin-root": ("single-quoted-root", "single quotes"),
    "skill-hidden-from-model": ("hidden", "disable-model-invocation"),
    "skill-invalid-yaml": ("bad-front-matter", "invalid YAML"),
    "skill-nested-too-deep": ("misplaced", "skills/notes/SKILL.md"),
    "skill-outside-skills-folder": ("misplaced", "skills/notes/SKILL.md"),
    "skills-root-file-hides-others": ("shadowed", "skills/SKILL.md"),
    "stop-hook-loop": ("hook-stop-loop", "stop_hook_active"),
    "system-message-meant-for-model": ("hook-context-lost", "systemMessage"),
    "timeout-fails-open": ("hook-timed-out", "timed out"),
    "unquoted-plugin-root": ("unquoted-root", "space"),
    "wrong-input-field": ("hook-unknown-field", "user_prompt"),
}


def audited(folder, tmp_path):
    """Audit a copy, so that its name gives nothing away."""
    result = audit(shutil.copytree(folder, tmp_path / "plugin"))
    return result, [finding for finding in result.findings if finding.severity != "note"]


@pytest.mark.parametrize("folder", sorted((DATA / "faults").iterdir()), ids=lambda folder: folder.name)
def test_a_broken_plugin_gets_one_finding_that_names_the_cause(folder, tmp_path):
    code, words = CAUSES[folder.name]
    result, faults = audited(folder / "broken", tmp_path)
    assert [fault.code for fault in faults] == [code]
    assert words in faults[0].message
    assert faults[0].fix
    assert faults[0].evidence
    assert (result.root / faults[0].file).is_file()
    assert result.plugins[0].status in ("broken", "suspect")
    if json.loads((folder / "scenario.json").read_text())["may_be_intended"]:
        assert faults[0].severity == "warning"


def distinct(folders):
    """Many faults are fixed into the very same plugin."""

    def content(folder):
        files = (path for path in folder.rglob("*") if path.is_file())
        return frozenset((path.relative_to(folder), path.stat().st_mode & 0o100, path.read_bytes()) for path in files)

    return sorted({content(folder): folder for folder in sorted(folders)}.values())


@pytest.mark.parametrize(
    "folder",
    distinct([*DATA.glob("faults/*/fixed"), *DATA.glob("healthy/*")]),
    ids=lambda folder: f"{folder.parent.name}-{folder.name}",
)
def test_a_working_plugin_gets_nothing_above_a_note(folder, tmp_path):
    result, faults = audited(folder, tmp_path)
    assert faults == []
    assert result.plugins[0].status == "working"
    assert result.exit_status(strict=True) == 0
