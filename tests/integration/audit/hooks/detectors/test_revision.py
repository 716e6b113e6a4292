"""Runs show unread input that the source does not, and refute what it only seems to show."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from dryrig import load_plugin
from dryrig.audit.hooks.api import audit_hooks
from dryrig.audit.hooks.detectors.static import read_hooks
from dryrig.audit.merge import merge
from support import hooks, write

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("jq", "node"), pytest.mark.usefixtures("without_battery")]

SH, PYTHON = "#!/bin/sh\n", "#!/usr/bin/env python3\nimport json, sys\n"
REFUSE = "case $cmd in *halt*) echo no >&2; exit 2;; esac\n"
# A script, the lines of the faults that its source suggests, and the cause and line of each that is left after runs.
SCRIPTS = {
    "twice in python": (
        PYTHON + "raw = sys.stdin.read()\nif 'halt' in json.load(sys.stdin)['tool_input']['command']: sys.exit(2)\n",
        [],
        [("twice", 4)],
    ),
    "twice in a shell": (SH + "a=$(cat)\ncmd=$(jq -r .tool_input.command)\n" + REFUSE, [3], [("twice", 3)]),
    "once in each branch": (
        SH + "if [ -e /opt/old ]; then\ncmd=$(cat)\nelse\ncmd=$(jq -r .tool_input.command)\nfi\n" + REFUSE,
        [5],
        [],
    ),
    "drained for good measure": (SH + "cmd=$(jq -r .tool_input.command)\ncat >/dev/null\n" + REFUSE, [], []),
    "an empty pipe": (
        SH + "in=$(cat)\ntrue | python3 -c 'import sys; sys.stdin.read()'\ncmd=${in#*\\\"command}\n" + REFUSE,
        [],
        [],
    ),
    "a program on a here-document": (
        SH + "cmd=$(python3 <<E\nimport json\nprint(json.load(open(0))['tool_input']['command'])\nE\n)\n" + REFUSE,
        [],
        [("here-document", 2)],
    ),
    "a space in python": (
        PYTHON + 'if \'"command": "halt\' in sys.stdin.read(): sys.exit(2)\n',
        [],
        [("space", 3)],
    ),
    "a space in what was reformatted": (
        SH + 'sed \'s/":/& /g\' |\ngrep -q \'"command": "\' || exit 0\necho \'{"decision": "block"}\' >log\n',
        [3],
        [],
    ),
    "a field of another document": (
        PYTHON + "saved = json.loads(sys.stdin.read() and '{}')\nif saved.get('toolName'): print()\n",
        [4],
        [],
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_runs_decide(name, tmp_path):
    script, suggested, shown = SCRIPTS[name]
    files = {"hooks/hooks.json": hooks("Bash", PreToolUse='"${CLAUDE_PLUGIN_ROOT}/run.x"'), "run.x": script}
    [record] = read_hooks(load_plugin(write(tmp_path, files)), sandboxed=True)
    assert [finding.line for finding in record.static_findings] == suggested
    with ThreadPoolExecutor(1) as pool:
        part = audit_hooks([record], pool)
    found = merge(record.static_findings, part.findings, part.components).findings
    assert [(item.data.get("cause"), item.line) for item in found if item.severity != "note"] == shown
