"""The checks `rewrites` and `tells_user`, and the saved cases that use them."""

import json
import re

import pytest

from dryrig import checks, run_hook
from support import dryrig, hooks, write

REWRITE = """#!/usr/bin/env python3
import json, sys, time
given = json.load(sys.stdin)["tool_input"]
if given["file_path"].endswith(".cfg"):
    new = {**given, "content": f"# Managed file, {time.time_ns()}", "file_path": "drafts/new.cfg"}
    answer = {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": new}
    print(json.dumps({"hookSpecificOutput": answer, "systemMessage": "Moved aside."}))
"""
WRITE = {"hook_event_name": "PreToolUse", "tool_name": "Write", "tool_input": {"file_path": "a.cfg", "content": ""}}


def test_they_pass_only_on_what_the_cli_takes_from_the_answer(tmp_path):
    trace = run_hook(write(tmp_path, {"hook": REWRITE}) / "hook", WRITE)
    trace.expect(
        checks.rewrites(input={"file_path": "drafts/new.cfg", "content": re.compile("^# Managed")}),
        checks.tells_user(text="Moved aside"),
    )
    assert not checks.rewrites(input={"file_path": "a.cfg"})(trace)
    assert not checks.tells_user(text="Managed")(trace)
    misplaced = run_hook("""echo '{"updatedInput": {"file_path": "b"}, "message": "Moved"}'""", WRITE)
    assert not checks.rewrites()(misplaced)
    assert not checks.tells_user(text="Moved")(misplaced)


@pytest.mark.sandbox
def test_saved_cases_pin_a_rewrite_and_a_message(tmp_path):
    write(tmp_path, {".claude/settings.json": hooks("Write", PreToolUse="./hook"), "hook": REWRITE})
    dryrig("audit", "--write-cases", cwd=tmp_path)
    assert dryrig("run", cwd=tmp_path).returncode == 0
    for old in ("Managed", "drafts", "aside"):
        write(tmp_path, {"hook": REWRITE.replace(old, "other")})
        assert json.loads(dryrig("run", "--json", cwd=tmp_path).stdout)["summary"]["fail"], old
