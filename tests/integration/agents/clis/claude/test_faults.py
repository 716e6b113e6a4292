"""Each known fault, as the test that its author would have written."""

import json
import shutil

import pytest

from dryrig import RunError, checks, run_agent
from support import DATA

pytestmark = pytest.mark.sandbox
KINDS = sorted(folder.name for folder in (DATA / "faults").iterdir())


def run_scenario(kind, twin, tmp_path):
    scenario = json.loads((DATA / "faults" / kind / "scenario.json").read_text())
    plugin = tmp_path / scenario.get("install_under", "plugins") / "demo"
    shutil.copytree(DATA / "faults" / kind / twin, plugin)
    wanted = scenario["expect"]
    run_agent(
        scenario.get("prompt", "hello"),
        plugin_dir=plugin,
        allowed_tools=scenario.get("allowed_tools"),
        script=scenario.get("script"),
        subagents={"demo:checker": scenario["subagent_script"]} if "subagent_script" in scenario else None,
        # So that it is the scenario's own checks that tell the twins apart.
        strict=False,
    ).expect(
        # Here the point is that nothing approves the second call.
        *([checks.tool_used("Bash", status="denied")] if kind == "default-allow-skips-permissions" else []),
        *map(checks.file_absent, wanted.get("files_absent", [])),
        *map(checks.file_created, wanted.get("files_present", [])),
        *map(checks.request_contains, wanted.get("request_contains", [])),
        *(checks.request_contains(text, first=True) for text in wanted.get("first_request_contains", [])),
        *([checks.turns(at_most=wanted["max_requests"])] if "max_requests" in wanted else []),
    )


@pytest.mark.parametrize("kind", KINDS)
def test_the_fixed_twin_passes(kind, tmp_path):
    run_scenario(kind, "fixed", tmp_path)


@pytest.mark.parametrize("kind", KINDS)
def test_the_broken_plugin_fails(kind, tmp_path):
    with pytest.raises((AssertionError, RunError), match=r"FAIL |did not load the plugin"):
        run_scenario(kind, "broken", tmp_path)


@pytest.mark.parametrize("folder", sorted((DATA / "healthy").iterdir()), ids=lambda folder: folder.name)
def test_a_plugin_that_only_looks_wrong_raises_no_alarm(folder):
    run = run_agent("hello", plugin_dir=folder)
    assert run.session.plugins == ("demo",)
    assert run.notes == ()
