"""Hand-built results, for the tests of reports."""

from dryrig.core.outcomes import CheckResult
from dryrig.runs.results import CaseResult, RunResult


def case_result(case_id, outcome="pass", observed="", **fields):
    defaults = {"kind": "hook", "file": "a.yaml", "line": 1, "tags": (), "notes": (), "duration_ms": 1, "trials": 1}
    check = CheckResult("blocked", outcome, "a block", observed)
    passed = int(outcome == "pass")
    return CaseResult(id=case_id, outcome=outcome, passed_trials=passed, checks=(check,), **defaults | fields)


def run_result(*cases, **fields):
    defaults = {"run_dir": "r", "started_at": "", "duration_ms": 1, "interrupted": False, "latency_ms": {}}
    return RunResult(cases=cases, **defaults | {"cost_usd": None} | fields)
