import json

import pytest

from support.covered_plugin import CASES, MISSED, UNCOVERED, covered_plugin, missed, uncovered

TESTS = """
import threading
from pathlib import Path

import dryrig

EVENT = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "sudo ls"}}

def test_a_script_on_a_thread(monkeypatch):
    monkeypatch.chdir("hooks")
    thread = threading.Thread(target=dryrig.run_hook, args=(Path("guard.sh"), EVENT))
    thread.start()
    thread.join()

def test_effects_outside_the_workspace_happen_once_during_the_test(run_hook, tmp_path):
    for expected in ("x\\n", "x\\nx\\n"):
        run_hook(f"sh hooks/never.sh && echo x >>{tmp_path}/log", "PreCompact")
        assert (tmp_path / "log").read_text() == expected
"""


@pytest.mark.parametrize(("options", "status"), [(["--dryrig-coverage"], 0), (["-n2", "--dryrig-fail-under=99"], 1)])
@pytest.mark.sandbox
@pytest.mark.needs("node")
def test_cases_and_python_tests_are_measured_together(pytester, options, status):
    covered_plugin(pytester.path, {"tests/a.dryrig.json": CASES, "tests/test_it.py": TESTS})
    result = pytester.runpytest_subprocess(*options, "--dryrig-coverage-output=out")
    result.assert_outcomes(passed=5)
    assert result.ret == status
    result.stdout.fnmatch_lines(["*dryrig coverage*", "Coverage: 78.1% (6 of 9 components, 19 of 23 hook lines)"])
    coverage = json.loads((pytester.path / "out/coverage.json").read_text())["coverage"]
    assert missed(coverage) == MISSED | {"hooks/guard.sh": [11], "hooks/never.sh": []}
    assert uncovered(coverage) == UNCOVERED[1:]
    assert "no sudo" in (pytester.path / "out/coverage.html").read_text()
