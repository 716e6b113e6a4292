"""An adapter from another package, found through a real entry point. It is the one in the docs."""

import json
import re
import subprocess
import sys

import pytest

from dryrig import InvalidInput, SetupError, checks, run_agent
from dryrig.agents import registry as adapter
from support import REPOSITORY, dryrig, write

ADAPTER = re.search(r"```python adapter\n(.*?)```", (REPOSITORY / "docs/codex.md").read_text(), re.S)[1]
PROGRAM = f"""#!{sys.executable}
import json, os, sys, urllib.request
body = json.dumps({{"model": "m", "input": sys.argv[1]}}).encode()
reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/responses", body))
print(reply["output"][0]["content"][0]["text"])
"""
POINTS = """\
[dryrig.adapters]
tiny = tiny_adapter:TinyAdapter
crashes = no_such_module:ADAPTER
partial = json:decoder
misnamed = tiny_adapter:TinyAdapter
codex = no_such_module:ADAPTER
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    files = {
        "tiny_adapter.py": ADAPTER,
        "tiny": PROGRAM,
        "tiny_adapter-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny-adapter\nVersion: 1.0\n",
        "tiny_adapter-1.0.dist-info/entry_points.txt": POINTS,
    }
    monkeypatch.syspath_prepend(write(tmp_path, files))
    monkeypatch.setenv("DRYRIG_TINY", str(tmp_path / "tiny"))
    yield tmp_path
    adapter._adapter.cache_clear()


@pytest.mark.sandbox
def test_it_runs_and_is_held_to_its_limits(site):
    run = run_agent("ping", cli="tiny", script=["pong"])
    run.expect(checks.output_equals("pong"), checks.request_contains("ping"))
    unseen = checks.tool_not_used("Bash").evaluate(run)
    assert unseen.outcome == "inconclusive" and "the adapter of tiny does not report them" in unseen.observed
    assert run.limits == adapter.adapter_for("tiny").limits
    with pytest.raises(InvalidInput, match="settings cannot be used with tiny: Tiny has no settings"):
        run_agent("ping", cli="tiny", settings={"a": 1})


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("crashes", "could not be loaded: ModuleNotFoundError"),
        ("partial", "lacks name, title"),
        ("misnamed", "calls itself 'tiny'"),
    ],
)
def test_a_broken_one_is_named_with_its_package(site, name, cause):
    with pytest.raises(SetupError, match=f"the adapter '{name}' .*of the package tiny-adapter.* {cause}"):
        run_agent("ping", cli=name)


def test_it_cannot_take_the_place_of_ours(site):
    assert adapter.adapter_for("codex").title == "Codex"


def test_ours_cost_no_scan_of_packages():
    code = (
        "import importlib.metadata as m; m.entry_points = None\n"
        "from dryrig.agents.registry import CLIS, adapter_for; [adapter_for(cli) for cli in CLIS]"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_doctor_tries_every_adapter(site):
    # A package of this name that holds no program stands for an extra that is not installed.
    write(site, {"codex_cli_bin/__init__.py": ""})
    env = {"PYTHONPATH": str(site), "DRYRIG_CLAUDE": "/no/claude", "PATH": str(site / "empty")}
    rows = {row["name"]: row for row in json.loads(dryrig("doctor", "--json", cwd=site, env=env).stdout)["checks"]}
    statuses = [rows[name]["status"] for name in ("tiny", "codex", "claude", "crashes")]
    assert statuses == ["ok", "note", "missing", "missing"] and "`codex` extra" in rows["codex"]["detail"]
