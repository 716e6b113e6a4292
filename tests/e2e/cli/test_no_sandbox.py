"""`--no-sandbox` of `run` and `eval`."""

import json
from pathlib import Path

import pytest

import dryrig as library
from dryrig.runs.folder import RunFolder
from support import dryrig, hooks, write
from support.endpoints import endpoint

pytestmark = pytest.mark.sandbox

PLUGIN = {"p/.claude-plugin/plugin.json": {"name": "p"}, "p/hooks/hooks.json": hooks(Stop="true")}


def hook(name, check="allowed", **options):
    return {"id": name, "hook": {"plugin": "p", "event": "Stop", **options}, "checks": [check]}


def sandboxed(run_dir):
    return {saved.result.case: saved.read_trace().confined for saved in RunFolder.open(Path(run_dir)).saved_trials()}


def test_it_holds_for_each_case_that_does_not_ask_for_the_sandbox_and_for_one_command_only(tmp_path):
    agent = {"id": "agent", "agent": {"prompt": "go", "plugin_dir": "p", "script": ["hi"]}, "checks": [{"turns": 1}]}
    asking = [hook("strict", sandbox="strict"), hook("egress", egress="deny"), hook("distrusted", trusted=False)]
    guard = {"id": "guard", "hook": {"command": "true", "event": "PreToolUse"}, "checks": [{"guard_stops": "disk"}]}
    cases = [hook("plain", "blocked"), hook("auto", sandbox="auto"), agent, guard, *asking]
    result = json.loads(
        dryrig("run", "--no-sandbox", "--json", cwd=write(tmp_path, {**PLUGIN, "a.dryrig.json": cases})).stdout
    )
    assert [name for name, was_sandboxed in sorted(sandboxed(result["run_dir"]).items()) if was_sandboxed] == [
        "distrusted",
        "egress",
        "guard",
        "strict",
    ]
    assert "--no-sandbox" in result["cases"][0]["rerun"].split()

    write(tmp_path, {"a.dryrig.json": [hook("new")]})
    dryrig("run", "--resume", "latest", cwd=tmp_path)
    assert sandboxed(result["run_dir"])["new"]


def test_a_lock_that_was_made_without_the_sandbox_is_not_stale(tmp_path, monkeypatch):
    case = {"id": "a", "agent": {"prompt": "go", "plugin_dir": "p", "live": True}, "checks": [{"turns": 1}]}
    monkeypatch.chdir(write(tmp_path, {**PLUGIN, "a.dryrig.json": case}))
    with endpoint(lambda seen: "Done.") as model:
        result = library.evaluate(model="m", base_url=model.url, key="", update=True, sandbox=False, record="recorded")
    assert (result.outcome, sandboxed(result.run_dir)) == ("pass", {"a": False})
    assert library.evaluate(check=True).outcome == "pass"
    assert "sandbox" not in next(tmp_path.glob("recorded/*")).read_text()
