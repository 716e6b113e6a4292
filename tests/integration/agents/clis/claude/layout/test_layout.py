"""The broken and fixed plugins in tests/data. They are in a repository, so the loader asks git what is ignored."""

import pytest

from dryrig import load_plugin
from support import DATA

# The faults that show without running anything.
STATIC_FAULTS = {
    "agent-allowed-tools-key": "ignored-key",
    "agent-hooks-ignored-in-plugin": "ignored-in-plugin",
    "bad-entry-disables-siblings": "plugin-rejected",
    "command-shadows-skill": "shadowed",
    "hooks-json-no-wrapper": "plugin-rejected",
    "matcher-permission-syntax": "never-fires",
    "mcp-agent-servers-ignored": "ignored-in-plugin",
    "mcp-relative-path": "relative-path",
    "missing-exec-bit": "not-executable",
    "missing-script-blocks-everything": "missing-script",
    "misspelt-event": "unknown-event",
    "relative-hook-path": "relative-path",
    "single-quoted-plugin-root": "single-quoted-root",
    "skill-hidden-from-model": "hidden",
    "skill-invalid-yaml": "bad-front-matter",
    "skill-nested-too-deep": "misplaced",
    "skill-outside-skills-folder": "misplaced",
    "skills-root-file-hides-others": "shadowed",
    "unquoted-plugin-root": "unquoted-root",
}


@pytest.mark.parametrize(("name", "code"), STATIC_FAULTS.items())
def test_a_broken_plugin_is_warned_about(name, code):
    assert code in [fault.code for fault in load_plugin(DATA / "faults" / name / "broken").faults]


def test_no_fault_is_found_in_a_working_plugin():
    roots = [*DATA.glob("faults/*/fixed"), *DATA.glob("healthy/*")]
    assert len(roots) == 39
    assert [w for root in roots for w in load_plugin(root).warnings if w.code != "needs-model"] == []
