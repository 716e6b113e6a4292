"""Faults from public reports and plugins that only observation finds, their fixed twins, and cases about the report."""

import json
import shutil
import subprocess

import pytest

from dryrig.audit.api import audit
from support import DATA

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("node", "jq", "git")]

CASES = DATA / "audit-cases"
# The code of the one finding, and words of it that name the cause.
CAUSES = {
    "agent-told-to-use-tool-it-lacks": ("tool-not-offered", "mcp__"),
    "command-arguments-counted-from-one": ("argument-lost", "$0"),
    "deny-without-wildcard": ("rule-too-narrow", "git commit --no-verify"),
    "deny-write-path-rule": ("ignored-value", "Write("),
    "import-relative-to-wrong-folder": ("missing-file", "docs/style.md"),
    "inline-command-never-allowed": ("inline-command-refused", "ARGUMENTS"),
    "installed-build-output-gitignored": ("not-installed", "dist/start.js"),
    "installed-shared-code-outside-plugin": ("path-outside", "common/say"),
    "installed-version-bumped-in-one-place": ("version-mismatch", "1.1.0"),
    "link-to-wrong-folder": ("missing-file", "resources"),
    "local-memory-inside-dot-claude": ("misplaced", "CLAUDE.local.md"),
    "mcp-cwd-ignored": ("relative-path", "cwd"),
    "mcp-servers-in-settings": ("ignored-key", "mcpServers"),
    "mod-throws": ("mod-failed", "TypeError"),
    "rule-scoped-with-globs-key": ("instructions-unscoped", "globs"),
    "settings-trailing-comma": ("settings-void", "comma"),
    "skill-allowed-tools-headless": ("needs-approval", "allowed-tools"),
    "skill-inline-command-not-granted": ("inline-command-refused", "facts.sh"),
    "windows-program-path": ("machine-path", "Windows"),
    "exit-1-always-is-working": ("hook-crashed", "exits with status 1"),
    "failure-watcher-on-success-event": ("hook-misreads-input", "follows only calls that succeed"),
    "field-read-in-a-function": ("hook-unknown-field", "transcript"),
    "gate-piped-to-tail": ("hook-answer-discarded", "tail"),
    "guard-expects-relative-path": ("hook-misreads-input", "absolute"),
    "mcp-response-shape": ("hook-misreads-input", "list of blocks"),
    "rewrite-drops-other-fields": ("hook-output-ignored", "timeout"),
    "settings-env-not-expanded": ("unexpanded-variable", "CLAUDE_PROJECT_DIR"),
    "silent-exit-is-working": ("hook-crashed", "no-such-indexer"),
    "skill-dir-in-hook": ("hook-unknown-variable", "CLAUDE_SKILL_DIR"),
}


def audited(case, side, tmp_path):
    """Audit a copy, so that its name gives nothing away."""
    folder = shutil.copytree(CASES / case / side, tmp_path / "source", symlinks=True)
    if case == "branch-guard-on-main":
        subprocess.run(["git", "init", "-q", "-b", "main", folder], check=True)
    result = audit(folder)
    return result, [finding for finding in result.findings if finding.severity != "note"]


def hooks_of(result):
    return [component for component in result.components if component.kind == "hook"]


@pytest.mark.usefixtures("without_battery")
@pytest.mark.parametrize("case", sorted(folder.parent.name for folder in CASES.glob("*/broken")))
def test_a_broken_case_gets_one_finding_that_names_the_cause(case, tmp_path):
    code, words = CAUSES[case]
    result, faults = audited(case, "broken", tmp_path)
    if json.loads((CASES / case / "about.json").read_text()).get("may_be_intended"):
        faults = faults or [finding for finding in result.findings if finding.code == code]
    assert [fault.code for fault in faults] == [code]
    assert words in faults[0].message
    assert faults[0].fix
    assert all(component.status != "working" for component in hooks_of(result))


@pytest.mark.usefixtures("without_battery")
@pytest.mark.parametrize("case", sorted(folder.parent.name for folder in CASES.glob("*/fixed")))
def test_a_fixed_case_is_clean(case, tmp_path):
    result, faults = audited(case, "fixed", tmp_path)
    assert faults == []
    assert result.exit_status() == 0
    assert all(component.status == "working" for component in hooks_of(result))


def test_the_battery_says_that_a_retry_gets_through(tmp_path):
    result, faults = audited("first-try-gate", "other", tmp_path)
    assert faults == []
    assert ["only the first try" in item.message for item in result.findings if item.code == "guard-battery"] == [True]


def test_a_matcher_with_a_group_gets_an_event_that_fits(tmp_path):
    [hook] = hooks_of(audited("matcher-with-group", "other", tmp_path)[0])
    assert (hook.status, hook.detail) == ("working", "it blocks on mcp__notes__add")


def test_a_warning_does_not_hide_that_no_input_reached_the_refusal(tmp_path):
    result, faults = audited("space-warning-hides-status", "other", tmp_path)
    [hook] = hooks_of(result)
    assert [fault.code for fault in faults] == ["unquoted-root"]
    assert hook.status == "not-exercised"
    assert "freeze.sh:2" in hook.detail
    assert "1999" in hook.detail


def test_a_stale_copy_of_the_skills_is_one_warning_at_most(tmp_path):
    result, faults = audited("stale-copy-reported-broken", "other", tmp_path)
    assert [fault.severity for fault in faults] in ([], ["warning"])
    assert [component.status for component in result.components] == ["working"] * 3
