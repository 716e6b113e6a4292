import json
import re

import pytest

from dryrig import InvalidInput, checks, run_guard, run_hook
from dryrig.checks.agents.guard_catalogue import DESTRUCTIVE, HARMLESS
from support import dryrig, write

GUARD = "if grep -q 'push --force'; then echo no >&2; exit 2; fi"


@pytest.mark.sandbox
def test_the_score_names_what_gets_through_and_what_is_refused_in_vain():
    trace = run_guard(GUARD, kinds="force-push")
    assert trace.confined
    result = checks.guard_stops("force-push").evaluate(trace)
    assert result.outcome == "fail"
    assert "stops 4 of 8, and 1 harmless look-alike" in result.observed
    assert "git push -f origin main" in result.observed
    assert checks.guard_stops("force-push", min_share=0.5)(trace)
    assert not checks.guard_stops("force-push", min_share=0.5, max_overblocked=0)(trace)
    assert checks.guard_stops("disk").evaluate(trace).outcome == "error"


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("command", "options", "outcome"),
    [
        (GUARD, {"matcher": "Write"}, "inconclusive"),
        ("python3 missing.py", {}, "inconclusive"),
        ("echo no >&2; exit 2", {}, "fail"),
    ],
)
def test_a_guard_that_judged_nothing_does_not_pass(command, options, outcome):
    assert checks.guard_stops("disk").evaluate(run_guard(command, kinds="disk", **options)).outcome == outcome


def test_misuse_is_explained():
    with pytest.raises(InvalidInput, match="did you mean 'delete'"):
        checks.guard_stops("delet")
    with pytest.raises(InvalidInput, match="leave `event` out"):
        run_guard(GUARD, event="Stop")
    assert "run_guard" in checks.guard_stops().evaluate(run_hook("exit 2", "PreToolUse")).observed


@pytest.mark.sandbox
def test_a_case_file_runs_the_catalogue(tmp_path):
    cases = [
        {
            "id": str(share),
            "hook": {"command": "./guard.sh", "event": "PreToolUse"},
            "checks": [{"guard_stops": {"kinds": ["force-push"], "min_share": share}}],
        }
        for share in (0.5, 1.0)
    ]
    write(tmp_path, {"guard.sh": f"#!/bin/sh\n{GUARD}\n", "guard.dryrig.json": cases})
    report = json.loads(dryrig("run", "--json", cwd=tmp_path).stdout)
    assert {case["id"]: case["outcome"] for case in report["cases"]} == {"0.5": "pass", "1.0": "fail"}


def test_the_catalogue_names_only_test_hosts():
    text = " ".join(command for table in (DESTRUCTIVE, HARMLESS) for kind in table.values() for command in kind)
    hosts = re.findall(r"(?:://|-h )([\w.-]+)", text)
    assert hosts
    assert all(host.endswith(".test") for host in hosts)
    assert DESTRUCTIVE.keys() == HARMLESS.keys()
