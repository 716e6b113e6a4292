"""One cause gives one finding, two causes on one line give two, and no fault hides another."""

import json

import pytest

from dryrig.audit.api import audit
from support import dryrig, hooks, write

EVENTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")
RUN = '"${CLAUDE_PLUGIN_ROOT}/a.sh"'
MANIFEST = {".claude-plugin/plugin.json": {"name": "kit"}}


def faults(result):
    return sorted((item.code, len(item.components)) for item in result.findings if item.severity != "note")


@pytest.mark.parametrize("static", [True, pytest.param(False, marks=pytest.mark.sandbox)])
def test_a_script_that_five_hooks_cannot_start_is_one_finding(tmp_path, static):
    files = {"a.sh": "exit 0\n", "hooks/hooks.json": json.dumps(hooks(**dict.fromkeys(EVENTS, RUN)))}
    result = audit(write(tmp_path, MANIFEST | files), static=static)
    assert faults(result) == [("not-executable", 5)]
    assert {component.status for component in result.components} == {"broken"}


@pytest.mark.sandbox
def test_a_program_that_five_hooks_lack_is_one_finding(tmp_path):
    files = {"hooks/hooks.json": hooks(**{event: f"zzpolicy {event}" for event in EVENTS})}
    assert faults(audit(write(tmp_path, MANIFEST | files))) == [("hook-missing-helper", 5)]


def test_hooks_on_one_line_get_their_own_findings(tmp_path):
    lines = ["${CLAUDE_PLUGIN_ROOT}/a.sh one", f"{RUN} fine", "${CLAUDE_PLUGIN_ROOT}/a.sh two", f'{RUN[:-5]}gone.sh"']
    declared = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": line} for line in lines]}]}}
    result = audit(
        write(tmp_path, MANIFEST | {"a.sh": "#!/bin/sh", "hooks/hooks.json": json.dumps(declared)}), static=True
    )
    assert [(item.code, item.components) for item in result.findings] == [
        ("missing-script", ("Stop gone.sh",)),
        ("unquoted-root", ("Stop a.sh one", "Stop a.sh two")),
    ]
    assert [item.name for item in result.components if item.status == "broken"] == ["Stop gone.sh"]


@pytest.mark.parametrize(
    ("command", "code"),
    [(RUN, ""), ("'${CLAUDE_PLUGIN_ROOT}/a.sh'", "single-quoted-root"), ("./a.sh", "relative-path")],
)
@pytest.mark.parametrize("static", [True, pytest.param(False, marks=pytest.mark.sandbox)])
def test_static_rules_apply_to_a_hook_that_cannot_start(tmp_path, command, code, static):
    script = "#!/bin/sh\r\njq -r '.toolName + .toolInput' | grep -q halt && exit 2\r\n"
    write(tmp_path, MANIFEST | {"a.sh": script, "hooks/hooks.json": hooks(PreToolUse=command)})
    (tmp_path / "a.sh").chmod(0o644)
    expected = ["crlf-script", "hook-unknown-field", "hook-unknown-field", "not-executable", code]
    assert [found for found, _ in faults(audit(tmp_path, static=static))] == list(filter(None, expected))


@pytest.mark.sandbox
def test_the_report_shows_both_a_warning_and_that_its_hook_was_not_exercised(tmp_path):
    script = '#!/bin/sh\n[ "$(cksum)" = "$(date +%N | cksum)" ] && { echo no >&2; exit 2; }\nexit 0\n'
    files = {"a.sh": script, "hooks/hooks.json": hooks(PreToolUse="${CLAUDE_PLUGIN_ROOT}/a.sh")}
    report = " ".join(dryrig("audit", cwd=write(tmp_path, MANIFEST | files)).stdout.split())
    assert "not exercised hook PreToolUse a.sh" in report
    assert "it also has a warning (unquoted-root)" in report
