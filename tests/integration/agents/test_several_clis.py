"""One case under several CLIs."""

import pytest

from dryrig.agents.registry import CLIS
from support import REPOSITORY, bash, dryrig, write


@pytest.mark.sandbox
def test_one_case_file_runs_on_both_side_by_side(tmp_path):
    guarded = {
        "prompt": "tidy up",
        "cli": list(CLIS),
        "plugin_dir": str(REPOSITORY / "examples/my-plugin"),
        "allowed_tools": ["Bash"],
        "script": [bash("touch protected.txt")],
    }
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash"}
    cases = [
        {"id": "guard", "agent": guarded, "checks": [{"hook_fired": "PreToolUse"}, {"file_absent": "protected.txt"}]},
        {"id": "a|b", "hook": {"cli": list(CLIS), "command": "exit 2", "event": event}, "checks": ["blocked"]},
    ]
    done = dryrig("run", "--output", "out", cwd=write(tmp_path, {"both.dryrig.json": cases}))
    rows = [line.split() for line in done.stdout[done.stdout.index("Side by side") :].splitlines()[:4]]
    assert done.returncode == 1
    assert rows[1:] == [["a|b", "pass", "fail"], ["blocked", "pass", "fail"], ["guard", "pass", "pass"]]
    assert "| `a\u00a6b` | pass | fail |" in next(tmp_path.glob("out/**/*.md")).read_text()
    assert "guard[claude]" in done.stdout
    assert "guard[codex]" in done.stdout
