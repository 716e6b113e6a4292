"""A file that a plugin ships, and that its hook looks for in the project."""

import pytest

from support.hook_audit import BASH, START, faults, plugin_with, run_audit

SCRIPT = BASH + "[ -f memory/rules.md ] || exit 0\ncat memory/rules.md\n"


@pytest.mark.parametrize(
    ("command", "codes"),
    [
        ("Write memory/rules.md for this project.", []),
        ("Read ${CLAUDE_PLUGIN_ROOT}/memory/rules.md.", ["relative-path"]),
    ],
)
def test_it_is_the_projects_if_a_command_names_it_by_that_path(tmp_path, command, codes):
    files = {"memory/rules.md": "Indent with tabs.\n", "commands/start.md": command}

    assert [finding.code for finding in faults(run_audit(tmp_path, plugin_with(START, SCRIPT) | files))] == codes
