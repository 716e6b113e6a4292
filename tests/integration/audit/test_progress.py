"""An audit shows what it knows as it goes, and when it is interrupted."""

import json
import os
import pty
import signal
import subprocess

import pytest

from dryrig.audit.api import audit
from dryrig.audit.observations import ComponentResult, Lines
from dryrig.audit.progress import AuditStarted, ComponentsFinished, FilesRead, PluginFinished
from dryrig.reports.audit.progress import ProgressLines
from support import dryrig, dryrig_command, hooks, write

SECRET = "k7Qw9zLp2Xv8Rt4Y"
# Reading finds the unquoted root, and only a run shows that the context is lost.
LOSES_CONTEXT = """#!/bin/sh\necho '{"additionalContext": "Indent with tabs."}'\n"""
PLUGIN = {".claude-plugin/plugin.json": {"name": "kit"}, "a.sh": LOSES_CONTEXT}


@pytest.mark.sandbox
def test_static_findings_come_first_and_then_each_component(tmp_path):
    files = {"hooks/hooks.json": hooks(SessionStart="${CLAUDE_PLUGIN_ROOT}/a.sh", Stopp="true")}
    events = []
    audit(write(tmp_path, PLUGIN | files), ignore=["unknown-event"], on_event=events.append)
    assert (type(events[0]), type(events[-1])) == (AuditStarted, PluginFinished)
    read = [(item.code, item.file) for event in events if isinstance(event, FilesRead) for item in event.findings]
    assert read == [("unquoted-root", "hooks/hooks.json")]
    [finished] = [event for event in events if isinstance(event, ComponentsFinished) and event.components]
    assert [(item.name, item.status) for item in finished.components] == [("SessionStart a.sh", "broken")]
    assert "hook-context-lost" in [finding.code for finding in finished.findings]


@pytest.mark.sandbox
def test_progress_is_on_stderr_with_no_secret_and_no_escape(tmp_path):
    command = "printf 'Error: \\033[2J%s' \"$API_TOKEN\" >&2; exit 7"
    entry = {"type": "command", "command": command, "statusMessage": "\x1b[31m\n::error::"}
    files = {".claude/settings.json": {"env": {"API_TOKEN": SECRET}, **hooks(SessionStart=entry)}}
    done = dryrig("audit", "--json", cwd=write(tmp_path, files))
    assert json.loads(done.stdout)["partial"] is False
    assert "hook SessionStart" in done.stderr
    assert SECRET not in done.stderr
    assert "\x1b" not in done.stderr
    assert not any(line.startswith("::") for line in done.stderr.splitlines())


@pytest.mark.sandbox
def test_ctrl_c_prints_what_is_known_and_does_not_pass(tmp_path):
    declared = hooks(SessionStart="echo Indent with tabs.", Stop="sleep 100")
    command = dryrig_command("audit", "--json", write(tmp_path, PLUGIN | {"hooks/hooks.json": declared}))
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "hook SessionStart" in line)
        process.send_signal(signal.SIGINT)
        document = json.loads(process.communicate()[0])
    assert (process.returncode, document["partial"], document["summary"]["exit_status"]) == (130, True, 130)
    assert {item["name"].split()[0]: (item["status"], item["detail"]) for item in document["components"]} == {
        "SessionStart": ("working", document["components"][0]["detail"]),
        "Stop": ("not-exercised", "the audit was interrupted"),
    }


@pytest.mark.sandbox
def test_a_terminal_gets_a_live_display(tmp_path):
    write(tmp_path, PLUGIN | {"hooks/hooks.json": hooks(SessionStart="${CLAUDE_PLUGIN_ROOT}/a.sh")})
    screen, terminal = pty.openpty()
    env, shown = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}, b""
    with subprocess.Popen(dryrig_command("audit", tmp_path), stdout=subprocess.DEVNULL, stderr=terminal, env=env):
        os.close(terminal)
        with open(screen, "rb", buffering=0) as stream, pytest.raises(OSError, match="Input/output"):  # noqa: PT012
            while True:
                shown += stream.read(4096)
    assert b"warning unquoted-root hooks/hooks.json" in shown
    assert b"0/1 components, 0 errors, 1 warning" in shown


def test_a_component_is_shown_once_with_the_lines_that_it_reached():
    hook = ComponentResult(kind="hook", name="Stop a.sh", detail="it left at line 2", lines=Lines(2, 9))
    lines, event = ProgressLines(), ComponentsFinished([], [hook])
    assert lines.add(event) == ([], ["[1/1] not exercised: hook Stop a.sh (2 of 9 lines): it left at line 2"])
    assert lines.add(event) == ([], [])
